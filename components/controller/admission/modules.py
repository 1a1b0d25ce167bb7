"""Finds the files that an entry point or an import names. Where it is in doubt, it finds none."""

import posixpath
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

import orjson

from fissile.fetcher.normalize import is_junk, normalize

NODE_SCRIPTS = (".js", ".mjs", ".cjs")
_NODE_ENDINGS = (*NODE_SCRIPTS, "/index.js")
_NODE_DEFAULTS = ("index.js", "index.mjs", "index.cjs", "main.js")
# What `npm install` or the default build runs, and that may rewrite the files.
_NODE_BUILD_STEPS = {"build", "preinstall", "install", "postinstall", "prepare", "prepublish"}


def is_relevant(name: str) -> bool:
    endings = (".py", *NODE_SCRIPTS, "package.json", ".dist-info/RECORD")
    return name.endswith(endings) and "node_modules/" not in name


class Modules(ABC):
    """An archive's files. A `root` is the folder that the code's names start from."""

    def __init__(self, files: Mapping[str, Callable[[], bytes] | None]) -> None:
        named = {posixpath.normpath(name.replace("\\", "/")): it for name, it in files.items()}
        self._files = {it: named[it] for it in named if not is_junk(tuple(it.split("/")))}
        top = posixpath.commonprefix(list(self._files)).split("/")[:-1]
        self._roots = list(accumulate((f"{folder}/" for folder in top), initial=""))

    def read(self, name: str) -> bytes:
        """Empty for a file that is too large to check."""
        read = self._files.get(name)
        return normalize(posixpath.basename(name), read()) if read else b""

    @abstractmethod
    def entered_by(self, entrypoint: str) -> tuple[str, list[str]]:
        """The root, and the files that are loaded first."""

    @abstractmethod
    def imported(self, root: str, importer: str, name: str) -> list[str]: ...

    def has_build_step(self) -> bool:
        return False

    def _first(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._files][:1]


class PythonModules(Modules):
    def entered_by(self, entrypoint: str) -> tuple[str, list[str]]:
        parts = (entrypoint.rpartition(".")[0] or "main").split(".")
        for ending in (".py", "/__init__.py"):
            for root in self._roots:
                if root + "/".join(parts) + ending in self._files:
                    return root, list(self._along(root, parts))
        return "", []

    def imported(self, root: str, importer: str, name: str) -> list[str]:
        parts = name.lstrip(".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            parts = importer.removeprefix(root).split("/")[:-level] + parts
        elif parts[0] in sys.stdlib_module_names or parts[0] in self._installed:
            return []
        return list(self._along(root, parts))

    def _along(self, root: str, parts: list[str]) -> Iterator[str]:
        for path in accumulate(parts, posixpath.join):
            found = self._first([f"{root}{path}/__init__.py", f"{root}{path}.py"])
            yield from found
            if found == [f"{root}{path}.py"]:
                return

    @cached_property
    def _installed(self) -> set[str]:
        """The top-level names of the packages that pip put beside the code."""
        records = (self.read(it) for it in self._files if it.endswith(".dist-info/RECORD"))
        return {it.decode() for text in records for it in set(re.findall(rb"(?m)^\w+", text))}


class NodeModules(Modules):
    def entered_by(self, entrypoint: str) -> tuple[str, list[str]]:
        entrypoint = entrypoint.removeprefix("./")
        if file := entrypoint.partition(".")[0]:
            roots, names = self._roots, [entrypoint, *(file + it for it in _NODE_ENDINGS)]
        else:
            roots, names = self._roots[-1:], self._default_names()
        for root in roots:
            if found := self._first(posixpath.normpath(root + name) for name in names):
                return root, [it for it in found if it.endswith(NODE_SCRIPTS)]
        return "", []

    def imported(self, root: str, importer: str, name: str) -> list[str]:
        path = posixpath.join(posixpath.dirname(importer), name)
        found = self._first(posixpath.normpath(path + it) for it in ("", ".js", "/index.js"))
        return [it for it in found if it.endswith(NODE_SCRIPTS)]

    def has_build_step(self) -> bool:
        scripts = (self._manifest(root).get("scripts") for root in self._roots)
        return any(isinstance(it, dict) and it.keys() & _NODE_BUILD_STEPS for it in scripts)

    def _default_names(self) -> list[str]:
        root = self._roots[-1]
        main = str(self._manifest(root).get("main") or "")
        inside = (name.removeprefix(root) for name in self._files)
        own = [it for it in inside if it.endswith(NODE_SCRIPTS) and "/" not in it]
        own = [it for it in own if not it.startswith(".") and ".config." not in it]
        return [main, f"{main}.js", *_NODE_DEFAULTS, *(own if len(own) == 1 else [])]

    def _manifest(self, root: str) -> dict[str, Any]:
        try:
            found = orjson.loads(self.read(f"{root}package.json").decode("utf-8-sig"))
        except ValueError:
            return {}
        return found if isinstance(found, dict) else {}
