"""Pairs the user's own files with the copies of them that an instance runs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from fissile.environments.python.fissile_runtime.debugging import digest_of
from fissile.home import home

_MOST_FILES = 20_000
_SKIPPED = ("node_modules", "__pycache__", "site-packages")


class Sources:
    """A pair has the same lines, and the copy's path in the code is the end of the user's."""

    def __init__(self, project: Path, listing: Sequence[Sequence[str]]) -> None:
        """The instance, which may see other folders than we do, lists its files.

        Each has its path there, its path in the code, and the digest of its lines.
        """
        self.copies: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        by_digest: defaultdict[str, list[Path]] = defaultdict(list)
        for file in islice(_python_files(project), _MOST_FILES):
            with suppress(OSError):
                by_digest[digest_of(file)].append(file)
        pairs = [
            # Of two that fit, the one that shares more of its path comes last, and stays.
            (len(inner), -len(own.parts), str(own), copy)
            for copy, inner, digest in listing
            for own in by_digest.get(digest, ())
            if not inner or str(own).endswith(f"/{inner}")
        ]
        for *_, own_path, copy in sorted(pairs):
            self.copies[os.path.realpath(own_path)] = copy
            self.originals[os.path.realpath(copy)] = own_path


def translated(message: Any, paths: dict[str, str]) -> Any:
    """A copy of a DAP message, with each source's path replaced by its entry in `paths`."""
    if isinstance(message, list):
        return [translated(item, paths) for item in message]
    if not isinstance(message, dict):
        return message
    copy = {key: translated(value, paths) for key, value in message.items()}
    source = copy.get("source")
    if isinstance(source, dict) and (path := paths.get(os.path.realpath(source.get("path", "")))):
        copy["source"] = {"path": path, "name": Path(path).name}
    return copy


def _python_files(project: Path) -> Iterator[Path]:
    data_folder = os.path.realpath(home())
    for folder, folders, names in os.walk(project.absolute()):
        folders[:] = [it for it in folders if not it.startswith(".") and it not in _SKIPPED]
        # A data folder inside the project holds the copies themselves.
        if os.path.realpath(folder) == data_folder:
            folders.clear()
        yield from (Path(folder, name) for name in names if name.endswith(".py"))
