"""The state of a unit test, in a dictionary."""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, unquote

from .. import _durations
from .._session import Response

_LONGEST_KEY = 256


class FakeState:
    """It has no quota, and no event runs twice here, so every change is applied."""

    def __init__(self) -> None:
        # By key: the value, its version, and when it expires.
        self._entries: dict[str, tuple[bytes, int, float]] = {}
        self._version = 0
        self._lock = threading.Lock()

    def __call__(self, method: str, path: str, body: bytes, headers: Mapping[str, str]) -> Response:
        with self._lock:
            now = time.time()
            self._entries = {key: it for key, it in self._entries.items() if it[2] > now}
            if path.startswith("?"):
                prefix = parse_qs(path[1:]).get("prefix", [""])[0]
                keys = sorted(key for key in self._entries if key.startswith(prefix))
                return _json(200, {"keys": keys, "cursor": ""})
            key = unquote(path[1:].partition("/")[0])
            if len(key.encode()) > _LONGEST_KEY:
                return _refusal(400, "bad_request", f"a key has 1 to {_LONGEST_KEY} bytes")
            return self._serve(method, key, body, headers)

    def _serve(self, method: str, key: str, body: bytes, headers: Mapping[str, str]) -> Response:
        value, version, expires = self._entries.get(key, (b"0", 0, math.inf))
        if method == "GET":
            if not version:
                return _refusal(404, "not_found", f"no key {key!r}")
            return Response(200, {"x-fission-state-version": str(version)}, value)
        if method == "DELETE":
            self._entries.pop(key, None)
            return Response(204, {}, b"")
        if int(headers.get("If-Match", version)) != version:
            return _refusal(412, "version_conflict", "the key is at another version")
        if method == "POST":
            if type(old := json.loads(value)) not in (int, float):
                return _refusal(409, "not_a_number", "the key's value is not a number")
            body = json.dumps(old + json.loads(body)).encode()
        ttl = headers.get("X-Fission-State-TTL", "keep" if method == "POST" else "0")
        if ttl != "keep":
            expires = time.time() + (_durations.seconds(ttl) or math.inf)
        self._version += 1
        self._entries[key] = body, self._version, expires
        return Response(200, {}, body) if method == "POST" else Response(204, {}, b"")


def _json(status: int, document: dict[str, Any]) -> Response:
    return Response(status, {}, json.dumps(document).encode())


def _refusal(status: int, code: str, message: str) -> Response:
    return _json(status, {"error": message, "code": code})
