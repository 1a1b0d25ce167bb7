"""Events that were given up on."""

from contextlib import aclosing
from typing import Annotated, Any

from pydantic import Field

from fissile.bus import layout
from fissile.components.controller.api.endpoint import (
    Call,
    Content,
    Endpoint,
    Query,
    Shape,
    Switch,
    content,
    scoped,
)
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import LaneKind
from fissile.storage.lanes.dead_letters import DeadLetter, Selection


class Selecting(Query):
    id: str | None = None
    function: str | None = None
    trigger: str | None = None
    kind: LaneKind | None = None

    def selection(self) -> Selection:
        given = self.model_dump(include=set(Selection.model_fields))
        return Selection(**given | {"namespace": self.namespace or None})


class Listing(Selecting):
    limit: Annotated[int, Field(ge=0)] = 100


class Acting(Selecting):
    all: Switch = False

    def selection(self) -> Selection:
        selection = super().selection()
        if not self.all and selection == Selection():
            raise Invalid("say which dead letters: give an id, a function or a trigger, or all")
        return selection


class Purging(Acting):
    # The `through` of a count, so that a letter which came since then stays.
    through: Annotated[int, Field(ge=0, lt=2**63)] | None = None


class WholeDeadLetter(DeadLetter, Content):
    pass


class Count(Shape):
    count: int


class TriggerCount(Count):
    kind: str
    namespace: str
    trigger: str


class Counts(Shape):
    # The sequence of the newest letter there was.
    through: int
    triggers: list[TriggerCount]


async def counts(call: Call, query: Selecting) -> Counts:
    through = await call.services.bus.jetstream.last_sequence(layout.DEAD)
    found = await call.services.dead_letters.count_by_trigger(query.selection())
    rows = [
        TriggerCount(kind=kind, namespace=namespace, trigger=trigger, count=count)
        for (kind, namespace, trigger), count in found.most_common()
    ]
    return Counts(through=through, triggers=rows)


async def index(call: Call, query: Listing) -> object:
    letters = []
    async with aclosing(call.services.dead_letters.find(query.selection())) as found:
        async for entry in found:
            letters.append(_shown(entry.record))
            if len(letters) == query.limit:
                break
    return letters


async def read(call: Call, query: Selecting) -> object:
    letter_id = call.request.match_info["id"]
    selection = query.selection().model_copy(update={"id": letter_id})
    async with aclosing(call.services.dead_letters.find(selection)) as found:
        async for entry in found:
            return _shown(entry.record) | content(await entry.payload())
    raise _missing(letter_id)


async def redrive(call: Call, query: Acting) -> Count:
    count = await call.services.dead_letters.redrive(query.selection())
    call.warnings += await call.services.barrier.after_writing([])
    return _counted(count, query)


async def purge(call: Call, query: Purging) -> Count:
    return _counted(await call.services.dead_letters.purge(query.selection(), query.through), query)


def _counted(count: int, query: Acting) -> Count:
    if query.id and not count:
        raise _missing(query.id)
    return Count(count=count)


def _missing(letter_id: str) -> NotFound:
    return NotFound(f"no dead letter {letter_id!r}; see `fissile fn dlq list`")


def _shown(letter: DeadLetter) -> dict[str, Any]:
    return letter.model_dump(mode="json") | {"answer": letter.answer.decode(errors="replace")}


_ALL = "/v2/deadletters"

ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", _ALL, "List dead letters", index, Listing, answer=list[DeadLetter]),
    Endpoint("POST", f"{_ALL}/redrive", "Deliver them again", redrive, Acting, answer=Count),
    Endpoint("POST", f"{_ALL}/purge", "Drop them", purge, Purging, answer=Count),
    Endpoint("GET", f"{_ALL}/counts", "Count them by trigger", counts, Selecting, answer=Counts),
    Endpoint("GET", f"{_ALL}/{{id}}", "Read one", read, Selecting, answer=WholeDeadLetter),
)
