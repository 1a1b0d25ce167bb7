"""Runs of workflows."""

import time
from collections.abc import Iterator

from fissile.client.client import Client
from fissile.client.documents import Json
from fissile.client.transport import ANSWER_TIMEOUT
from fissile.model.errors import Unavailable
from fissile.model.names import check_name

_LONGEST_POLL = 30.0
# A wait outlasts a restart of the server, if that takes no longer.
_LONGEST_OUTAGE = 60.0
_PAGE = 100


class Runs:
    """In the client's namespace. `data` is JSON text."""

    def __init__(self, client: Client) -> None:
        self._transport = client.transport
        self._here: Json = {"namespace": client.namespace}

    def start(self, workflow: str, data: bytes, run_id: str | None = None) -> Json:
        """Its `name`, and whether it was `created` or had that id already."""
        return self._post(f"/v2/workflows/{check_name(workflow)}/runs", {"id": run_id}, data)

    def all(self, *, all_namespaces: bool = False, **selection: object) -> Iterator[Json]:
        """Latest change first. By `workflow` and `phase`; `detail` reads each one's journal."""
        here = {"namespace": None} if all_namespaces else {}
        return self._pages("/v2/runs", {"limit": _PAGE} | selection | here)

    def get(self, name: str) -> Json:
        return dict(self._transport.call("GET", _path(name), self._here))

    def result(self, name: str, wait: float = 0) -> Json:
        """Waits up to `wait` seconds, which may be infinite. It may still be running then."""
        # An address at which nobody answers is an error at once, and no outage.
        found: Json = self._transport.call("GET", _path(name, "result"), self._here)
        answered = time.monotonic()
        deadline = answered + wait
        while found["phase"] == "Running" and answered < deadline:
            left = max(0, min(deadline - time.monotonic(), _LONGEST_POLL))
            query = self._here | {"wait": f"{left:f}s"}
            try:
                found = self._transport.call(
                    "GET", _path(name, "result"), query, timeout=left + ANSWER_TIMEOUT
                )
            except Unavailable:
                if time.monotonic() >= min(deadline, answered + _LONGEST_POLL + _LONGEST_OUTAGE):
                    raise
                time.sleep(0.5)
                continue
            answered = time.monotonic()
        return found

    def history(self, name: str, *, io: bool = False) -> Iterator[Json]:
        return self._pages(_path(name, "history"), {"io": io, "limit": 10_000})

    def steps(self, name: str, *, io: bool = False) -> Iterator[Json]:
        return self._pages(_path(name, "steps"), {"io": io, "limit": 10_000})

    def graph(self, name: str) -> Json:
        return dict(self._transport.call("GET", _path(name, "graph"), self._here))

    def signal(self, name: str, signal: str, data: bytes, signal_id: str | None = None) -> None:
        self._post(_path(name, "signal"), {"signal": signal, "id": signal_id}, data)

    def cancel(self, name: str, *, force: bool = False) -> None:
        self._post(_path(name, "cancel"), {"force": force})

    def redrive(self, name: str, *, latest: bool = False) -> None:
        self._post(_path(name, "redrive"), {"latest": latest})

    def delete(self, name: str) -> None:
        self._transport.call("DELETE", _path(name), self._here)

    def stuck(self) -> Json:
        """In every namespace."""
        return dict(self._transport.call("GET", "/v2/stuckruns"))

    def _post(self, path: str, query: Json, data: bytes | None = None) -> Json:
        headers = [("Content-Type", "application/json")] if data else []
        with self._transport.open("POST", path, self._here | query, data, headers) as answer:
            return dict(answer.json() or {})

    def _pages(self, path: str, query: Json) -> Iterator[Json]:
        query = self._here | query
        while True:
            page = self._transport.call("GET", path, query)
            yield from page["items"]
            if not page["cursor"]:
                return
            query["cursor"] = page["cursor"]


def _path(name: str, part: str = "") -> str:
    return f"/v2/runs/{check_name(name, 'name of a run')}" + (part and f"/{part}")
