"""Which runtime an environment means, when all that it gives is the name of an image."""

import re
from typing import Literal, get_args

Language = Literal["python", "python-fastapi", "node", "go", "binary", "wasm"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
EntrypointType = Literal[
    "", "fission", "wsgi", "asgi", "express", "fetch", "lambda", "functions-framework", "cloudevent"
]

_WORDS: dict[str, Language] = {
    "python": "python",
    "py": "python",
    "flask": "python",
    "fastapi": "python-fastapi",
    "node": "node",
    "nodejs": "node",
    "go": "go",
    "golang": "go",
    "binary": "binary",
    "wasm": "wasm",
    "wasi": "wasm",
    "wasmtime": "wasm",
    "webassembly": "wasm",
}


def language_of_image(image: str) -> Language | None:
    """The language named by the image's last path element, such as `python-env-3.9:latest`."""
    name = image.partition("@")[0].rpartition("/")[2].partition(":")[0].lower()
    named = [_WORDS[word] for word in re.findall("[a-z]+", name) if word in _WORDS]
    if not named:
        return None
    if named[0] == "python" and "python-fastapi" in named:
        return "python-fastapi"
    return named[0]


def python_of_image(image: str) -> str:
    """The version in a name such as `python-env-3.9`, `python312-env` or `python:3.12`, if any."""
    name = image.partition("@")[0].rpartition("/")[2].lower()
    found = re.search(r"(?:py(?:thon)?(?:-[a-z]+)*[-_:]?3\.|py(?:thon)?3)(\d{1,2})(?!\d)", name)
    return f"3.{found[1]}" if found else ""
