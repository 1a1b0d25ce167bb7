"""What an image would hold and run, by its container file.

This machine and the test run's Python stand in for the base image and for what RUN installs. COPY,
ENV, USER, WORKDIR, ENTRYPOINT and CMD of the last stage are followed as written.
"""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

ROOT = Path(__file__).resolve().parents[4]
_PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"


@dataclass
class Image:
    entrypoint: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    user: str = "0:0"
    folder: str = "/"
    # Where in the container, and from where on this machine.
    files: dict[str, str] = field(default_factory=dict)


def added_path(folder, name):
    return folder / "images" / quote(_untagged(name), safe="")


def pull(folder, name):
    """None if there is no such image."""
    if (added := added_path(folder, name)).exists():
        return Image(**json.loads(added.read_text()))
    if ours := re.fullmatch(r"(?:.+/)?fissile/([-\w]+)", _untagged(name)):
        path = ROOT / "deploy" / "images" / f"{ours[1]}.Containerfile"
        return _read(path) if path.exists() else None
    return None


def _untagged(name):
    return re.sub(r"(:[-.\w]+)?(@.*)?$", "", name)


def _read(path):
    image = Image()
    for line in path.read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        match instruction:
            case "FROM":
                image = Image()
            case "COPY" if rest.startswith("--from"):
                # The stage that installs the project. Here it is installed in place.
                image.files[str(ROOT)] = str(ROOT)
            case "COPY":
                source, target = rest.split()
                image.files[target] = str(ROOT / source)
            case "ENV":
                name, _, value = rest.partition("=")
                image.variables[name] = value.replace("$PATH", image.variables["PATH"])
            case "USER":
                image.user = rest
            case "WORKDIR":
                image.folder = rest
            case "ENTRYPOINT":
                image.entrypoint = json.loads(rest)
            case "CMD":
                image.arguments = json.loads(rest)
    return image
