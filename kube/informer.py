"""Keeps a copy of some objects in memory, and tells of each change."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing

from fissile.kube.client import Kube, Selection
from fissile.kube.errors import Expired
from fissile.kube.kinds import Object
from fissile.kube.watch import watch
from fissile.model.errors import FissileError, NotFound
from fissile.service.backoff import Backoff

log = logging.getLogger(__name__)

Key = tuple[str, str]
# Takes the old object and the new one. None stands for absent.
Listener = Callable[[Object | None, Object | None], None]


def key_of(found: Object) -> Key:
    return found["metadata"].get("namespace", ""), found["metadata"]["name"]


def version_of(found: Object) -> str:
    return str(found["metadata"]["resourceVersion"])


def without_managed_fields(found: Object) -> Object:
    found["metadata"].pop("managedFields", None)
    return found


class Informer:
    """`run` waits out every failure, a missing kind or right too, and leaves it in `problem`."""

    def __init__(
        self,
        kube: Kube,
        selection: Selection,
        trim: Callable[[Object], Object] = without_managed_fields,
        *,
        optional: bool = False,
    ) -> None:
        """`optional` is for a kind that many clusters lack, which deserves no warning."""
        self.selection = selection
        # By namespace and name.
        self.items: dict[Key, Object] = {}
        self.listeners: list[Listener] = []
        # Set after the first list; and after the first attempt at one, even if it failed.
        self.loaded = asyncio.Event()
        self.tried = asyncio.Event()
        self.problem: FissileError | None = None
        self._kube = kube
        self._trim = trim
        self._optional = optional

    def get(self, namespace: str, name: str) -> Object | None:
        return self.items.get((namespace, name))

    async def run(self) -> None:
        backoff = Backoff(jitter=0.25)
        while True:
            try:
                version = await self._list()
                changes = watch(self._kube, self.selection, version, self._report)
                async with aclosing(changes):
                    async for change in changes:
                        backoff.reset()
                        if change.type != "BOOKMARK":
                            kept = None if change.type == "DELETED" else self._trim(change.object)
                            self._set(key_of(change.object), kept)
            except Expired:
                await backoff.sleep()
            except FissileError as error:
                self._report(error)
                self.tried.set()
                await backoff.sleep(error)

    async def _list(self) -> str:
        listed: dict[Key, Object] = {}
        version = ""
        async for page in self._kube.pages(self.selection):
            listed.update((key_of(item), self._trim(item)) for item in page.items)
            version = page.version
        for key in self.items.keys() - listed.keys():
            self._set(key, None)
        for key, found in listed.items():
            known = self.items.get(key)
            if known and known["metadata"].get("uid") != found["metadata"].get("uid"):
                self._set(key, None)
            if not known or version_of(known) != version_of(found):
                self._set(key, found)
        self.loaded.set()
        self.tried.set()
        return version

    def _set(self, key: Key, new: Object | None) -> None:
        old = self.items.pop(key, None)
        if new:
            self.items[key] = new
        for listener in self.listeners if old or new else ():
            try:
                listener(old, new)
            except Exception:
                log.exception(
                    "could not act on a change to %s %s/%s", self.selection.kind.name, *key
                )

    def _report(self, problem: FissileError | None) -> None:
        expected = self._optional and isinstance(problem, NotFound)
        if problem and not expected and str(problem) != str(self.problem):
            log.warning("cannot watch %s, and will keep trying: %s", self.selection, problem)
        self.problem = problem
