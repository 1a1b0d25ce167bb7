"""Every kind of event, and the AsyncAPI document that describes them."""

import importlib
import inspect
import pkgutil
from functools import cache
from typing import Any

from faststream.nats import NatsBroker
from faststream.specification import AsyncAPI

from fissile import __version__
from fissile.bus import events
from fissile.bus.events.base import PREFIX, Event, Question


@cache
def event_kinds() -> dict[str, type[Event]]:
    """By subject, in order."""
    found = pkgutil.iter_modules(events.__path__, f"{events.__name__}.")
    members = (it for each in found for it in vars(importlib.import_module(each.name)).values())
    classes = (it for it in members if isinstance(it, type) and issubclass(it, Event))
    return dict(sorted({kind.subject: kind for kind in classes if "subject" in vars(kind)}.items()))


def delivery_of(kind: type[Event]) -> str:
    ways = [f"one {role}" for role in kind.to] + [f"each {role}" for role in kind.to_each]
    if issubclass(kind, Question):
        ways.append("each member that is asked")
    if ways:
        return f"Stored for {' and '.join(ways)}"
    return "Periodic, not stored" if kind.periodic else "Feed only"


@cache
def asyncapi() -> dict[str, Any]:
    broker = NatsBroker(logger=None)
    for kind in event_kinds().values():
        kind.model_rebuild()
        broker.publisher(
            f"{PREFIX}.{kind.subject}.{{namespace}}",
            title=kind.__name__,
            description=f"{inspect.getdoc(kind)}\n\n{delivery_of(kind)}.",
            schema=kind,
        )
    description = "The events that Fissile's components exchange, as its public feed shows them."
    document = AsyncAPI(broker, title="Fissile", version=__version__, description=description)
    return dict(document.to_specification().to_jsonable())
