"""Provisioned concurrency: how many instances a function keeps running, by the time of day."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from fissile.model.plans import Revision
from fissile.model.resources.base import Condition, with_condition
from fissile.model.resources.cron import Schedule
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.features import ProvisionedWindow
from fissile.model.resources.function import Function

PROVISIONED = "Provisioned"

# A window of centuries would leave the calendar.
_LONGEST_WINDOW = timedelta(days=3650)


def asked_target(function: Function, now: datetime) -> int:
    """The highest target of the windows that are open, or else the plain one."""
    provision = function.spec.provisioned_concurrency
    if provision is None:
        return 0
    targets = [window.target for window, ends, _ in _windows(function, now) if ends]
    return max(targets, default=provision.target)


def next_change(function: Function, now: datetime) -> datetime | None:
    """When a window next opens or may close."""
    moments = (it for _, *moments in _windows(function, now) for it in moments if it)
    return min(moments, default=None)


def with_provision(revision: Revision, function: Function, now: datetime) -> Revision:
    target = _target(function, now)
    return revision.model_copy(update={"min_instances": target}) if target else revision


def with_provision_status(function: Function, ready: int, now: datetime) -> Function:
    status = function.status
    counts: tuple[int | None, ...] = (None, None, None)
    conditions = tuple(it for it in status.conditions if it.type != PROVISIONED)
    if function.spec.provisioned_concurrency:
        asked, target = asked_target(function, now), _target(function, now)
        counts = (min(ready, target), target, asked)
        generation = {"observed_generation": function.metadata.generation}
        found = _condition(ready, target, asked).model_copy(update=generation)
        conditions = with_condition(status.conditions, found, now)
    fields = ("provisioned_ready", "provisioned_target", "provisioned_spec_target")
    update = dict(zip(fields, counts, strict=True)) | {"conditions": conditions}
    return function.model_copy(update={"status": status.model_copy(update=update)})


def _target(function: Function, now: datetime) -> int:
    # A `onceOnly` instance belongs to the router that asked for it, so none can be kept ready.
    spec = function.spec
    return 0 if spec.once_only else min(asked_target(function, now), spec.concurrency)


def _condition(ready: int, target: int, asked: int) -> Condition:
    if not target:
        return Condition(type=PROVISIONED, status="False", reason="ProvisionedDisabled")
    if ready < target:
        message = f"{ready} of {target} instances are ready"
        return Condition(
            type=PROVISIONED, status="False", reason="ProvisionedWarming", message=message
        )
    if target < asked:
        message = f"spec.concurrency allows {target} of the {asked} instances"
        return Condition(
            type=PROVISIONED, status="True", reason="ProvisionedClamped", message=message
        )
    return Condition(type=PROVISIONED, status="True", reason="ProvisionedSatisfied")


def _windows(
    function: Function, now: datetime
) -> Iterator[tuple[ProvisionedWindow, datetime | None, datetime | None]]:
    """Each, with its end if it is open, and its next start."""
    provision = function.spec.provisioned_concurrency
    created = function.metadata.creation_timestamp or now
    for window in provision.windows if provision else ():
        schedule = Schedule.parse(window.start)
        length = min(timedelta(seconds=parse_duration(window.duration)), _LONGEST_WINDOW)
        opened = schedule.latest_until(now - length, now, created)
        yield window, opened and opened + length, schedule.next_after(now, created)
