"""`/-/journal`: how a workflow's function reads its run and appends to it, while it is activated.

docs/reference/sdk.md describes the requests.
"""

import asyncio
import os
import time
from contextlib import suppress

from pydantic import ValidationError

from fissile.model.activations import admitted, continued
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.run_state import Run, stamped
from fissile.model.runs import ENTRIES, Entry, Ticket, json_text
from fissile.router.instances.activation import Activation
from fissile.router.instances.publish_session import PublishSession
from fissile.router.proxy.replies import JSON, Reply, text_reply, wrong_method
from fissile.router.proxy.request import Request
from fissile.router.proxy.workflows import wait_of
from fissile.storage.lanes.consumers import ACK_WAIT
from fissile.storage.runs.driver import Driver
from fissile.storage.runs.journal import Journal

_OVER = text_reply(410, "this activation is over; answer with Fissile-Activation: done")


class JournalService:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._runs = driver.runs

    async def serve(
        self, session: PublishSession, request: Request, path: bytes, body: bytes
    ) -> Reply:
        activation = session.activation
        if activation is None:
            return await self._open(session)
        if activation.busy:
            raise Invalid("make one request to the journal at a time")
        activation.busy, wait = True, 0.0
        try:
            if not activation.is_current():
                return _OVER
            if request.method == b"GET":
                wait = wait_of(request)
                return await self._wait(activation, wait)
            if request.method != b"POST":
                return wrong_method({b"GET", b"POST"})
            run = activation.journal.existing()
            if path == b"continue":
                return await self._continue(activation, run, body)
            entries = _parsed(body)
            checked = admitted(run, entries, session.revision)
            return await self._append(activation, checked, as_sent=checked is entries)
        finally:
            activation.busy = False
            # To look for news while a step runs gives that step no more time.
            if wait or request.method != b"GET":
                activation.progressed = time.monotonic()

    async def _open(self, session: PublishSession) -> Reply:
        text = session.origins[""].ticket
        ticket = Ticket.model_validate_json(text) if text else None
        if ticket is None or not ticket.activation:
            raise Invalid(
                "this function is a workflow, and was called as a plain function; name it with "
                "`type: workflow` in a graph, or as 'workflow/NAME' in a step"
            )
        activation = Activation(ticket, self._runs.journal(ticket.namespace, ticket.run))
        journal, began = activation.journal, time.monotonic()
        await journal.read()
        # An earlier try of this call may have died between an append and its effects.
        if activation.is_current() and journal.existing().scheduled_by_code:
            await self._driver.recover(journal, by_code=True)
        await _read_if_held_up(journal, began)
        if not activation.is_current():
            return await self._over(activation)
        session.activation = activation
        facts = b"Fissile-Run: %b\r\nFissile-Timeout: %g\r\n" % (
            ticket.run.encode(),
            session.revision.timeout,
        )
        return Reply(200, activation.take_unsent(), JSON + facts)

    async def _append(self, activation: Activation, entries: list[Entry], as_sent: bool) -> Reply:
        journal, now, began = activation.journal, time.time(), time.monotonic()
        try:
            await self._driver.advance(journal, stamped(entries, now), now, by_code=True)
        except Conflict:
            stored = bool(activation.unsent)
            await journal.read()
            if not activation.is_current():
                return await self._over(activation)
            if not stored:
                return Reply(409, activation.take_unsent(), JSON)
        if await _read_if_held_up(journal, began) and not activation.is_current():
            return await self._over(activation)
        if not activation.is_current() or (as_sent and len(activation.unsent) == 1):
            activation.unsent.clear()
            return Reply(204)
        return Reply(200, activation.take_unsent(), JSON)

    async def _continue(self, activation: Activation, run: Run, body: bytes) -> Reply:
        namespace, text = activation.journal.namespace, json_text(body, "the input")
        try:
            latest = await self._runs.first_entry(namespace, run.started.workflow, text)
        except (NotFound, Conflict):
            latest = None
        entries = continued(run, latest, text, os.urandom(16).hex())
        reply = await self._append(activation, entries, as_sent=True)
        if activation.journal.run is not run:
            await self._driver.effects.drop_timers(run)
        return reply

    async def _wait(self, activation: Activation, seconds: float) -> Reply:
        journal, began = activation.journal, time.monotonic()
        async with self._runs.news.listen(journal) as news:
            if not await journal.read() and seconds:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        message = await news.get()
                    if message.body and message.previous == journal.last.sequence:
                        journal.take(message)
                    else:
                        await journal.read()
        await _read_if_held_up(journal, began)
        if not activation.is_current():
            return await self._over(activation)
        return Reply(200, activation.take_unsent(), JSON) if activation.unsent else Reply(204)

    async def _over(self, activation: Activation) -> Reply:
        """Another try of this call may have ended it and died. Its effects are then ours."""
        await self._driver.recover(activation.journal)
        return _OVER


async def _read_if_held_up(journal: Journal, began: float) -> bool:
    """Whether there was news. A stalled router's call goes to another, which records its steps."""
    if time.monotonic() - began <= ACK_WAIT / 2:
        return False
    before = journal.last.sequence
    await journal.read()
    return journal.last.sequence != before


def _parsed(body: bytes) -> list[Entry]:
    try:
        return ENTRIES.validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
