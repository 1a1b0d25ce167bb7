"""Notices when a spec folder, or a file that its archives hold, changes."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from threading import Event

from fissile.client import globs
from fissile.client.packing import Excluded, is_generated
from fissile.model.errors import Invalid
from fissile.specs.folder import ignoring
from fissile.specs.manifests import Upload

_SHORTEST_PAUSE = 0.03
# A large project is scanned less often, so that watching takes at most a tenth of a core.
_PAUSE_PER_SCAN = 10

# Differs whenever the file's content may.
Stamp = tuple[int, ...]
_Snapshot = dict[Path, Stamp]


class Watch:
    """Make it before the folder is read, so that no later edit is missed."""

    def __init__(self, folder: Path, excluded: Excluded = lambda path: False) -> None:
        self._folder = folder
        self._excluded = excluded
        self._uploads: list[Upload] = []
        self._specs = self._scan_specs()
        self._sources: _Snapshot = {}

    def include(self, uploads: Iterable[Upload]) -> None:
        self._uploads = list(uploads)
        self._sources = self._scan_sources()

    def wait(self, stopping: Event | None = None) -> None:
        """Returns once something has changed and then stayed the same, as after a whole save."""
        first = last = self._specs | self._sources
        stopping, pause = stopping or Event(), _SHORTEST_PAUSE
        while not stopping.wait(pause):
            started = time.thread_time()
            now = self._scan_specs() | self._scan_sources()
            pause = max(_SHORTEST_PAUSE, _PAUSE_PER_SCAN * (time.thread_time() - started))
            if now == last != first:
                return
            last = now

    def _scan_specs(self) -> _Snapshot:
        found: _Snapshot = {}
        _scan(self._folder, self._skips, found, set())
        return found

    def _skips(self, path: Path) -> bool:
        return path.name.endswith((".swp", "~")) or self._excluded(path)

    def _scan_sources(self) -> _Snapshot:
        return {path: stamp for one in self._uploads for path, stamp in files_of(one).items()}


def files_of(upload: Upload) -> _Snapshot:
    found: _Snapshot = {}
    # Applying reports whatever goes wrong here.
    with suppress(OSError, Invalid):
        excluded = ignoring(upload.exclude, upload.root)
        for pattern in upload.include:
            for match in globs.expand(pattern, upload.root):
                _scan(match, excluded, found, set())
    return found


def _scan(path: Path, excluded: Excluded, found: _Snapshot, seen: set[tuple[int, int]]) -> None:
    if is_generated(path) or excluded(path):
        return
    with suppress(OSError):
        stat = path.stat()
        if not path.is_dir():
            found[path] = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
        elif (stat.st_dev, stat.st_ino) not in seen:
            seen.add((stat.st_dev, stat.st_ino))
            for child in path.iterdir():
                _scan(child, excluded, found, seen)
