"""Commands on their way to runs. One stays stored until its entries and their effects are."""

import asyncio
import itertools
from contextlib import suppress

from nats.aio.subscription import Subscription

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.wire import Message
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, NoResponders, Unavailable
from fissile.model.plans import Source
from fissile.model.record import Record
from fissile.model.runs import COMMAND, Command, Outcome, Phase
from fissile.storage.envelope_store import EnvelopeStore

SOURCE = Source(stream=layout.INBOX, subject="fissile.inbox.>", consumer="workflows")
REPLY = "Fissile-Reply"

# Seconds for which a sender waits to hear that its command was carried out.
_PATIENCE = 2.0


class Handled(Record):
    """The run that a command met. It has no id if there was none."""

    id: str = ""
    phase: Phase = "Running"


def inbox_subject(namespace: str, run: str) -> str:
    return f"fissile.inbox.{namespace}.{run}"


def envelope_of(command: Command) -> Envelope:
    return Envelope(COMMAND.dump_json(command, exclude_none=True))


class Inbox:
    def __init__(self, bus: Bus, envelopes: EnvelopeStore) -> None:
        self._bus = bus
        self._envelopes = envelopes
        self._replies = bus.connection.new_inbox()
        self._subscription: Subscription | None = None
        self._subscribing = asyncio.Lock()
        self._numbers = itertools.count()
        self._asked: dict[str, asyncio.Future[bytes]] = {}

    async def send(self, namespace: str, run: str, command: Command, reply: str = "") -> None:
        envelope = envelope_of(command)
        if reply:
            envelope.headers[REPLY] = reply
        try:
            await self._envelopes.send(layout.INBOX, inbox_subject(namespace, run), envelope)
        except Full as error:
            raise Full(
                f"too much waits for the component `workflows`; see `fissile check` ({error})"
            ) from error
        except NoResponders as error:
            raise Unavailable("the bus is not available: it is still starting") from error

    async def report(self, outcome: Outcome) -> None:
        await self.send(outcome.ticket.namespace, outcome.ticket.run, outcome)

    async def ask(self, namespace: str, run: str, command: Command) -> Handled | None:
        """None if the command is stored, but nobody has carried it out yet."""
        if self._subscription is None:
            await self._subscribe()
        reply = f"{self._replies}.{next(self._numbers)}"
        self._asked[reply] = answer = asyncio.get_running_loop().create_future()
        try:
            await self.send(namespace, run, command, reply)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    return Handled.model_validate_json(await answer)
            return None
        finally:
            del self._asked[reply]

    async def _subscribe(self) -> None:
        async with self._subscribing:
            if self._subscription is None:
                self._subscription = await self._bus.wire.tap(f"{self._replies}.*", self._answered)

    def _answered(self, message: Message) -> None:
        answer = self._asked.get(message.subject)
        if answer and not answer.done():
            answer.set_result(message.data)
