"""Lets a request wait until the functions that it changed have loaded, or have failed to."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from fissile.bus.bus import Bus
from fissile.components.controller.planning import updates
from fissile.components.controller.reconciler import Reconciler
from fissile.components.controller.store import Store
from fissile.components.controller.views import PlansView
from fissile.model.errors import NotServing
from fissile.model.plans import Plan, Revision, Update, revision_key
from fissile.model.resources.base import Resource
from fissile.model.resources.function import Function
from fissile.model.resources.package import Package
from fissile.service.tasks import happens

# On top of a function's own time to load: for room, and for the executor's restart.
_SLACK = 30
_MOST_SHOWN = 3
_MOST_NAMED = 20


@dataclass
class Outcome:
    warnings: list[str] = field(default_factory=list)
    # The cause, by the function's name.
    failures: dict[str, str] = field(default_factory=dict)

    def raise_failures(self) -> None:
        if not self.failures:
            return
        names = list(self.failures)
        lines = [f"function {name!r} {self.failures[name]}" for name in names[:_MOST_SHOWN]]
        if more := names[_MOST_SHOWN:]:
            lines.append(f"{len(more)} more did not load either: {', '.join(more[:_MOST_NAMED])}")
        lines.append(
            "The change is stored, and the previous revision keeps serving. Fix it and deploy "
            "again, or give --no-check to switch anyway."
        )
        raise NotServing("\n".join(lines))


class Rollouts:
    def __init__(self, bus: Bus, store: Store, plans: PlansView, reconciler: Reconciler) -> None:
        # When a function last moved to a revision that it had waited for, by the monotonic clock.
        self.last_switch = float("-inf")
        # Each is called with the key of a function that has moved, and must not block.
        self.listeners: list[Callable[[str], None]] = []
        self._bus = bus
        self._catalog = store.catalog
        self._plans = plans
        self._reconciler = reconciler
        self._waiters: set[asyncio.Event] = set()
        plans.listeners.append(self._plan_changed)

    def update_of(self, function: Function) -> Update | None:
        plan = self._plans.cache.items.get(revision_key(function.namespace, function.name))
        return plan.update if isinstance(plan, Revision) else None

    async def current_update(self, function: Function) -> Update | None:
        await self._reconciler.settle([function])
        return self.update_of(function)

    def is_loading(self, package: Package) -> bool:
        """Whether some function has yet to load the package's latest build."""
        found = map(self.update_of, self._catalog.users(package.key, Function))
        return any(it and it.reason == updates.LOADING and it.own_change for it in found)

    async def after_writing(self, subjects: Sequence[Resource], check: bool) -> Outcome:
        """`subjects` are those that the request names, changed or not, and those that it led to."""
        await self._reconciler.settle(subjects)
        named = self._waiting(it for it in subjects if isinstance(it, Function | Package))
        functions = self._waiting(subjects)
        if not functions:
            return Outcome()
        again = partial(_asked_again, not check)
        for function in (named if check else functions).values():
            key = revision_key(function.namespace, function.name)
            await self._bus.plans.change(key, Revision, again)
        outcome = await self.wait(functions.values())
        packages = {it.key for it in subjects if isinstance(it, Package)}
        for function in functions.values():
            update = self.update_of(function)
            if update is None or update.loading:
                continue
            if update.own_change and function.key not in named:
                # An earlier request broke it, and this one has reached the code that serves.
                outcome.failures.pop(function.name, None)
            package = Package.key_for(function.namespace, function.spec.package.package_ref.name)
            as_asked = update.reason == updates.BUILDING and package in packages
            if function.name not in outcome.failures and not as_asked:
                outcome.warnings.append(
                    f"function {function.name!r} keeps its previous revision for now: "
                    f"{update.message}"
                )
        return outcome

    async def wait(self, functions: Iterable[Function]) -> Outcome:
        functions, outcome = list(functions), Outcome()
        await self._reconciler.settle(functions)
        await self._wait_for_loads(functions)
        for function in functions:
            update, name = self.update_of(function), function.name
            if function.key not in self._catalog.items:
                outcome.warnings.append(f"function {name!r} was deleted before it had loaded")
            elif update and update.reason == updates.LOAD_FAILED:
                cause = update.detail.rstrip() or update.message
                outcome.failures[name] = f"cannot load its new revision:\n{cause}"
            elif update and update.loading and self._bus.members.live("executor"):
                outcome.failures[name] = (
                    "has no instance of its new revision yet; see `fissile check`"
                )
            elif update and update.loading:
                outcome.warnings.append(
                    f"no executor is running; function {name!r} changes once one has loaded it"
                )
        return outcome

    async def _wait_for_loads(self, loading: list[Function]) -> None:
        """Loads take turns, so the time limit counts from the last one that ended."""
        changed, since = asyncio.Event(), time.monotonic()
        self._waiters.add(changed)
        try:
            while True:
                changed.clear()
                before = len(loading)
                loading = [it for it in loading if (u := self.update_of(it)) and u.loading]
                if not loading or not self._bus.members.live("executor"):
                    return
                if len(loading) < before:
                    since = time.monotonic()
                longest = max(it.spec.execution.specialization_timeout for it in loading)
                if time.monotonic() > since + longest + _SLACK:
                    return
                await happens(changed, 1)
                # A failure may lead to a further load, and statuses follow from the plans.
                await self._reconciler.settle(loading)
        finally:
            self._waiters.discard(changed)

    def _waiting(self, subjects: Iterable[Resource]) -> dict[str, Function]:
        found = {
            function.key: function
            for it in subjects
            for function in (it, *self._catalog.users(it.key, Function))
            if isinstance(function, Function)
        }
        return {key: function for key, function in found.items() if self.update_of(function)}

    def _plan_changed(self, _: str, old: Plan | None, new: Plan | None) -> None:
        if isinstance(old, Revision) and old.update:
            self.last_switch = time.monotonic()
            for waiter in self._waiters:
                waiter.set()
            if isinstance(new, Revision) and not new.update:
                for listener in self.listeners:
                    listener(Function.key_for(new.namespace, new.name))


def _asked_again(unchecked: bool, plan: Revision | None) -> Revision | None:
    return plan and updates.asked_again(plan, unchecked)
