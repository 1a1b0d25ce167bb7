"""Writes a new project from the templates."""

import os
import re
import uuid
from pathlib import Path

from fissile.model.errors import Conflict, Invalid
from fissile.specs.folder import CONFIG_FILE, initialise
from fissile.specs.writing import kubify

APP = "app"
LANGUAGES = {
    "python": {"entry": ".main", "dependencies": "requirements.txt"},
    "node": {"entry": ".js", "dependencies": "package.json"},
}

_TEMPLATES = Path(__file__).with_name("templates")
# A folder that is already a repository has its own.
_OPTIONAL = (Path("README.md"), Path("requirements.txt"))


def project_name(text: str, kind: str) -> str:
    return kubify(kubify(text)[: _longest_name(kind)])


def _longest_name(kind: str) -> int:
    """Leaves room for the endings that resources' names get."""
    return 40 if kind == APP else 50


def write_project(folder: Path, name: str, kind: str) -> list[Path]:
    """`kind` is APP or a language. Returns the new files. If one is in the way, it writes none."""
    if name != project_name(name, kind):
        raise Invalid(
            f"a project's name has up to {_longest_name(kind)} lower-case letters, digits and "
            f"dashes, and starts with a letter; try {project_name(name, kind)!r}"
        )
    has_specs = kind != APP
    values = {"name": name, "language": kind, **LANGUAGES.get(kind, {})}
    files = _render(("shared", kind) if has_specs else (kind,), values)
    files = {
        path: text
        for path, text in files.items()
        if not (path in _OPTIONAL and os.path.lexists(folder / path))
    }
    paths = sorted([*files, *[Path("specs", CONFIG_FILE)] * has_specs])
    for path in paths:
        _refuse_to_overwrite(folder / path)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    if has_specs:
        initialise(folder / "specs", name, str(uuid.uuid4()))
    return paths


def _render(parts: tuple[str, ...], values: dict[str, str]) -> dict[Path, str]:
    return {
        template.relative_to(root).with_suffix(""): re.sub(
            r"@(\w+)@", lambda found: values[found[1]], template.read_text(encoding="utf-8")
        )
        for root in (_TEMPLATES / part for part in parts)
        for template in root.rglob("*.tmpl")
    }


def _refuse_to_overwrite(file: Path) -> None:
    for path in (file, *file.parents):
        if os.path.lexists(path) and (path == file or not path.is_dir()):
            raise Conflict(f"{path} already exists; give `fissile init` a new folder")
