"""Lays out an instance's `userfunc`, `secrets` and `configs` folders, as Fission does."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from fissile.model.errors import Invalid

# Every pod's fetcher imports this file, and has no use for pydantic.
if TYPE_CHECKING:
    from fissile.model.plans import Mount

FILES_VARIABLE = "FISSILE_FILES_DIR"

_VOLUMES = {"secret": "secrets", "configmap": "configs"}


def code_name(environment_version: int) -> str:
    return "user" if environment_version == 1 else "deployarchive"


def files_name(code_name: str) -> str:
    """The folder of large files beside the code. In a shared pod, each function has its own."""
    return "files" if code_name in ("user", "deployarchive") else f"{code_name}.files"


def mounted_files(namespace: str, mount: "Mount", entries: Mapping[str, bytes]) -> dict[str, bytes]:
    """The entries of a secret or configmap by their paths, such as `secrets/default/db/url`."""
    folder = f"{_VOLUMES[mount.kind]}/{mount.path or f'{namespace}/{mount.name}'}"
    return {f"{folder}/{key}": content for key, content in entries.items()}


def place_code(root: Path, code: Path, name: str) -> str:
    """Link the code into `root`, and return its path from there.

    A link costs the same for any size of package, and lets instances share compiled modules.
    """
    path = f"userfunc/{name}"
    (root / path).symlink_to(code)
    return path


def place_files(root: Path, files: Mapping[str, bytes]) -> None:
    """Write files into the volumes under `root`. A volume that is gone is not made again."""
    for path, content in files.items():
        volume, *folders, name = PurePosixPath(path).parts
        if volume not in _VOLUMES.values() or ".." in (*folders, name):
            raise Invalid(f"the path {path!r} leads out of its volume; change the mountPath")
        folder = root / volume
        for part in folders:
            folder /= part
            folder.mkdir(0o750, exist_ok=True)
        descriptor = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o750)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
