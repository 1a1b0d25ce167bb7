"""The stage that this copy of an app runs in, which keeps its topics and routes apart."""

import os

VARIABLE = "FISSILE_STAGE"


def current() -> str:
    return os.environ.get(VARIABLE, "")


def topic(name: str) -> str:
    return f"{stage}.{name}" if (stage := current()) else name


def path(route: str) -> str:
    return f"/{stage}{route}" if (stage := current()) else route
