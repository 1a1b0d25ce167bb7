"""Code that is stored apart from its dependencies.

Its archive holds an empty file, whose name has the digest of the dependency layer, and then `code`:
a folder or a single file. So whatever keeps or names that archive needs to know nothing more.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from fissile.environments.python.fissile_layers import PYTHON_FILE, link_or_copy, merge_layer
from fissile.fetcher.roots import innermost

CODE = "code"
MARK = ".dependencies-"

_MARKED = re.compile(rf"{re.escape(MARK)}([0-9a-f]{{64}})")


def layer_in_tree(tree: Path) -> str:
    """The digest of the layer that an unpacked archive names. Empty if it names none."""
    names = (path.name for path in tree.iterdir()) if (tree / CODE).exists() else ()
    return next((found[1] for name in names if (found := _MARKED.fullmatch(name))), "")


def combine(code: Path, layer: Path, destination: Path, entrypoint: str = "") -> None:
    """Makes one folder that any Python runtime can load, with the packages beside the source."""
    if code.is_dir():
        shutil.copytree(code, destination, symlinks=True, copy_function=link_or_copy)
        merge_layer(layer, innermost(destination))
        return
    # A single file runs whatever module the entry point names.
    module = re.sub(r"[^-\w.]", "", entrypoint).rpartition(".")[0].strip(".") or "main"
    file = destination / f"{module.replace('.', '/')}.py"
    file.parent.mkdir(parents=True)
    link_or_copy(code, file)
    merge_layer(layer, destination)


def python_needed_by(folder: Path) -> str:
    """The version that a build recorded, such as `3.12`, if it recorded one."""
    with suppress(OSError), (folder / PYTHON_FILE).open("rb") as file:
        if found := re.fullmatch(rb"3\.\d+", file.read(8)):
            return found[0].decode()
    return ""
