"""What the router's headers say about the client's own request."""

import re

from ..connection import Call

_PARAMETER = re.compile(r"\{([-\w]+)")


def client_path(call: Call) -> bytes:
    """Still encoded."""
    return (call.header(b"x-fission-full-url") or call.url).partition(b"?")[0]


def prefix_of(call: Call) -> bytes:
    """What the router took off the front of the path, still encoded."""
    return client_path(call).removesuffix(call.url.partition(b"?")[0]).rstrip(b"/")


def client_address(call: Call) -> str:
    """The last one is the router's peer. Any before it are that peer's own claims."""
    forwarded = call.header(b"x-forwarded-for")
    return forwarded.rpartition(b",")[2].strip().decode("latin-1") or "127.0.0.1"


def route_template(call: Call) -> str:
    """Such as `/users/{id}`, or `/shop/*` for a prefix. Empty for a plain path."""
    return call.header(b"x-fissile-route").decode(errors="replace")


def route_parameters(call: Call) -> dict[str, str]:
    """By their names in the template, whose case the headers do not keep."""
    names = _PARAMETER.findall(route_template(call))
    values = {name: call.header(f"x-fission-params-{name.lower()}".encode()) for name in names}
    return {name: value.decode(errors="replace") for name, value in values.items() if value}
