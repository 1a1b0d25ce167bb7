"""The store on a real bus, with writers that overlap and a stream that is full."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from fissile.bus import layout
from fissile.kube.kinds import CONFIG_MAPS
from fissile.kube.watch import Change
from fissile.model.errors import Conflict, Full
from fissile.storage.lanes.consumers import Lanes
from fissile.triggers.kubewatcher.differences import Differences
from fissile.triggers.kubewatcher.lane import watch_lane
from fissile.triggers.kubewatcher.scope import Scope
from fissile.triggers.kubewatcher.store import WatchStore
from tests.kubernetes.watching import Space, events

pytestmark = pytest.mark.oldest_server


def body(name, version, created="2020-01-01T00:00:00Z"):
    metadata = {"name": name, "namespace": "default", "uid": name, "creationTimestamp": created}
    metadata |= {"resourceVersion": str(version), "labels": {"a.b/c": str(version // 10)}}
    return CONFIG_MAPS.type_fields | {"metadata": metadata, "data": {"n": version}}


def modified(*versions):
    return [Change("MODIFIED", body("a", version)) for version in versions]


async def writer(bus, trigger):
    """One that always believes that it has the lease, as a frozen process can for a moment."""
    await Lanes(bus).declare(watch_lane(trigger))
    store = WatchStore(bus, trigger, SimpleNamespace(held=True))
    await store.load()
    return Differences(trigger.spec, Scope(CONFIG_MAPS, "default"), store)


async def test_a_replaced_writer_cannot_put_an_old_change_after_a_new_one(bus):
    trigger = Space(None, "default").trigger()
    old = await writer(bus, trigger)
    await old.watched(modified(1))
    new = await writer(bus, trigger)
    await new.listed([body("a", 3)], 3, None)
    with pytest.raises(Conflict):
        await old.watched(modified(2))
    await new.watched(modified(4))
    assert await events(bus, trigger, 3) == ["ADDED a 1", "MODIFIED a 3", "MODIFIED a 4"]


async def test_a_change_that_a_full_stream_refused_comes_once_there_is_room(bus):
    trigger = Space(None, "default").trigger()
    await bus.jetstream.change_stream(layout.WATCHES, {"max_msgs": 1})
    with pytest.raises(Full):
        await (await writer(bus, trigger)).watched(modified(1, 2, 3))
    await bus.jetstream.change_stream(layout.WATCHES, {"max_msgs": -1})
    await (await writer(bus, trigger)).watched(modified(1, 2, 3))
    assert await events(bus, trigger, 3) == ["ADDED a 1", "MODIFIED a 2", "MODIFIED a 3"]


async def test_starting_now_reports_what_came_between_the_trigger_and_its_first_list(bus):
    trigger = Space(None, "default").trigger(start="now")
    bodies = [body("before", 1), body("after", 2, "2020-01-01T00:00:02Z")]
    await (await writer(bus, trigger)).listed(bodies, 2, datetime(2020, 1, 1, 0, 0, 1, tzinfo=UTC))
    assert (await Lanes(bus).progress(watch_lane(trigger))).backlog == 1
    assert await events(bus, trigger, 1) == ["ADDED after 2"]


async def test_the_changed_field_may_be_a_label_with_dots(bus):
    trigger = Space(None, "default").trigger(changed='metadata.labels["a.b/c"]')
    await (await writer(bus, trigger)).watched(modified(1, 2, 10, 11, 20))
    assert await events(bus, trigger, 2) == ["MODIFIED a 10", "MODIFIED a 20"]
