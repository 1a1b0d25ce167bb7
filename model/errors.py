"""Errors that a user may read. Each names its cause and carries its HTTP status."""

from typing import ClassVar


class FissileError(Exception):
    status: ClassVar[int] = 500


class Invalid(FissileError, ValueError):
    status = 400


class Forbidden(FissileError):
    status = 403


class NotFound(FissileError):
    status = 404


class NoResponders(NotFound):
    """No stream has the subject, or the server that has it is away."""


class Conflict(FissileError):
    status = 409


class TooLarge(FissileError):
    status = 413


class NotServing(FissileError):
    """A change is stored, but a function could not load it and serves its previous revision."""

    status = 422


class Unavailable(FissileError):
    """The bus did not answer. What was asked may or may not have happened."""

    status = 503
    # The seconds that the other side asked us to wait.
    retry_after: float = 0


class Full(FissileError):
    """There is no room. Nothing was stored, and the same request works when room returns."""

    status = 507


class NewerFormat(FissileError):
    """The stored data was written by a later release."""
