"""Fissile from a Python program: publish, invoke, read a result, apply resources."""

from fissile.api.answers import Change, Event, Receipt, Response, Result
from fissile.api.client import Fissile
from fissile.api.runs import Run, RunFailed
from fissile.model.errors import (
    Conflict,
    FissileError,
    Forbidden,
    Full,
    Invalid,
    NotFound,
    NotServing,
    TooLarge,
    Unavailable,
)

__all__ = [
    "Change",
    "Conflict",
    "Event",
    "Fissile",
    "FissileError",
    "Forbidden",
    "Full",
    "Invalid",
    "NotFound",
    "NotServing",
    "Receipt",
    "Response",
    "Result",
    "Run",
    "RunFailed",
    "TooLarge",
    "Unavailable",
]
