import asyncio

import pytest

from fissile.bus import layout
from fissile.model.runs import Cancel, Ticket
from fissile.router.dispatch.recorded import RecordedSteps
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.inbox import Inbox
from tests.support.waiting import until

pytestmark = pytest.mark.oldest_server


async def test_a_repeat_waits_for_a_command_that_a_later_one_has_overtaken(bus, monkeypatch):
    envelopes = EnvelopeStore(bus)
    for _ in range(3):
        await Inbox(bus, envelopes).send("default", "run", Cancel())
    await bus.jetstream.delete_message(layout.INBOX, 3)
    asked, message = [], bus.jetstream.message

    async def noted(stream, selector):
        asked.append(stream)
        return await message(stream, selector)

    monkeypatch.setattr(bus.jetstream, "message", noted)
    ticket = Ticket(namespace="default", run="run", run_id="1", index=1, step="charge")
    asking = asyncio.create_task(RecordedSteps(bus, envelopes).has(ticket))
    await until(lambda: asking.done() or len(asked) > 3)
    assert layout.JOURNALS not in asked
    for sequence in (1, 2):
        await bus.jetstream.delete_message(layout.INBOX, sequence)
    assert await asking is False
    assert layout.JOURNALS in asked
