"""What scripts and WebAssembly share: a request as variables, and output as a response."""

import os
import re
import sys
from pathlib import Path

from fissile_runtime.connection import Call
from fissile_runtime.loader import LoadError, Source
from fissile_runtime.responses import HTML, TEXT, whole
from fissile_runtime.wsgi import has_stray_underscore

LARGEST_OUTPUT = 128 << 20
TOO_MUCH_OUTPUT = f"the function wrote more than {LARGEST_OUTPUT >> 20} MiB"

# HTTP_PROXY would let a caller choose the proxy of the function's own requests.
_HIDDEN = (b"HOST", b"PROXY", b"X-FISSILE-START-BY", b"X-FISSILE-DEBUG")
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_MARKUP = re.compile(rb"\s*<(!doctype html|html|head|body|script|h1|div|table|p|a|!--)[ >]", re.I)
_SIGNATURES = {
    b"\x89PNG": b"image/png",
    b"\xff\xd8\xff": b"image/jpeg",
    b"GIF8": b"image/gif",
    b"%PDF-": b"application/pdf",
    b"PK\x03\x04": b"application/zip",
    b"<?xml": b"text/xml; charset=utf-8",
}


def request_variables(call: Call, length: int) -> dict[bytes, bytes]:
    """Each header is there twice: with dashes, as in Fission, and as a shell can name it."""
    variables = {
        b"REQUEST_METHOD": call.method,
        b"REQUEST_URI": call.url,
        b"QUERY_STRING": call.url.partition(b"?")[2],
        b"CONTENT_LENGTH": b"%d" % length,
    }
    for name, value in call.headers:
        # With an underscore, a caller could forge a header that the router vouches for.
        if (name := name.upper()) not in _HIDDEN and not has_stray_underscore(name):
            variables.setdefault(b"HTTP_" + name, value)
            variables.setdefault(b"HTTP_" + name.replace(b"-", b"_"), value)
    return variables


def sniff(output: bytes) -> bytes:
    start = output[:512]
    for signature, content_type in _SIGNATURES.items():
        if start.startswith(signature):
            return content_type
    if _MARKUP.match(start):
        return HTML
    return b"application/octet-stream" if _BINARY_BYTE.search(start) else TEXT


def failure(call: Call, summary: str, detail: str = "") -> bytes:
    text = f"{summary}\n{detail}\n" if detail else f"{summary}\n"
    sys.stderr.write(text)
    return whole(call, 500, TEXT, os.fsencode(text if call.debug else f"{summary}\n"))


def entry_file(source: Source, entrypoint: str, suffixes: tuple[str, ...] = ("",)) -> Path:
    """With no entry point, the only file that has one of the suffixes."""
    root = Path(source.path)
    if not source.is_folder:
        return root
    names = sorted(entry.name for entry in root.iterdir())
    fitting = [name for name in names if name.endswith(suffixes)]
    wanted = entrypoint or (fitting[0] if len(fitting) == 1 else "")
    for name in (wanted, *(wanted + suffix for suffix in suffixes)):
        if (root / name).is_file() and ".." not in Path(name).parts and not name.startswith("/"):
            return root / name
    problem = f"has no file {entrypoint!r}" if entrypoint else "needs an entry point"
    raise LoadError(
        f"the package {problem} (it holds: {', '.join(names[:20]) or 'nothing'}); "
        "set --entrypoint to the path of the file to run"
    )
