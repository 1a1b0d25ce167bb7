"""Holds code to the checksum that the user gave."""

from fissile.model.errors import Invalid


def check_checksum(what: str, actual: str, expected: str | None) -> None:
    if expected and actual != expected:
        raise Invalid(f"the checksum of {what} is {actual}, not {expected}; nothing was changed")
