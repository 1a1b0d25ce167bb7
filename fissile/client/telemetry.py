"""What functions and triggers are doing, and what they did."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fissile.client.documents import Json
from fissile.client.transport import Transport
from fissile.model.names import check_name


class Telemetry:
    """No `namespace` means all of them."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def stats(self, namespace: str | None = None, window: float | None = None) -> Json:
        query = {"namespace": namespace, "window": window}
        return dict(self._transport.call("GET", "/v2/stats", query))

    def series(self, namespace: str, function: str) -> Json:
        path = f"/v2/functions/{check_name(function)}/series"
        return dict(self._transport.call("GET", path, {"namespace": namespace}))

    def invocations(self, **selection: object) -> list[Json]:
        """Newest first. By `namespace`, `function`, `trigger`, `failed`, `since` and `limit`."""
        return list(self._transport.call("GET", "/v2/invocations", selection))

    @contextmanager
    def follow_invocations(self, **selection: object) -> Iterator[Iterator[Json]]:
        """Those that end after entry. By `namespace`, `function`, `trigger` and `failed`."""
        with self._transport.open("GET", "/v2/invocations/live", selection) as answer:
            yield answer.objects()

    def trace(self, wanted: str, namespace: str | None = None) -> Json:
        query = {"id": wanted, "namespace": namespace}
        return dict(self._transport.call("GET", "/v2/trace", query))

    @contextmanager
    def events(
        self, namespace: str | None = None, types: Sequence[str] = (), routine: bool = False
    ) -> Iterator[Iterator[Json]]:
        """Those that are sent after entry."""
        query = {"namespace": namespace, "type": list(types), "all": routine}
        with self._transport.open("GET", "/v2/events", query) as answer:
            yield answer.objects()
