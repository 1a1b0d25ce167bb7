"""Events and calls that wait for their delay."""

from collections.abc import Iterator

from fissile.client.documents import Json
from fissile.client.transport import Transport
from fissile.model.names import check_topic

_PAGE = 1000


class Delayed:
    """One topic's events, all events, or the calls that a selection names."""

    def __init__(self, transport: Transport, path: str, selection: Json | None = None) -> None:
        self._transport = transport
        self._path = path
        self._selection = selection or {}

    @classmethod
    def events(cls, transport: Transport, topic: str | None = None) -> "Delayed":
        path = f"/v2/topics/{check_topic(topic)}/delayed" if topic else "/v2/delayed/events"
        return cls(transport, path)

    @classmethod
    def calls(
        cls, transport: Transport, namespace: str | None = None, function: str | None = None
    ) -> "Delayed":
        return cls(transport, "/v2/delayed/calls", {"namespace": namespace, "function": function})

    def first(self, limit: int) -> tuple[list[Json], int]:
        """The earliest accepted, and how many there are in all. A limit of 0 is none."""
        items: list[Json] = []
        for page in self._pages("GET", {"limit": min(limit or _PAGE, _PAGE)}):
            items += page["items"]
            if 0 < limit <= len(items):
                return items[:limit], page["total"]
        return items, len(items)

    def cancel(self, item_id: str) -> None:
        self._transport.call("DELETE", self._path, self._selection | {"id": item_id})

    def cancel_all(self) -> int:
        return sum(page["cancelled"] for page in self._pages("DELETE", {"all": True}))

    def _pages(self, method: str, query: Json) -> Iterator[Json]:
        after = 0
        while True:
            page = self._transport.call(
                method, self._path, self._selection | query | {"after": after}
            )
            yield page
            if not (after := page["next"]):
                return
