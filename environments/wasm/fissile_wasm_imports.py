"""The functions that a module can import from `fissile`. WASI itself gives it no network."""

import http.client
import sys
from contextlib import closing
from contextvars import ContextVar
from urllib.parse import quote, urlsplit

from fissile_sdk import publish_url
from wasmtime import Caller, FuncType, Linker, Memory, ValType

allowed_hosts: ContextVar[frozenset[str]] = ContextVar("allowed_hosts", default=frozenset())

_TIMEOUT = 60
_FORBIDDEN = 403
_UNREACHABLE = 502


def define_imports(linker: Linker) -> None:
    for function, arguments in ((publish, 4), (fetch, 9), (state, 9)):
        kind = FuncType([ValType.i32() for _ in range(arguments)], [ValType.i32()])
        linker.define_func("fissile", function.__name__, kind, function, access_caller=True)


def publish(caller: Caller, topic: int, topic_size: int, data: int, data_size: int) -> int:
    """Returns an HTTP status: 202 if the event was taken."""
    if not (url := publish_url.get()):
        print("this call may not publish; declare its topics with --publishes", file=sys.stderr)
        return _FORBIDDEN
    name = quote(_read(caller, topic, topic_size), safe="")
    status, answer = _request("POST", f"{url}/{name}", _read(caller, data, data_size), 1024)
    if status != 202:
        print(f"cannot publish to {name}: {answer.decode(errors='replace')}", file=sys.stderr)
    return status


def fetch(
    caller: Caller,
    method: int,
    method_size: int,
    url: int,
    url_size: int,
    body: int,
    body_size: int,
    answer: int,
    room: int,
    answer_size: int,
) -> int:
    """Returns the HTTP status. It follows no redirect, which could lead to another host."""
    target = _read(caller, url, url_size).decode(errors="replace")
    try:
        host = urlsplit(target).netloc.lower()
    except ValueError:
        host = ""
    status, content = _FORBIDDEN, f"add {host!r} to WASM_HOSTS to reach it".encode()
    if host in allowed_hosts.get():
        verb = _read(caller, method, method_size).decode("latin-1")
        status, content = _request(verb, target, _read(caller, body, body_size), _unsigned(room))
    _write_answer(caller, content, answer, room, answer_size)
    return status


def state(
    caller: Caller,
    method: int,
    method_size: int,
    path: int,
    path_size: int,
    body: int,
    body_size: int,
    answer: int,
    room: int,
    answer_size: int,
) -> int:
    """As `fetch`, with what follows `/v1/state` in place of the URL."""
    status, content = _FORBIDDEN, b"this function keeps no state; turn that on with --state"
    if url := publish_url.get():
        verb = _read(caller, method, method_size).decode("latin-1")
        rest = quote(_read(caller, path, path_size).removeprefix(b"/"), safe="/%?&=")
        sent = _read(caller, body, body_size)
        status, content = _request(verb, f"{url}/-/state/{rest}", sent, _unsigned(room))
    _write_answer(caller, content, answer, room, answer_size)
    return status


def _write_answer(caller: Caller, content: bytes, answer: int, room: int, size: int) -> None:
    content = content[: _unsigned(room)]
    _write(caller, answer, content)
    _write(caller, size, len(content).to_bytes(4, "little"))


def _request(method: str, url: str, body: bytes, most: int) -> tuple[int, bytes]:
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    try:
        with closing(kind(parts.netloc, timeout=_TIMEOUT)) as connection:
            connection.request(method, target, body or None)
            response = connection.getresponse()
            return response.status, response.read(most)
    except (OSError, ValueError, http.client.HTTPException) as error:
        return _UNREACHABLE, str(error).encode()


def _unsigned(number: int) -> int:
    return number & 0xFFFFFFFF


def _memory(caller: Caller, start: int, size: int) -> Memory:
    memory = caller.get("memory")
    if not isinstance(memory, Memory) or start + size > memory.data_len(caller):
        raise IndexError("a pointer that was given to `fissile` is outside the module's memory")
    return memory


def _read(caller: Caller, start: int, size: int) -> bytes:
    start, size = _unsigned(start), _unsigned(size)
    return bytes(_memory(caller, start, size).read(caller, start, start + size))


def _write(caller: Caller, start: int, content: bytes) -> None:
    if content:
        _memory(caller, _unsigned(start), len(content)).write(caller, content, _unsigned(start))
