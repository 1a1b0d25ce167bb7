"""Everything that the API offers, as methods."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode

from fissile.client.archives import Archives
from fissile.client.discovery import find_api, find_router
from fissile.client.documents import Json
from fissile.client.topics import Topics
from fissile.client.transport import (
    ANSWER_TIMEOUT,
    WRITE_TIMEOUT,
    Address,
    Answer,
    Body,
    Headers,
    Transport,
    exchange,
    segment,
)
from fissile.model.kinds import COLLECTIONS
from fissile.model.names import check_name

Listener = Callable[[str], None]


class Client:
    """Works in one namespace. A `kind` is named as in a manifest, such as "Function"."""

    def __init__(
        self,
        api: str | Address,
        token: str,
        *,
        namespace: str = "default",
        on_warning: Listener | None = None,
        on_request: Listener | None = None,
        router: Address | None = None,
    ) -> None:
        address = Address.parse(api) if isinstance(api, str) else api
        self.transport = Transport(address, token, on_warning, on_request)
        self.namespace = namespace
        # Whether its writes switch functions to new revisions without loading those first.
        self.no_check = False
        # In place of the address that the API names, which may be one inside a cluster.
        self._router = router
        self.topics = Topics(self.transport)
        self.archives = Archives(self.transport)

    @classmethod
    def discover(
        cls,
        server: str | None = None,
        *,
        namespace: str = "default",
        on_warning: Listener | None = None,
        on_request: Listener | None = None,
    ) -> Self:
        """For `server`, or else FISSION_URL, or else the server that runs in FISSILE_HOME."""
        api, token = find_api(server)
        return cls(api, token, namespace=namespace, on_warning=on_warning, on_request=on_request)

    def within(self, namespace: str) -> "Client":
        return self._like(namespace, self.transport.on_warning)

    def warning_to(self, listener: Listener | None) -> "Client":
        return self._like(self.namespace, listener)

    def all(self, kind: str, *, all_namespaces: bool = False) -> list[Json]:
        query = {} if all_namespaces else self._here
        return list(self.transport.call("GET", COLLECTIONS[kind], query))

    def get(self, kind: str, name: str) -> Json:
        return dict(self.transport.call("GET", _item(kind, name), self._here))

    def create(self, resource: Json) -> None:
        self._write("POST", COLLECTIONS[resource["kind"]], resource)

    def patch(self, kind: str, name: str, patch: Json, *, force: bool = False) -> None:
        self._write("PATCH", _item(kind, name), patch, force=force)

    def delete(self, kind: str, name: str, *, force: bool = False) -> None:
        self.transport.call("DELETE", _item(kind, name), self._here | {"force": force})

    def apply(
        self, items: Sequence[Json], delete: Sequence[Json] = (), *, dry_run: bool = False
    ) -> Json:
        """Makes all of these changes, or none. `Changes` builds them, and uploads their code."""
        changes = {"items": items, "delete": delete}
        return dict(self._write("POST", "/v2/apply", changes, dry_run))

    def wait_for_rollout(self, package: str) -> None:
        """Until its functions serve its latest code. Raises NotServing if one cannot."""
        path = f"{_item('Package', package)}/rollout"
        self.transport.call("GET", path, self._here, timeout=WRITE_TIMEOUT)

    def _write(
        self, method: str, path: str, body: Json, dry_run: bool = False, force: bool = False
    ) -> Any:
        query = self._here | {"dryRun": dry_run, "noCheck": self.no_check}
        query |= {"force": True} if force else {}
        return self.transport.call(method, path, query, body, timeout=WRITE_TIMEOUT)

    def pods(self, kind: Literal["Function", "Environment"], name: str) -> list[Json]:
        return list(self.transport.call("GET", f"{_item(kind, name)}/pods", self._here))

    @contextmanager
    def invoke(
        self,
        function: str,
        *,
        pin: str = "",
        method: str = "GET",
        subpath: str = "",
        query: Sequence[tuple[str, str]] = (),
        headers: Headers = (),
        body: Body = None,
        timeout: float | None = ANSWER_TIMEOUT,
    ) -> Iterator[Answer]:
        """Calls a function through the router, with no route. Any status is an answer.

        `pin` is the name of one of its aliases or versions.
        """
        router = self.transport.call("GET", "/v2/router", self._here)
        target = f"/fission-function/{self.namespace}/{check_name(function)}"
        if pin:
            target += f":{check_name(pin)}"
        if subpath:
            target += "/" + quote(os.fsencode(subpath.removeprefix("/")), safe="/%?&=:@!$'()*+,;")
        if query:
            encoded = urlencode(query, errors="surrogateescape", quote_via=quote)
            target += ("&" if "?" in target else "?") + encoded
        headers = [*headers, ("X-Fissile-Ticket", router["ticket"])]
        token = "".join(os.environ.get("FISSION_AUTH_TOKEN", "").split())
        if token and not any(name.lower() == "authorization" for name, _ in headers):
            headers.append(("Authorization", f"Bearer {token}"))
        address = self._router or find_router(router["url"])
        with exchange(address, method, target, headers, body, timeout) as answer:
            yield answer

    def router_address(self) -> Address:
        return self._router or find_router(
            self.transport.call("GET", "/v2/router", self._here)["url"]
        )

    def result(self, invocation: str, wait: float = 0) -> Json:
        """An async call's state. While it is pending, waits up to `wait` seconds."""
        query = {"wait": f"{wait:f}s"} if wait > 0 else {}
        path = f"/v2/results/{segment(invocation)}"
        return dict(self.transport.call("GET", path, query, timeout=wait + ANSWER_TIMEOUT))

    def code(self, package: str, part: Literal["source", "deployment"]) -> Iterator[bytes]:
        path = f"{_item('Package', package)}/{part}"
        with self.transport.open("GET", path, self._here) as answer:
            yield from answer.chunks()

    def build_log(self, package: str, *, follow: bool = False) -> Iterator[bytes]:
        path, query = f"{_item('Package', package)}/log", self._here | {"follow": follow}
        timeout = None if follow else ANSWER_TIMEOUT
        with self.transport.open("GET", path, query, timeout=timeout) as answer:
            yield from answer.chunks()

    def rebuild(self, package: str, *, force: bool = False) -> None:
        path = f"{_item('Package', package)}/rebuild"
        self.transport.call("POST", path, self._here | {"force": force})

    def activity(
        self, kind: Literal["topic", "timer", "watch", "broker", "async"] | None = None
    ) -> list[Json]:
        """Each trigger's backlog and failures, in every namespace."""
        return list(self.transport.call("GET", "/v2/activity", {"kind": kind}))

    def replay(self, trigger: str, start: str | int) -> dict[str, int]:
        """From a sequence, or from a time. Returns the first sequence of each topic."""
        request = {"from_sequence" if isinstance(start, int) else "since": start}
        path = f"{_item('MessageQueueTrigger', trigger)}/replay"
        return dict(self.transport.call("POST", path, self._here, request)["start_sequences"])

    def run_timer(self, name: str) -> None:
        self.transport.call("POST", f"{_item('TimeTrigger', name)}/run", self._here)

    def schedule(
        self, *, cron: str | None = None, timezone: str = "", timer: str = "", count: int = 1
    ) -> Json:
        """The next times of a cron line, or of a timer that exists."""
        query = {"cron": cron, "timezone": timezone, "name": timer, "count": count}
        return dict(
            self.transport.call("GET", "/v2/schedule", query | (self._here if timer else {}))
        )

    def dead_letters(self, selection: Json, limit: int = 100) -> list[Json]:
        """A selection has any of `id`, `function`, `trigger`, `kind` and `namespace`."""
        return list(self.transport.call("GET", "/v2/deadletters", selection | {"limit": limit}))

    def dead_letter(self, invocation: str) -> Json:
        return dict(self.transport.call("GET", f"/v2/deadletters/{segment(invocation)}"))

    def settle_dead_letters(self, action: Literal["redrive", "purge"], selection: Json) -> int:
        """`{"all": True}` selects every one. Returns how many there were."""
        path = f"/v2/deadletters/{action}"
        return int(self.transport.call("POST", path, selection, timeout=None)["count"])

    def status(self) -> Json:
        return dict(self.transport.call("GET", "/v2/status", timeout=15))

    @property
    def _here(self) -> Json:
        return {"namespace": self.namespace}

    def _like(self, namespace: str, on_warning: Listener | None) -> "Client":
        client = Client(
            self.transport.address,
            self.transport.token,
            namespace=namespace,
            on_warning=on_warning,
            on_request=self.transport.on_request,
            router=self._router,
        )
        client.no_check = self.no_check
        return client


def _item(kind: str, name: str) -> str:
    return f"{COLLECTIONS[kind]}/{check_name(name)}"
