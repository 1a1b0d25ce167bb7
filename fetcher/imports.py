"""Finds imports that work only because Fissile itself has the package."""

import re
import sys
from collections.abc import Collection, Mapping
from importlib.machinery import PathFinder

# What the runtime's image holds: environments/python/requirements.txt, and what that needs.
IN_IMAGE = frozenset(
    {
        *("blinker", "click", "flask", "itsdangerous", "jinja2", "markupsafe", "werkzeug"),
        *("h11", "httptools", "wsproto", "pip", "fissile_sdk"),
        *("annotated_types", "pydantic", "pydantic_core", "typing_extensions", "typing_inspection"),
        *("certifi", "chardet", "charset_normalizer", "idna", "requests", "urllib3"),
        *("dateutil", "gevent", "greenlet", "hiredis", "httplib2", "pyparsing", "redis"),
        *("sentry_sdk", "six", "zope"),
    }
)
_IN_FASTAPI_IMAGE = IN_IMAGE | {"anyio", "fastapi", "starlette"}
_IMPORT = re.compile(
    rb"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w. \t,]+))", re.MULTILINE
)


def undeclared_imports(
    files: Mapping[str, bytes], provided: Collection[str], language: str | None
) -> list[str]:
    """A warning for each. `provided` names the modules of the code and of its dependencies."""
    in_image = _IN_FASTAPI_IMAGE if language == "python-fastapi" else IN_IMAGE
    importers: dict[str, str] = {}
    for name, text in files.items():
        for origin, listed in _IMPORT.findall(text):
            for module in re.findall(r"(?:^|,)\s*(\w+)", (origin or listed).decode()):
                importers.setdefault(module, name)
    installed = [entry for entry in sys.path if entry.endswith("-packages")]
    return [
        f"{name} imports {module}, which is not among its dependencies; it runs here on Fissile's "
        "own copy, which a pod lacks, so list it in a source's requirements.txt or pyproject.toml"
        for module, name in sorted(importers.items())
        if not (module in provided or module in in_image or module in sys.stdlib_module_names)
        and PathFinder.find_spec(module, installed)
    ]
