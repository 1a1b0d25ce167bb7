"""Reads and writes the API server's objects. They are dicts, and failures are `FissileError`s."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Self

from fissile.kube.errors import Expired, decode
from fissile.kube.kinds import Kind, Object
from fissile.kube.settings import KubeSettings
from fissile.model.errors import NotFound, Unavailable

if TYPE_CHECKING:
    from fissile.kube.connection import Connection

_JSON = "application/json"
_DRY_RUN = {"dryRun": "All"}


@dataclass(frozen=True)
class Selection:
    """The objects of a list or a watch. With no namespace, those of every namespace."""

    kind: Kind
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    # Leaves out all but `metadata`, on the server.
    metadata_only: bool = False

    @property
    def query(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: text for name, text in selectors.items() if text}

    def accept(self, partial_kind: str) -> str:
        return f"{_JSON};as={partial_kind};g=meta.k8s.io;v=v1" if self.metadata_only else _JSON

    def __str__(self) -> str:
        return self.kind.plural + (f" in {self.namespace}" if self.namespace else "")


@dataclass(frozen=True)
class Listing:
    items: list[Object]
    # Where a watch carries on from.
    version: str


class Kube:
    """Made by `Kube.connect`, which sends nothing yet. For cluster-wide kinds, namespace is ""."""

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection

    @classmethod
    @asynccontextmanager
    async def connect(cls, settings: KubeSettings) -> AsyncIterator[Self]:
        # Only a process that uses a cluster pays for the `kubernetes` package, and off its loop.
        await asyncio.to_thread(import_module, "fissile.kube.connection")
        from fissile.kube.connection import Connection

        async with aclosing(await Connection.open(settings)) as connection:
            yield cls(connection)

    @property
    def server(self) -> str:
        return self.connection.server

    @property
    def namespace(self) -> str:
        """The pod's own, or the kubeconfig context's."""
        return self.connection.namespace

    async def get(self, kind: Kind, namespace: str, name: str, subresource: str = "") -> Object:
        return await self.call("GET", kind.path(namespace, name, subresource))

    async def find(self, kind: Kind, namespace: str, name: str) -> Object | None:
        try:
            return await self.get(kind, namespace, name)
        except NotFound:
            return None

    async def pages(
        self, selection: Selection, size: int = 500, *, at: str = ""
    ) -> AsyncIterator[Listing]:
        """One consistent list. Raises `Expired` if its history is compacted between pages."""
        path = selection.kind.path(selection.namespace)
        query = {**selection.query, "limit": str(size)}
        # The objects as they were at that version. Later pages have it in their token.
        past = {"resourceVersion": at, "resourceVersionMatch": "Exact"} if at else {}
        accept = selection.accept("PartialObjectMetadataList")
        types = selection.kind.type_fields
        while True:
            page = await self.call("GET", path, query=query | past, accept=accept)
            past = {}
            # Items of built-in kinds come without their type, unlike in a watch.
            items = [types | item for item in page.get("items") or ()]
            yield Listing(items, page["metadata"].get("resourceVersion", ""))
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def list(self, selection: Selection, page_size: int = 500) -> Listing:
        try:
            pages = [page async for page in self.pages(selection, page_size)]
        except Expired:
            pages = [page async for page in self.pages(selection, 0)]
        return Listing([item for page in pages for item in page.items], pages[-1].version)

    async def create(
        self, kind: Kind, namespace: str, body: Object, *, dry_run: bool = False
    ) -> Object:
        query = _DRY_RUN if dry_run else None
        return await self.call("POST", kind.path(namespace), kind.type_fields | body, query=query)

    async def replace(
        self,
        kind: Kind,
        namespace: str,
        body: Object,
        subresource: str = "",
        *,
        dry_run: bool = False,
    ) -> Object:
        """Raises `Conflict` unless the body's resourceVersion is the latest."""
        path = kind.path(namespace, body["metadata"]["name"], subresource)
        query = _DRY_RUN if dry_run else None
        return await self.call("PUT", path, kind.type_fields | body, query=query)

    async def patch(
        self,
        kind: Kind,
        namespace: str,
        name: str,
        patch: Object | Sequence[Object],
        subresource: str = "",
        *,
        strategic: bool = False,
    ) -> Object:
        """A dict is a merge patch, and a list a JSON patch, whose failed `test` is `Invalid`."""
        merge = "strategic-merge" if strategic else "merge"
        style, body = (merge, patch) if isinstance(patch, dict) else ("json", list(patch))
        path = kind.path(namespace, name, subresource)
        return await self.call("PATCH", path, body, content_type=f"application/{style}-patch+json")

    async def apply(
        self,
        kind: Kind,
        namespace: str,
        body: Object,
        subresource: str = "",
        *,
        manager: str = "fissile",
    ) -> Object:
        """Server-side apply, taking over the fields that it names."""
        return await self.call(
            "PATCH",
            kind.path(namespace, body["metadata"]["name"], subresource),
            kind.type_fields | body,
            query={"fieldManager": manager, "force": "true"},
            content_type="application/apply-patch+yaml",
        )

    async def delete(
        self,
        kind: Kind,
        namespace: str,
        name: str,
        *,
        uid: str | None = None,
        version: str | None = None,
        grace_seconds: int | None = None,
    ) -> bool:
        """Whether it was there. Raises `Conflict` if `uid` or `version` is not the object's."""
        options = {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid, "resourceVersion": version},
        }
        try:
            await self.call("DELETE", kind.path(namespace, name), options)
        except NotFound:
            return False
        return True

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Object:
        """Any request that is answered with an object. `path` is already quoted."""
        headers = {"Accept": accept, "Content-Type": content_type}
        async with self.connection.request(
            method, path, body, query=query, headers=headers
        ) as response:
            answer = decode(await response.read())
        if not isinstance(answer, dict):
            raise Unavailable(f"{self.server} does not answer as a Kubernetes API server does")
        return answer
