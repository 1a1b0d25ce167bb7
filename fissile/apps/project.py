"""Finds an app's module, and the files that go with it."""

import ast
import os
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from fissile.client import packing
from fissile.environments.python.fissile_manifests import has_dependency_header
from fissile.home import home
from fissile.model.errors import Invalid, NotFound
from fissile.specs.folder import ignoring
from fissile.specs.text import read_text
from fissile.specs.watching import Watch

USUAL_FILE = "app.py"

_IGNORED = (".*", "*~", "*.log", "nohup.out", "*.egg-info/", "node_modules/", "tests/", "test_*.py")
_IGNORE_FILES = (".gitignore", ".fissileignore")
_MANIFESTS = ("requirements.txt", "pyproject.toml", "uv.lock", "uv.toml", "pylock.toml")
# They may import the module that makes the app, and others that add to it.
_USUAL_ENTRIES = ("main.py", USUAL_FILE, "__init__.py")
_TELLING = (ast.Import, ast.ImportFrom, ast.Constant, ast.BinOp, ast.keyword)
_MAKES_APP = re.compile(rb"^\w+\b[^=\n]*=\s*(?:\w+\.)?App\(", re.MULTILINE)
_DECLARES = re.compile(
    rb"^@\w+\.(?:get|post|put|patch|delete|on|cron|watch|function|tool|workflow|startup)\b",
    re.MULTILINE,
)


@dataclass
class Project:
    # What is on the import path, as the user would write it.
    root: Path
    module: str = ""
    # The file of that module, and the one that makes the App.
    entry: Path = Path()
    maker: Path = Path()
    # Files and folders under the root.
    wanted: set[Path] = field(default_factory=set)
    # Manifests from elsewhere, which go to the top of the archive.
    manifests: list[Path] = field(default_factory=list)
    # What a `files=` seems to name. The import confirms it, and is spared the copy.
    large: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        patterns = list(_IGNORED)
        for path in filter(Path.is_file, (self.root / name for name in _IGNORE_FILES)):
            patterns += read_text(path, lambda _: None).split("\n")
        self._ignored = ignoring(patterns, self.root)
        self._data_folder = os.path.realpath(home())

    def excludes(self, path: Path) -> bool:
        if path in self.manifests or any(each.is_relative_to(path) for each in self.wanted):
            return False
        is_wanted = not self.wanted.isdisjoint(path.parents)
        return not is_wanted or self._ignored(path) or os.path.realpath(path) == self._data_folder

    def files(self, under: Path | None = None) -> Iterator[Path]:
        # A link to a folder is packed, and not searched.
        for folder, folders, names in os.walk(under or self.root):
            folders[:] = sorted(name for name in folders if self._keeps(Path(folder, name)))
            yield from filter(self._keeps, (Path(folder, name) for name in sorted(names)))

    def _keeps(self, path: Path) -> bool:
        return not packing.is_generated(path) and not self.excludes(path)

    def pack(self, without: Collection[Path] = ()) -> packing.Packed:
        tops = [path for path in self.root.iterdir() if self._keeps(path)]
        names = [os.path.relpath(path, self.root) for path in (*tops, *self.manifests)]
        return packing.pack(
            names,
            self.root,
            as_is=lambda path: False,
            excluded=lambda path: (path := _tidy(path)) in without or self.excludes(path),
        )

    def watch(self) -> Watch:
        """Also sees a module or a manifest that is yet to be written."""

        def may_matter(path: Path) -> bool:
            return path.parent == self.root and (path.suffix == ".py" or path.name in _MANIFESTS)

        return Watch(self.root, lambda path: self.excludes(path) and not may_matter(path))

    def strays(self, imported: Collection[Path]) -> list[Path]:
        """Modules that add handlers to the app, and that it does not import."""
        return [
            path
            for path in self.files()
            if path.suffix == ".py"
            and path not in imported
            and _DECLARES.search(path.read_bytes())
            and self.maker in _imports(path, self.root)
        ]


def find(given: Path) -> Project:
    """A folder is taken whole. A file comes with what it imports or names."""
    path = _tidy(given)
    if not path.exists():
        raise NotFound(f"no file or folder {given}; `fissile init --app` writes an app")
    if path.is_file() and path.suffix != ".py":
        raise Invalid(f"{given} is not Python; for manifests, use `fissile apply -f`")
    folder = path if path.is_dir() else path.parent
    project = Project(_above_packages(folder), wanted={path})
    if path.is_dir():
        project.entry, project.maker = _entry_in(project, path)
    else:
        project.entry = project.maker = path
    _add_needs(project, names_too=path.is_file())
    _add_manifests(project, folder)

    top = _above_packages(project.entry.parent)
    # A project with a src/ layout is installed, so its packages import by their own names.
    is_installed = top == project.root / "src" and (project.root / "pyproject.toml").is_file()
    parts = project.entry.relative_to(top if is_installed else project.root).with_suffix("").parts
    if any(re.search("[.:#]", part) for part in parts):
        raise Invalid(f"Python cannot import {project.entry}; take the '.', ':' or '#' out of it")
    project.module = ".".join(parts).removesuffix(".__init__")
    return project


def _tidy(path: Path) -> Path:
    """One spelling for each place. A link keeps its own."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _above_packages(folder: Path) -> Path:
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


def _entry_in(project: Project, folder: Path) -> tuple[Path, Path]:
    texts = {path: path.read_bytes() for path in project.files(folder) if path.suffix == ".py"}
    makers = [
        it for it, text in texts.items() if b"fissile_sdk" in text and _MAKES_APP.search(text)
    ]
    if len(makers) != 1:
        names = ", ".join(str(path.relative_to(folder)) for path in makers[:10])
        found = f"several apps ({names})" if makers else 'no line such as app = App("shop")'
        raise Invalid(f"{shown(folder)} has {found}; name the app's file")
    [maker] = makers
    places = (place / name for place in (folder, maker.parent) for name in _USUAL_ENTRIES)
    importers = (path for path in places if path in texts and maker in _imports(path, project.root))
    return max((maker, *importers), key=lambda path: len(_imports(path, project.root))), maker


def _add_needs(project: Project, names_too: bool) -> None:
    """Adds each module that is imported, with the whole of its package."""
    root = project.root
    pending, seen, tops = [project.entry], {project.entry}, set()
    while pending:
        path = pending.pop()
        found = set(_imported_by(path, root))
        if (top := root / path.relative_to(root).parts[0]) not in tops:
            tops.add(top)
            project.wanted.add(top)
            found.update(each for each in project.files(top) if each.suffix == ".py")
        # An import brings a module along even from a folder that is ignored.
        if any(map(project.excludes, (path, *path.parents[: len(path.parts) - len(top.parts)]))):
            project.wanted.add(path)
        project.large.update(root / name for name in _large_files(path))
        if names_too:
            project.wanted.update(_named_in(path))
        pending += found - seen
        seen |= found


def _add_manifests(project: Project, folder: Path) -> None:
    """The nearest ones, unless the file has a header of its own."""
    root = project.root
    if project.entry.parent == root and has_dependency_header(project.entry.read_bytes()):
        return
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    for place in places + [root.parent] * (root.name == "src"):
        if found := [place / name for name in _MANIFESTS if (place / name).is_file()]:
            found += _named_by(place / "requirements.txt", place, set())
            if place == root:
                project.wanted.update(found)
            else:
                project.manifests = [path for path in found if path.parent == place]
            return


def _named_by(requirements: Path, top: Path, seen: set[Path]) -> Iterator[Path]:
    """Such as `-r base.txt` and `./wheels/a.whl`."""
    text = read_text(requirements, lambda _: None) if requirements.is_file() else ""
    for word in re.split(r"[\s=\[]+", re.sub(r"(?m)(^|\s)#.*", "", text)):
        path = _tidy(requirements.parent / word)
        is_path = re.search("[./]", word) and path.is_relative_to(top) and os.path.exists(path)  # noqa: PTH110
        if is_path and path not in seen:
            seen.add(path)
            yield path
            if path.suffix in (".txt", ".in"):
                yield from _named_by(path, top, seen)


def _nodes(path: Path) -> list[ast.AST]:
    return _parse(path.read_bytes())


@lru_cache(maxsize=1024)
def _parse(text: bytes) -> list[ast.AST]:
    """Only the kinds of node that matter here, since `dev` keeps them between saves."""
    # The import reports whatever is wrong with the file.
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, _TELLING)]
    return []


def _imports(start: Path, root: Path) -> set[Path]:
    """The project's files that this one imports, through others too, and itself."""
    found, pending = {start}, [start]
    while pending:
        new = set(_imported_by(pending.pop(), root)) - found
        found |= new
        pending += new
    return found


def _imported_by(path: Path, root: Path) -> Iterator[Path]:
    for module in set(_modules_named(path, root)):
        for file in (Path(f"{module}.py"), module / "__init__.py"):
            if file.is_relative_to(root) and os.path.isfile(file):  # noqa: PTH113
                yield file


def _modules_named(path: Path, root: Path) -> Iterator[Path]:
    for node in _nodes(path):
        if isinstance(node, ast.Import):
            bases, names = [root, root / "src"], [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            bases = list(path.parents[node.level - 1 : node.level]) or [root, root / "src"]
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for base in bases:
            for name in names:
                parts = name.strip(".").split(".")
                yield from (base.joinpath(*parts[: end + 1]) for end in range(len(parts)))


def _named_in(path: Path) -> Iterator[Path]:
    """Files beside it that its text names, and folders that it names as in `HERE / "data"`."""
    for node in _nodes(path):
        is_join = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
        text = node.right if isinstance(node, ast.BinOp) and is_join else node
        if isinstance(text, ast.Constant) and isinstance(text.value, str):
            is_inner = re.fullmatch(r"(?:\./)?\w[^/]*(?:/\w[^/]*)*/?", text.value[:1000])
            exists = os.path.exists if is_join else os.path.isfile
            if is_inner and exists(named := path.parent / text.value):
                yield named


def _large_files(path: Path) -> Iterator[str]:
    for node in _nodes(path):
        match node:
            case ast.keyword(arg="files", value=ast.Dict(values=values)):
                yield from (str(it.value) for it in values if isinstance(it, ast.Constant))


def shown(path: Path) -> str:
    """From the working folder, if it is inside that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
