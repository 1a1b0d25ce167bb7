"""Changes to several resources, with the code that they bring, made together or not at all."""

import base64
import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, Self

from fissile.client.archives import STORE_PREFIX, Progress
from fissile.client.client import Client
from fissile.client.documents import Json, dig
from fissile.client.packing import Packed
from fissile.model.errors import FissileError, NotServing, Unavailable

Mode = Literal["apply", "create", "replace", "patch"]

_ARCHIVE_FIELDS = {
    "Package": ("spec.source", "spec.deployment"),
    "Function": ("spec.package.source",),
}


def archives_in(resource: Json) -> Iterator[tuple[str, Json]]:
    """Each archive that a resource names, with the dotted path of its field."""
    for path in _ARCHIVE_FIELDS.get(resource["kind"], ()):
        if archive := dig(resource, path):
            yield path, archive
    files = dig(resource, "spec.files", ()) if resource["kind"] == "Function" else ()
    yield from ((f"spec.files.{index}", file) for index, file in enumerate(files))


class Changes:
    def __init__(self) -> None:
        self.items: list[Json] = []
        self.deletions: list[Json] = []
        self._large: dict[str, Packed] = {}
        self._files = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._files.close()

    def fresh(self) -> "Changes":
        """Another request that can name the same archives, while this one is open."""
        other = Changes()
        other._large = self._large
        return other

    def add(
        self, resource: Json, mode: Mode = "apply", filename: str = "", *, force: bool = False
    ) -> None:
        """`filename` is what a compile error calls a single file of code."""
        given = {"resource": resource, "mode": mode, "filename": filename, "force": force}
        self.items.append({name: value for name, value in given.items() if value})

    def delete(self, kind: str, namespace: str, name: str, *, force: bool = False) -> None:
        self.deletions.append({"kind": kind, "namespace": namespace, "name": name, "force": force})

    def attach(self, packed: Packed) -> Json:
        """Takes over an archive, and returns what a package names it by."""
        if packed.fits_inline:
            with packed:
                return {"type": "literal", "literal": base64.b64encode(packed.read()).decode()}
        url = STORE_PREFIX + packed.sha256
        self._large[url] = self._files.enter_context(packed)
        return {"type": "url", "url": url, "checksum": {"type": "sha256", "sum": packed.sha256}}

    def save_large(self, folder: Path) -> Iterator[Path]:
        """Writes out the archives that `apply` would upload."""
        for packed in self._large.values():
            folder.mkdir(parents=True, exist_ok=True)
            yield packed.save(folder / packed.sha256)

    def apply(
        self, client: Client, *, dry_run: bool = False, progress: Progress | None = None
    ) -> Json:
        """Uploads only what the server lacks, and only once it has accepted everything else."""
        missing = {
            url: packed
            for url, packed in self._large.items()
            if not client.archives.has(packed.sha256)
        }
        if dry_run:
            return client.apply(self._without(missing), self.deletions, dry_run=True)
        if missing:
            client.warning_to(None).apply(self._without(missing), self.deletions, dry_run=True)
        uploaded: list[str] = []
        try:
            for packed in missing.values():
                client.archives.upload(packed.file, packed.sha256, progress)
                uploaded.append(packed.sha256)
            return client.apply(self.items, self.deletions)
        except (NotServing, Unavailable):
            # The changes are made, or may yet be, and need their archives.
            raise
        except FissileError:
            for sha256 in uploaded:
                with suppress(FissileError):
                    client.archives.delete(sha256)
            raise

    def _without(self, missing: dict[str, Packed]) -> list[Json]:
        """The items for a dry run, which refuses a stored archive that is not there yet."""
        items: list[Json] = json.loads(json.dumps(self.items))
        for item in items:
            for _, archive in archives_in(item["resource"]):
                if packed := missing.get(archive.get("url", "")):
                    # A dry run fetches nothing, and this domain is reserved to never exist.
                    archive["url"] = f"https://archives.invalid/{packed.sha256}"
        return items
