"""Keeps a change from dropping pending events unless the user has said so."""

from collections.abc import Sequence
from math import inf

from fissile.bus.bus import Bus
from fissile.components.controller.admission.changes import Change, EventsPending, blaming
from fissile.model.kinds import KIND_TABLE
from fissile.model.plans import Lane
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.trigger import EventTrigger
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.schedule import Schedule
from fissile.storage.topic_readers import reads
from fissile.storage.topics import DELAYED_EVENT


class BacklogGuard:
    def __init__(self, bus: Bus) -> None:
        self._lanes = Lanes(bus)
        self._schedule = Schedule(bus)

    async def check(self, steps: Sequence[Change], only_deletes: bool) -> list[str]:
        """Returns warnings. A request that does nothing but delete is the user's word already."""
        warnings = []
        for change in steps:
            old, new = change.old, change.new
            # What was taken from an outside broker becomes dead letters instead.
            if not isinstance(old, EventTrigger) or old.lane_kind == "broker":
                continue
            subject = f"{old.noun} {old.name!r}"
            if new is None:
                count = await self._pending(await self._lanes_of(old))
                command = KIND_TABLE[type(old).__name__].command
                which = f"{old.name} -n {old.namespace}"
                fix = f"run `fissile {command} delete {which}` first"
                # A tick is worth nothing without its timer.
                allowed = only_deletes or old.lane_kind == "timer"
            elif isinstance(old, MessageQueueTrigger) and isinstance(new, MessageQueueTrigger):
                lanes = await self._lanes_of(old)
                count = await self._pending([it for it in lanes if not reads(new, it.topic)])
                fix, allowed = "make this change with `fissile mqt update --force`", False
                warnings += await self._check_topic(old, new, lanes)
                if not count:
                    warnings += await self._check_criteria(old, new, lanes)
            else:
                continue
            if count:
                with blaming(change.item):
                    warnings.append(_drop(subject, count, allowed or change.force, fix))
            if isinstance(old, MessageQueueTrigger):
                with blaming(change.item):
                    warnings += await self._check_delayed(old, steps, allowed or change.force, fix)
        return warnings

    async def check_topic_deletion(self, topic: str, force: bool) -> list[str]:
        lanes = [it for it in await self._lanes.of_trigger("topic", "*", "*") if it.topic == topic]
        count = await self._pending(lanes) + await self._schedule.count(DELAYED_EVENT, topic)
        return [_drop(f"topic {topic!r}", count, force, "add --force")] if count else []

    async def _check_topic(
        self, old: MessageQueueTrigger, new: MessageQueueTrigger, lanes: list[Lane]
    ) -> list[str]:
        """A mistyped topic drops nothing now, but what is published meanwhile is passed over."""
        if len(lanes) != 1 or reads(new, lanes[0].topic):
            return []
        first = (await self._lanes.progress(lanes[0])).first_unsettled
        which = f"{old.name} -n {old.namespace}"
        return [
            f"{old.noun} {old.name!r} starts after what {new.spec.topic!r} holds; "
            f"`fissile mqt replay {which} --since TIME` brings that. If you move it back to "
            f"{lanes[0].topic!r}, `fissile mqt replay {which} --from-sequence {first}` brings what "
            "it missed"
        ]

    async def _check_criteria(
        self, old: MessageQueueTrigger, new: MessageQueueTrigger, lanes: list[Lane]
    ) -> list[str]:
        effects = []
        if new.spec.filter not in ("", old.spec.filter):
            effects.append(
                "skips those that do not pass the new filter; `fissile mqt replay` brings them back"
            )
        if (new.spec.max_age_seconds or inf) < (old.spec.max_age_seconds or inf):
            effects.append(f"makes dead letters of those that are older than {new.spec.max_age}")
        waiting = await self._pending(lanes) if effects else 0
        subject = f"{old.noun} {old.name!r} has {_events(waiting)}"
        return [f"{subject}, and {effect}" for effect in effects if waiting]

    async def _check_delayed(
        self, old: MessageQueueTrigger, steps: Sequence[Change], allowed: bool, fix: str
    ) -> list[str]:
        """Delayed events belong to their topic, so any trigger that reads it will do."""
        changed = {step.subject.key: step.new for step in steps}
        triggers = [it for it in changed.values() if isinstance(it, MessageQueueTrigger)]
        warnings = []
        for topic in {lane.topic for lane in await self._lanes_of(old)}:
            if any(reads(it, topic) for it in triggers):
                continue
            if not await self._schedule.first(DELAYED_EVENT, topic):
                continue
            lanes = await self._lanes.of_trigger("topic", "*", "*")
            readers = {old.key_for(it.namespace, it.trigger) for it in lanes if it.topic == topic}
            if readers <= changed.keys():
                count = await self._schedule.count(DELAYED_EVENT, topic)
                finding = f"no trigger is left for {count} delayed event(s) of topic {topic!r}"
                if not allowed:
                    cancel = f"`fissile delayed cancel --topic {topic} --all`"
                    raise EventsPending(finding, f"cancel them with {cancel}, or {fix}")
                warnings.append(finding)
        return warnings

    async def _lanes_of(self, trigger: EventTrigger) -> list[Lane]:
        return await self._lanes.of_trigger(trigger.lane_kind, trigger.namespace, trigger.name)

    async def _pending(self, lanes: list[Lane]) -> int:
        return sum([(await self._lanes.progress(lane)).backlog for lane in lanes])


def _drop(subject: str, count: int, allowed: bool, fix: str) -> str:
    if not allowed:
        raise EventsPending(
            f"this would drop {_events(count)} of {subject}",
            f"wait until the backlog is empty, or {fix}",
        )
    return f"this drops {_events(count)} of {subject}"


def _events(count: int) -> str:
    return f"{count} pending event{'s' * (count != 1)}"
