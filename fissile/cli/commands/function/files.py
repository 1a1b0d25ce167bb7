"""`--file`: the large files that a function reads."""

import re
from pathlib import Path

from fissile.cli.call import Call
from fissile.cli.code import SHA256
from fissile.cli.flags import Flag, Value
from fissile.cli.packages import PackageChanges
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

FILES = (
    Flag(
        "--file",
        "A large file to read, as NAME=PATH or NAME=URL#sha256=SUM. NAME/=... is an archive or a "
        "folder, which it reads unpacked. NAME- removes one.",
        Value("NAME=ORIGIN"),
        repeat=True,
    ),
)


def add_files(
    call: Call, changes: PackageChanges, patch: Json, current: Json | None = None
) -> None:
    if not call["file"]:
        return
    files = {file["name"]: file for file in dig(current, "spec.files", ())}
    for given in call["file"]:
        written, is_set, origin = given.partition("=")
        name = written.removesuffix("" if is_set else "-").removesuffix("/")
        if origin:
            unpack = written.endswith("/") or Path(origin).is_dir()
            files[name] = {"name": name, "unpack": unpack} | _archive(changes, origin)
        elif is_set or not written.endswith("-"):
            raise Invalid(f"--file {written} needs a path or URL, as in model.onnx=./model.onnx")
        elif files.pop(name, None) is None:
            call.warn(f"the function has no file {name!r} to remove")
    put(patch, "spec.files", list(files.values()))


def _archive(changes: PackageChanges, origin: str) -> Json:
    if not re.match("(https?|fissile)://", origin):
        inside = f"{origin}/*" if Path(origin).is_dir() else origin
        return changes.attach([inside], single=inside == origin, checksum=None)
    url, _, checksum = origin.partition("#sha256=")
    if not checksum and url.startswith("http"):
        raise Invalid("--file needs the URL's checksum; end it with #sha256= and the 64 hex digits")
    pinned = {"checksum": {"type": "sha256", "sum": SHA256.parse(checksum)}} if checksum else {}
    return {"type": "url", "url": url, **pinned}
