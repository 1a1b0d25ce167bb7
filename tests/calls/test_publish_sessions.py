from fissile.model.plans import Revision
from fissile.router.budget import Budget
from fissile.router.instances import publishing
from fissile.router.instances.publish_session import Origin
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.topics import topic_stream


class LaneCall:
    def origins(self):
        return {"": Origin("invocation", "prefix", {})}


async def test_held_events_are_stored_in_order_once_they_pass_the_limit(bus, monkeypatch):
    # Each counts as its body and 1 KiB.
    monkeypatch.setattr(publishing, "MOST_HELD", 2500)
    sessions, call = publishing.PublishSessions(bus, {}, Budget()), LaneCall()
    sessions.open(call, Revision(id="r", namespace="default", name="f", publishes=("held",)))
    session, held = call.publish_session, []
    for body in (b"a", b"b", b"c", b"d"):
        await sessions.publish(session, "held", [], body)
        held.append(len(session.held))
    assert (held, session.held_bytes) == ([1, 2, 0, 1], 1025)
    store = EnvelopeStore(bus)
    stored = [await store.fetch(topic_stream("held"), {"seq": number}) for number in (1, 2, 3)]
    assert [store.unpack(each).body for each in stored] == [b"a", b"b", b"c"]
