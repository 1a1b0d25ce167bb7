"""Imports a function's code and finds its handler."""

import importlib
import importlib.util
import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from . import debugging, entrypoints

_RUNTIME = str(Path(__file__).parent)
_SDK = str(Path(__file__).parents[1] / "fissile_sdk")
_FLASK_USERS = (f"{__package__}.function", f"{__package__}.lazy_flask")
_RELATIVE_IMPORT = re.compile(rb"^([ \t]*)from +(\.+)[\w.]* *import\b", re.MULTILINE)


class LoadError(Exception):
    """The code ran, but has no handler where the entry point says."""


_LOAD_ERROR = f"{LoadError.__module__}.{LoadError.__name__}: "


@dataclass(frozen=True)
class Source:
    """A folder or a single file. `name` is what the user calls the single file."""

    path: str
    is_folder: bool
    name: str
    # The `fissile` object of the order to specialize.
    options: Mapping[str, Any] = field(default_factory=dict)

    def describe(self, error: BaseException) -> str:
        """The traceback of `error`, with only the frames of this code."""
        report = traceback.TracebackException.from_exception(error)
        pending = [report]
        while pending:
            part = pending.pop()
            part.stack[:] = [frame for frame in part.stack if self._owns(frame.filename)]
            # Python 3.10 has no exception groups.
            grouped = getattr(part, "exceptions", None) or []
            pending += filter(None, [part.__cause__, part.__context__, *grouped])
        text = "".join(report.format())
        text = text.replace(f'File "{self.path}"', f'File "{self.name}"')
        for folder in self._folders():
            text = text.replace(f'File "{folder}', 'File "')
        return text.removeprefix(_LOAD_ERROR)

    def describe_load_failure(self, error: BaseException) -> str:
        text = self.describe(error)
        if not isinstance(error, ModuleNotFoundError) or not error.name:
            return text
        fix = (
            "in the source's requirements.txt or pyproject.toml"
            if self.is_folder
            else "in the file's `# /// script` header (PEP 723)"
        )
        # On the same line, because a status shows only the last.
        return f"{text.rstrip()}; if it is a library, list it {fix}\n"

    def _folders(self) -> tuple[str, ...]:
        """An editable install imports the same code from the project's own path."""
        return tuple(f"{path}/" for path in (self.path, self.options.get("project")) if path)

    def _owns(self, filename: str) -> bool:
        if self.is_folder:
            return filename.startswith(self._folders())
        return filename in (self.name, self.path)


def log_traceback(error: BaseException) -> None:
    """Print the traceback with the frames of libraries, but not Fissile's or importlib's."""
    report = traceback.TracebackException.from_exception(error)
    hidden = (_RUNTIME, _SDK, importlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    # The function may have closed the stream.
    with suppress(ValueError):
        sys.stderr.write("".join(report.format()).removeprefix(_LOAD_ERROR))


def prefer_packages_of(source: Source, is_layer: bool = False) -> None:
    """Put the function's packages before the installed ones, even those already imported."""
    if not source.is_folder:
        return
    # Behind the standard library, which old backports in a requirements.txt would break.
    sites = [i for i, entry in enumerate(sys.path) if entry.endswith("-packages")]
    sys.path.insert(sites[0] if sites else len(sys.path), source.path)
    loaded = _top_level(source.path, set(sys.modules) - sys.stdlib_module_names - {"__main__"})
    if not loaded or (is_layer and _same_releases(source.path, loaded)):
        return
    # Installed packages hold references into each other, so all of them are imported afresh.
    for name in list(sys.modules):
        top = name.partition(".")[0]
        kept = top in sys.stdlib_module_names or top in ("__main__", __package__)
        if name in _FLASK_USERS or not kept:
            del sys.modules[name]
    for name in _FLASK_USERS:
        vars(sys.modules[str(__package__)]).pop(name.rpartition(".")[2], None)


def _same_releases(packages: str, names: set[str]) -> bool:
    """Whether each of these is loaded from the release that an index gave the layer too."""
    records = {
        entry.partition("-")[0].lower(): entry
        for entry in os.listdir(packages)  # noqa: PTH208 - quicker
        if entry.endswith(".dist-info")
    }
    for name in names:
        module, record = sys.modules[name], records.get(name)
        place = next(iter(getattr(module, "__path__", ())), getattr(module, "__file__", None))
        if not record or not place or Path(packages, record, "direct_url.json").exists():
            return False
        if not Path(place).with_name(record).exists():
            return False
    return True


def load_entry(
    source: Source, entrypoint: str, is_handler: Callable[[Any], bool] | None = None
) -> tuple[Any, str]:
    """The entry point, and its type. An app's working folder is its code from now on.

    `is_handler` is for a runtime whose own handlers take arguments, and tells them from apps.
    """
    debugging.prepare([path for path in (source.path, source.options.get("project")) if path])
    entrypoint, names_handler, handler = entrypoint.partition("#")
    module_name, _, name = entrypoint.rpartition(".")
    module_name = module_name or "main"
    if names_handler:
        return (getattr(import_app(source, module_name), name, None), handler), "app"
    given = source.options.get("entrypointType", "")
    if given and given not in entrypoints.TYPES:
        raise LoadError(f"Python has no entry point of type {given!r}; {entrypoints.ADVICE}")
    # For `mod` and `fissile_code`.
    os.environ["FISSILE_CODE"] = source.path
    private_folder = None
    if source.is_folder:
        text = _text_of(source.path, module_name)
        if given != "fission" and (
            given or entrypoints.looks_like_app(text, name, is_handler is not None)
        ):
            private_folder = Path.cwd()
            os.chdir(source.path)
        module = _import(source, module_name, _reaches_above(text, module_name))
    else:
        module = _execute(source)
    where = f"module {module_name!r}" if source.is_folder else source.name
    entry = _entry_in(module, name, where)
    if name.endswith("()"):
        entry = _made_by(entry, name)
    kind = given or _type_of(entry, is_handler)
    if kind not in ("fission", "cloudevent", "functions-framework"):
        count = 3 if kind == "asgi" else 2
        if not entrypoints.takes(entry, count):
            raise LoadError(
                f"a {kind} entry point takes {count} arguments, and this one does not; "
                f"for a factory, end --entrypoint with (); else {entrypoints.ADVICE}"
            )
    if kind != "fission" and source.is_folder:
        os.chdir(source.path)
    elif private_folder:
        os.chdir(private_folder)
    return entry, kind


def import_app(source: Source, name: str) -> ModuleType:
    """The module that holds a `fissile_sdk.App`."""
    os.environ["FISSILE_CODE"] = source.path
    if not source.is_folder:
        return _execute(source)
    os.chdir(source.path)
    return _import(source, name, _reaches_above(_text_of(source.path, name), name))


def _type_of(entry: Any, is_handler: Callable[[Any], bool] | None) -> str:
    try:
        return "fission" if is_handler and is_handler(entry) else entrypoints.type_of(entry)
    except entrypoints.UnknownType as parameters:
        raise LoadError(
            f"cannot tell how to call an entry point that takes {parameters}: a function of "
            f"Fission's takes nothing. For another type, {entrypoints.ADVICE}"
        ) from None


def _made_by(factory: Any, name: str) -> Any:
    app = factory()
    if not callable(app):
        raise LoadError(f"the factory {name} returned a {type(app).__name__}, which is no app")
    return app


def _entry_in(module: ModuleType, name: str, where: str) -> Any:
    name = name.removesuffix("()")
    registered = list(entrypoints.registered_functions())
    usual = ("main", *entrypoints.USUAL_NAMES, *(registered if len(registered) == 1 else ()))
    for candidate in [name] if name else usual:
        if callable(entry := getattr(module, candidate, None)):
            return entry
    defined = [
        key
        for key, value in vars(module).items()
        if (inspect.isfunction(value) and value.__module__ == module.__name__)
        or (key in entrypoints.USUAL_NAMES and callable(value))
        or entrypoints.is_app_object(value)
    ]
    raise LoadError(
        f"{where} has no function {name or 'main'!r} (it defines: {', '.join(defined) or 'none'}); "
        "define it, or name another with --entrypoint"
    )


def _text_of(folder: str, module: str) -> bytes:
    stem = f"{folder}/{module.replace('.', '/')}"
    for path in (f"{stem}.py", f"{stem}/__init__.py"):
        with suppress(OSError, ValueError), open(path, "rb") as file:  # noqa: PTH123 - it is quicker
            return file.read()
    return b""


def _reaches_above(text: bytes, module: str) -> bool:
    """Whether it has a relative import that works only if the folder itself is a package."""
    return any(
        # Code that catches the failure has another way, and keeps it.
        len(dots) > module.count(".") and not (indent and b"ImportError" in text)
        for indent, dots in _RELATIVE_IMPORT.findall(text)
    )


def _execute(source: Source) -> ModuleType:
    data = Path(source.path).read_bytes()
    # A debugger needs a file that exists.
    filename = source.path if debugging.is_on() else source.name
    code = compile(data, filename, "exec", dont_inherit=True)
    # The file has another name on disk, so tracebacks need to be given its lines.
    lines = importlib.util.decode_source(data).split("\n")
    linecache.cache[source.name] = (len(data), None, [f"{line}\n" for line in lines], source.name)
    module = sys.modules["mod"] = ModuleType("mod")
    module.__file__ = source.path
    exec(code, vars(module))
    return module


def _import(source: Source, name: str, as_package: bool) -> ModuleType:
    _prefer_own_modules(source.path)
    # In a package's `__init__.py`, one dot is that package.
    if as_package and Path(source.path, *name.split(".")).with_suffix(".py").is_file():
        module = importlib.import_module(f"fissile_code.{name}")
        # So that `import main` in a sibling does not run it again.
        sys.modules.setdefault(name, module)
        return module
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    files = sorted(entry.name for entry in os.scandir(source.path))
    raise LoadError(
        f"the package has no module {name!r} (it holds: {', '.join(files[:20]) or 'nothing'}); "
        "set --entrypoint to MODULE.FUNCTION"
    )


class _OwnModules:
    """Finds the function's own `secrets.py` or `calendar.py` before the standard library's."""

    def __init__(self, folder: str, names: set[str]) -> None:
        self._folder = folder
        self._names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folder]) if name in self._names else None


def _prefer_own_modules(folder: str) -> None:
    names = _top_level(folder, set(sys.stdlib_module_names) - set(sys.builtin_module_names))
    if not names:
        return
    for record in Path(folder).glob("*.dist-info/RECORD"):
        installed = record.read_text(errors="replace").splitlines()
        names -= {line.partition("/")[0].partition(".")[0] for line in installed}
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] in names:
            del sys.modules[loaded]
    sys.meta_path.insert(0, _OwnModules(folder, names))


def _top_level(folder: str, among: set[str]) -> set[str]:
    """Those of `among` that `folder` has as a module or a package."""
    found = set()
    for entry in os.listdir(folder):  # noqa: PTH208 - a Path for each entry slows a cold start
        name = entry.partition(".")[0]
        if name in among and (
            entry.endswith((".py", ".so")) or Path(folder, entry, "__init__.py").exists()
        ):
            found.add(name)
    return found
