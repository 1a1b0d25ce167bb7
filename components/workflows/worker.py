"""Takes commands from the inbox, which all replicas share, and carries them out run by run."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.bus.wire import Message, delivery_facts
from fissile.model.envelope import Envelope
from fissile.model.errors import FissileError, NotFound
from fissile.model.run_state import Interpreter
from fissile.model.runs import COMMAND, Command, Outcome, RunStarted, Start
from fissile.service.tasks import persist, stop_all
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import ACK_WAIT, Lanes
from fissile.storage.lanes.pull_consumer import PullBudget, PullConsumer
from fissile.storage.runs.driver import Driver
from fissile.storage.runs.inbox import REPLY, SOURCE, Handled
from fissile.storage.runs.journal import Journal

log = logging.getLogger(__name__)

# Commands in hand, and the bytes that they may hold or that one run handles at once.
_WINDOW = 512
_MOST_BYTES = 32 << 20
# Journals that stay in memory after their last command, and their bytes. The last one always does.
_CACHED = 1024
_CACHED_BYTES = 64 << 20
_AGAIN_AFTER = 1.0
_AGAIN_AFTER_FAULT = 30.0


@dataclass(slots=True)
class _Held:
    sequence: int
    message: Message
    envelope: Envelope
    # Someone had it before, and may have died over it.
    repeat: bool


class Worker:
    def __init__(
        self,
        bus: Bus,
        driver: Driver,
        interpret: Callable[[RunStarted], Interpreter] | None,
        on_work: Callable[[], None],
    ) -> None:
        self._bus = bus
        self._driver = driver
        self._interpret = interpret
        self._on_work = on_work
        self._envelopes = EnvelopeStore(bus)
        self._consumer = PullConsumer(bus, SOURCE, PullBudget(), self._receive, self._fill)
        self._held: dict[int, _Held] = {}
        self._bytes = 0
        # These two by the subject, which names the run.
        self._queues: dict[str, list[_Held]] = {}
        self._journals: OrderedDict[str, Journal] = OrderedDict()
        self._journal_bytes = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy = asyncio.Event()
        self._reconnected = False
        self._large = asyncio.Semaphore(2)
        self._problem = ""

    async def run(self) -> None:
        lanes = Lanes(self._bus)
        await persist(lambda: lanes.ensure_consumer(SOURCE))
        await self._consumer.open()
        self._bus.on_reconnect.add(self._on_reconnect)
        try:
            await self._bus.serve("workflows")
            while True:
                await self._busy.wait()
                if self._reconnected:
                    self._reconnected = False
                    await persist(lambda: lanes.ensure_consumer(SOURCE))
                    self._consumer.restart()
                await asyncio.sleep(ACK_WAIT / 4)
                for held in self._held.values():
                    self._bus.writer.post(held.message.reply, b"+WPI")
                if not (self._held or self._reconnected):
                    self._busy.clear()
        finally:
            self._bus.on_reconnect.discard(self._on_reconnect)
            await self._consumer.close()
            await stop_all(list(self._tasks))
            for held in self._held.values():
                self._bus.writer.post(held.message.reply, b"-NAK")

    def _on_reconnect(self) -> None:
        self._reconnected = True
        self._busy.set()
        self._consumer.restart()

    def _fill(self) -> None:
        if self._bytes < _MOST_BYTES:
            self._consumer.want(_WINDOW - len(self._held))

    def _receive(self, _: PullConsumer, message: Message) -> None:
        times, sequence, _number, _time = delivery_facts(message.reply)
        if known := self._held.get(sequence):
            known.message.reply = message.reply
            return
        subject = message.subject
        envelope = Envelope.unpack(subject, message.headers, message.data, self._bus.signer)
        self._held[sequence] = held = _Held(sequence, message, envelope, times > 1)
        self._bytes += len(message.data)
        if subject in self._queues:
            self._queues[subject].append(held)
            return
        self._queues[subject] = [held]
        task = asyncio.create_task(self._serve(subject), name="workflows.run")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        self._busy.set()
        self._on_work()

    async def _serve(self, subject: str) -> None:
        queue = self._queues[subject]
        while queue:
            batch = _take(queue)
            answer = b""
            try:
                if any(held.envelope.blob for held in batch):
                    async with self._large:
                        await self._handle(subject, batch)
                else:
                    await self._handle(subject, batch)
                self._problem = ""
            except FissileError as error:
                if str(error) != self._problem:
                    log.warning("a run cannot go on yet: %s", error)
                self._problem, answer = str(error), _nak(_AGAIN_AFTER)
            except Exception:
                log.exception("could not advance %s", subject)
                answer = _nak(_AGAIN_AFTER_FAULT)
            for held in batch:
                self._bus.writer.post(held.message.reply, answer)
                del self._held[held.sequence]
                self._bytes -= len(held.message.data)
            self._fill()
        del self._queues[subject]

    async def _handle(self, subject: str, batch: list[_Held]) -> None:
        commands = [command for held in batch if (command := await self._command(held))]
        if not commands:
            return
        # It is out of the cache meanwhile, and stays out if anything goes wrong.
        journal = self._uncache(subject)
        complete = await self._driver.handle(journal, commands)
        if any(held.repeat for held in batch) or _may_owe(journal, commands, complete):
            await self._driver.recover(journal)
        run = journal.run
        # A command that made an entry found the run going, even if that has ended it.
        phase = run.phase if run and not complete else "Running"
        for held in batch:
            if reply := held.message.headers.get(REPLY):
                handled = Handled(id=run.started.id if run else "", phase=phase)
                self._bus.writer.post(reply, handled.model_dump_json().encode())
        if run and not run.end:
            self._cache(subject, journal)

    async def _command(self, held: _Held) -> Command | None:
        try:
            return COMMAND.validate_json(await self._envelopes.body(held.envelope))
        except NotFound:
            log.error("dropping a command for %s, whose body is gone", held.message.subject)
            return None

    def _uncache(self, subject: str) -> Journal:
        if journal := self._journals.pop(subject, None):
            self._journal_bytes -= journal.size
            return journal
        _, _, namespace, name = subject.split(".")
        return self._driver.runs.journal(namespace, name, self._interpret)

    def _cache(self, subject: str, journal: Journal) -> None:
        journals = self._journals
        while journals and (len(journals) >= _CACHED or self._journal_bytes > _CACHED_BYTES):
            self._journal_bytes -= journals.popitem(last=False)[1].size
        journals[subject] = journal
        self._journal_bytes += journal.size


def _take(queue: list[_Held]) -> list[_Held]:
    """Outcomes and timers go together. One whose sender waits goes alone, to get its own answer."""
    count = size = 0
    for held in queue:
        alone = REPLY in held.message.headers
        if count and (alone or size > _MOST_BYTES):
            break
        count += 1
        size += held.envelope.size or len(held.envelope.body)
        if alone:
            break
    batch = queue[:count]
    del queue[:count]
    return batch


def _may_owe(journal: Journal, commands: list[Command], complete: bool) -> bool:
    """Whether a command hints at a writer that left out an append's effects."""
    if any(isinstance(it, Outcome) and it.ticket.activation for it in commands):
        return True
    # Its entry may be there already. A killed nats-server can forget that it delivered a command,
    # and a sender that waits for us in vain begins the journal itself.
    return not complete and not all(_is_second_start(journal, it) for it in commands)


def _is_second_start(journal: Journal, command: Command) -> bool:
    if not (isinstance(command, Start) and journal.run):
        return False
    return command.started.parent is None and command.started.id != journal.run.started.id


def _nak(seconds: float) -> bytes:
    return b'-NAK {"delay":%d}' % (seconds * SECOND)
