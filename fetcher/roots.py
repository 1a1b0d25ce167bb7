"""Decides whether a folder that holds a whole archive is a wrapper, or part of the code's names.

Fission never strips one, so `hello.hello.main` and `./hello/build.sh` name it. People who zip a
project's folder write `hello.main` and `./build.sh`. What they wrote decides.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts", "/package.json")


def root_for_entrypoint(tree: Path, entrypoint: str) -> Path:
    candidates = list(_candidates(tree))
    if len(candidates) == 1:
        return tree
    for root in candidates:
        if _holds_entrypoint(root, entrypoint):
            return root
    # A Python package may get its function in ways that reading it does not show.
    first = re.split("[./]", entrypoint)[0]
    return next((inner.parent for inner in candidates[1:] if inner.name == first), candidates[-1])


def innermost(tree: Path) -> Path:
    """The project's own folder: below every folder that only wraps it."""
    return list(_candidates(tree))[-1]


def is_wrapper(folder: Path) -> bool:
    return len(list(_candidates(folder))) > 1


def with_installed_packages(root: Path, entry: Path) -> Path:
    """`root`, or a view of it that also shows what a build installed inside its top folder.

    With `hello.hello.main`, Python looks for imports beside `hello`, not in it.
    """
    _, *inner = _candidates(root)
    records = list(inner[-1].glob("*.dist-info/RECORD")) if inner else []
    view = entry / f"view-{len(inner)}"
    if records and not view.exists():
        lines = (line for each in records for line in each.read_text(errors="replace").split("\n"))
        installed = {re.split("[/,]", line)[0] for line in lines} - {"__pycache__"}
        links = {path.name: path for path in inner[-1].iterdir() if path.name in installed}
        draft = Path(tempfile.mkdtemp(dir=entry))
        draft.chmod(0o755)
        for name, target in (links | {inner[0].name: inner[0]}).items():
            (draft / name).symlink_to(os.path.relpath(target, view))
        # Fails only if someone else made the same view meanwhile.
        with suppress(OSError):
            draft.rename(view)
    return view if records else root


def root_for_command(tree: Path, words: Sequence[str]) -> Path:
    paths = [word.rpartition("=")[2] for word in words]
    paths = [path for path in paths if not path.startswith("/") and Path(path).parts]
    candidates = list(_candidates(tree))
    for root in candidates[:-1]:
        # A bare first word is a program, even if the top folder has the same name.
        if any(_exists(root, path) for path in paths if path != words[0] or "/" in path):
            return root
    return candidates[-1]


def _candidates(folder: Path) -> Iterator[Path]:
    """The folder, then each folder that is alone in the one before."""
    yield folder
    if folder.is_dir():
        children = list(islice((c for c in folder.iterdir() if c.name != "__pycache__"), 2))
        if len(children) == 1 and children[0].is_dir() and not children[0].is_symlink():
            yield from _candidates(children[0])


def _holds_entrypoint(root: Path, entrypoint: str) -> bool:
    module, _, function = entrypoint.partition("#")[0].rpartition(".")
    python = module.replace(".", "/") or "main"
    node = entrypoint.removeprefix("./").partition(".")[0]
    files = [entrypoint, f"{python}.py", *(node + suffix for suffix in _NODE_SUFFIXES if node)]
    if any(_exists(root, file) and (root / file).is_file() for file in files):
        return True
    # An empty `__init__.py` is common beside `hello.py`, and is not what `hello.main` means.
    package = f"{python}/__init__.py"
    if not _exists(root, package):
        return False
    name = re.escape((function or "main").encode())
    return bool(re.search(rb"\b%b\b|import \*" % name, (root / package).read_bytes()))


def _exists(root: Path, path: str) -> bool:
    try:
        return not path.startswith("/") and ".." not in path.split("/") and (root / path).exists()
    except OSError:
        return False
