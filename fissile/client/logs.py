"""What functions print."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fissile.client.client import Client
from fissile.client.documents import Json
from fissile.model.names import check_name


@contextmanager
def read_logs(
    client: Client,
    function: str | None = None,
    *,
    last: int | None = None,
    follow: bool = False,
    **filters: str | Sequence[str] | None,
) -> Iterator[Iterator[Json]]:
    """The lines of one function, or of all in the client's namespace, oldest first.

    On entry the starting point is fixed, so a follower sees what is printed from then on. The
    filters are `since`, `request_id`, `trace_id`, `instance`, `version`, `level`, `grep`, `dbtype`.
    """
    path = f"/v2/functions/{check_name(function)}/logs" if function else "/v2/logs"
    query = {"namespace": client.namespace, "last": last, "follow": follow, **filters}
    with client.transport.open("GET", path, query) as answer:
        yield answer.objects()
