"""Read your writes: waits until triggers and routers act on what was written."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import starmap

from fissile.bus.bus import Answers, Bus
from fissile.bus.events.base import Done, Question
from fissile.bus.events.resources import PlansChanged, ResourceChanged, TopicsChanged
from fissile.components.controller.reconciler import Reconciler
from fissile.model.errors import Full, Unavailable
from fissile.model.resources.base import Resource

# It makes the further writes that follow from some, and returns warnings.
Follower = Callable[[Sequence[Resource]], Awaitable[list[str]]]


class Barrier:
    def __init__(
        self, bus: Bus, reconciler: Reconciler, followers: Sequence[Follower] = ()
    ) -> None:
        self._bus = bus
        self._reconciler = reconciler
        self._followers = followers

    def include(self, unchanged: Iterable[Resource]) -> None:
        """A request may repeat one that a controller stored just before it died."""
        self._reconciler.check_first(unchanged)

    async def after_writing(
        self,
        written: Sequence[Resource],
        topics: Iterable[str] = (),
        replaced: Sequence[Resource] = (),
    ) -> list[str]:
        """Returns the warnings for the caller.

        `topics` were written or deleted. `replaced` are earlier versions of what was written,
        whose owners may have to let go.
        """
        try:
            warnings = [text for follow in self._followers for text in await follow(written)]
            return warnings + await self._wait(written, topics, replaced)
        except (Full, Unavailable) as error:
            return [f"the change is stored, and takes effect when this has passed: {error}"]

    async def _wait(
        self, written: Sequence[Resource], topics: Iterable[str], replaced: Sequence[Resource]
    ) -> list[str]:
        await self._reconciler.settle([*written, *replaced])
        former_owners = {resource.key: resource.owners for resource in replaced}
        questions: defaultdict[str, list[Question[Done]]] = defaultdict(list)
        questions["topic"] += [TopicsChanged(topic=topic) for topic in topics]
        for resource in written:
            event = ResourceChanged(
                namespace=resource.namespace, plural=resource.plural, name=resource.name
            )
            roles = {*resource.owners, *former_owners.get(resource.key, ())}
            for role in sorted(roles):
                questions[role].append(event)
            if not roles:
                self._bus.emit(event)
        warnings: list[str] = []
        if any(questions.values()):
            for found in await asyncio.gather(*starmap(self._ask_in_turn, questions.items())):
                warnings += found
            # The triggers' statuses follow from their new lanes.
            await self._reconciler.settle(written)
        version = await self._bus.plans.last_version()
        return warnings + _warnings(await self._bus.ask(PlansChanged(version=version), "router"))

    async def _ask_in_turn(self, role: str, questions: list[Question[Done]]) -> list[str]:
        warnings: list[str] = []
        silent = False
        for question in questions:
            if silent:
                self._bus.emit(question)
                continue
            answers = await self._bus.ask(question, role)
            warnings += _warnings(answers)
            silent = bool(answers.silent)
            if not answers.given and not silent and isinstance(question, ResourceChanged):
                warnings.append(f"the {role} trigger is not running; this holds once it is")
        return warnings


def _warnings(answers: Answers[Done]) -> list[str]:
    problems = [done.problem for done in answers.given if done.problem]
    if answers.silent:
        problems.append(
            f"the change is stored, but {', '.join(answers.silent)} did not confirm it in time; "
            "see `fissile status`"
        )
    return problems
