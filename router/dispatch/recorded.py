"""Tells whether a run has the outcome of a call that comes again, so that it need not run twice.

An outcome is reported before its call is acknowledged, and a kill can come in between.
"""

import asyncio
from dataclasses import dataclass, field

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.runs import Ticket
from fissile.service.backoff import Backoff
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.inbox import inbox_subject
from fissile.storage.runs.journal import Journal

# Seconds for which a journal is kept, so that the calls of a long map do not each read all of it.
_KEPT = 60.0


@dataclass(slots=True)
class _Followed:
    journal: Journal
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class RecordedSteps:
    def __init__(self, bus: Bus, envelopes: EnvelopeStore) -> None:
        self._bus = bus
        self._envelopes = envelopes
        self._followed: dict[tuple[str, str], _Followed] = {}

    async def has(self, ticket: Ticket) -> bool:
        key = (ticket.namespace, ticket.run)
        followed = self._followed.get(key)
        if followed is None:
            followed = self._followed[key] = _Followed(Journal(self._bus, self._envelopes, *key))
            asyncio.get_running_loop().call_later(_KEPT, self._followed.pop, key)
        async with followed.turn:
            await self._wait_for_inbox(inbox_subject(*key))
            await followed.journal.read()
            run = followed.journal.run
        # A server that lags may not show the step yet.
        if run is None or run.started.id != ticket.run_id or run.length <= ticket.index:
            return False
        return run.end is not None or not run.is_open(ticket.step, ticket.index)

    async def _wait_for_inbox(self, subject: str) -> None:
        """Until what the run has been sent so far is in its journal."""
        jetstream, oldest = self._bus.jetstream, {"seq": 1, "next_by_subj": subject}
        last, backoff = 0, Backoff(0.01, 1)
        while first := await jetstream.message(layout.INBOX, oldest):
            last = last or await jetstream.last_sequence(layout.INBOX)
            if first["seq"] > last:
                return
            await backoff.sleep()
