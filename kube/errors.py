"""The API server's failures, as errors that a user may read."""

from typing import Any

import orjson

from fissile.model.errors import (
    Conflict,
    FissileError,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unavailable,
)


class Expired(FissileError):
    """The history that a watch or a list asked for is gone, so the caller must list again."""

    status = 410


class Unauthenticated(Unavailable):
    """Often passes by itself: a token was rotated, or the API server is still starting."""


class Throttled(Unavailable):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


_BY_CODE: dict[int, type[FissileError]] = {
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    413: TooLarge,
}


def decode(data: bytes) -> Any:
    """JSON, or the start of whatever text a proxy sent instead."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return data[:1000].decode(errors="replace")


def error_from(code: int, body: bytes, retry_after: str = "") -> FissileError:
    """`body` is a Status object, or text."""
    answer = decode(body)
    status = answer if isinstance(answer, dict) else {}
    cause = status.get("message") or (answer if isinstance(answer, str) else "").strip()[:200]
    message = f"Kubernetes: {cause or f'status {code}'}"
    details = status.get("details") or {}
    # The API server is behind the version asked for, as after etcd was restored from a backup.
    if "Too large resource version" in message and code == 504:
        return Expired(message)
    if code == 429:
        seconds = int(retry_after) if retry_after.isdecimal() else details.get("retryAfterSeconds")
        return Throttled(message, min(seconds or 1, 60))
    if code == 401:
        message += "; check the credentials"
    return _BY_CODE.get(code, Invalid if 400 <= code < 500 else Unavailable)(message)
