"""The index of runs: one summary each, under a subject by which the server can filter."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.kv import EXPECTED
from fissile.bus.reader import Stored
from fissile.bus.subjects import count_messages
from fissile.model.errors import Conflict, NoResponders, Unavailable
from fissile.model.run_state import Run
from fissile.model.runs import Summary, error_of
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.journal import Journal

_LONGEST_MESSAGE = 1000
_NO_PIN = "-"
# More summaries than are written in the second whose deletions a killed server may forget.
_RECENT = 5000


def summary_of(namespace: str, name: str, run: Run, sequence: int = 0) -> Summary:
    started, error = run.started, error_of(run.end)
    if error:
        error = error.model_copy(update={"data": "", "message": error.message[:_LONGEST_MESSAGE]})
    return Summary(
        namespace=namespace,
        name=name,
        workflow=started.workflow,
        id=started.id,
        key=started.key,
        phase=run.phase,
        started=started.time,
        finished=run.end.time if run.end else None,
        error=error,
        pin=run.pin,
        parent=started.parent.run if started.parent else "",
        sequence=sequence,
    )


def _subject(namespace: str, workflow: str, phase: str, pin: str = "*", name: str = "*") -> str:
    return f"fissile.runs.{namespace}.{workflow}.{phase}.{pin or _NO_PIN}.{name}"


def _subject_of(it: Summary) -> str:
    return _subject(it.namespace, it.workflow, it.phase, it.pin, it.name)


class Index:
    """In filters, `*` stands for any namespace, workflow or phase."""

    def __init__(self, bus: Bus, envelopes: EnvelopeStore) -> None:
        self._bus = bus
        self._envelopes = envelopes

    async def update(self, journal: Journal) -> None:
        """Lists the run as it is now, and removes its other summaries."""
        run = journal.existing()
        summary = summary_of(journal.namespace, journal.name, run, journal.last.sequence)
        body = summary.model_dump_json(exclude_none=True).encode()
        place = await self._store(summary, body, is_first=len(run.listings) == 1)
        for phase, pin in run.listings - {(run.phase, run.pin)}:
            subject = _subject(summary.namespace, summary.workflow, phase, pin, summary.name)
            if other := await self._envelopes.fetch(layout.RUNS, {"last_by_subj": subject}):
                # A redrive may have overtaken the writer of an end.
                later = Summary.model_validate_json(other.data).sequence > summary.sequence
                stale = place if later else other.sequence
                await self._bus.jetstream.delete_message(layout.RUNS, stale)

    async def _store(self, summary: Summary, body: bytes, is_first: bool) -> int:
        """Never replaces a message: a killed nats-server would restore it once ours is deleted."""
        subject = _subject_of(summary)
        while True:
            try:
                return (await self._bus.writer.stored(subject, {EXPECTED: "0"}, body)).sequence
            except NoResponders as error:
                raise Unavailable("the bus is not available: it is still starting") from error
            except Conflict:
                old = await self._envelopes.fetch(layout.RUNS, {"last_by_subj": subject})
            if old is None:
                continue
            listed = Summary.model_validate_json(old.data)
            # Most are repeats for a run that goes on, which must be listed at every instant.
            is_repeat = listed.id == summary.id and is_first
            if is_repeat or listed.sequence >= summary.sequence:
                return old.sequence
            await self._bus.jetstream.delete_message(layout.RUNS, old.sequence)

    async def remove(self, summary: Summary) -> None:
        selector = {"last_by_subj": _subject_of(summary)}
        if found := await self._bus.jetstream.message(layout.RUNS, selector):
            await self._bus.jetstream.delete_message(layout.RUNS, found["seq"])

    async def remove_stale(self) -> None:
        """Removes again the `Running` summaries of the runs that ended last."""
        start = max(await self._bus.jetstream.last_sequence(layout.RUNS) - _RECENT, 1)
        scan = self._bus.reader.scan(layout.RUNS, _subject("*", "*", "*"), start)
        for ended in [Summary.model_validate_json(stored.data) async for stored in scan]:
            if ended.phase == "Running":
                continue
            selector = {"last_by_subj": _subject_of(ended.model_copy(update={"phase": "Running"}))}
            other = await self._envelopes.fetch(layout.RUNS, selector)
            # A redriven run has a later one.
            if other and Summary.model_validate_json(other.data).sequence < ended.sequence:
                await self._bus.jetstream.delete_message(layout.RUNS, other.sequence)

    async def uses(self, namespace: str, pin: str) -> bool:
        """Whether a run is on this pin, or may be redriven on it."""
        # Running twice, since a redrive moves a run there while we look.
        for phase in ("Running", "Failed", "TimedOut", "Running"):
            selector = {"seq": 1, "next_by_subj": _subject(namespace, "*", phase, pin)}
            if await self._bus.jetstream.message(layout.RUNS, selector):
                return True
        return False

    async def scan(
        self, namespace: str = "*", workflow: str = "*", phase: str = "*"
    ) -> AsyncGenerator[Summary]:
        """The run that started or ended longest ago comes first."""
        scan = self._bus.reader.scan(layout.RUNS, _subject(namespace, workflow, phase))
        async with aclosing(scan):
            async for stored in scan:
                yield Summary.model_validate_json(stored.data)

    async def oldest(
        self, namespace: str, workflow: str, phase: str, start: int = 1, limit: int = 1
    ) -> list[tuple[int, Summary]]:
        """The first summaries from a sequence on, each with its own."""
        subject, found = _subject(namespace, workflow, phase), list[Stored]()
        if first := await self._envelopes.fetch(
            layout.RUNS, {"seq": start, "next_by_subj": subject}
        ):
            found.append(first)
        if first and limit > 1:
            scan = self._bus.reader.scan(layout.RUNS, subject, first.sequence + 1)
            async with aclosing(scan):
                async for stored in scan:
                    found.append(stored)
                    if len(found) == limit:
                        break
        return [(it.sequence, Summary.model_validate_json(it.data)) for it in found]

    async def count(
        self, namespace: str = "*", workflow: str = "*", phase: str = "*", start: int = 1
    ) -> int:
        subject = _subject(namespace, workflow, phase)
        return await count_messages(self._bus.jetstream, layout.RUNS, subject, start)

    async def follow(self, start: int) -> AsyncGenerator[tuple[int, Summary]]:
        """Each summary from this sequence on, as it is written."""
        changes = self._bus.reader.follow(layout.RUNS, _subject("*", "*", "*"), start)
        async with aclosing(changes):
            async for stored in changes:
                if stored:
                    yield stored.sequence, Summary.model_validate_json(stored.data)

    async def page(
        self,
        namespace: str = "*",
        workflow: str = "*",
        phase: str = "*",
        limit: int = 50,
        before: int = 0,
    ) -> tuple[list[Summary], int]:
        """The run that started or ended last comes first. Also gives the next `before`, or 0.

        A stream is read forwards only, so this goes back in windows. They widen while they hold
        little, and one that holds far too much is given up for its later half.
        """
        subject = _subject(namespace, workflow, phase)
        oldest = await self._bus.jetstream.message(layout.RUNS, {"seq": 1, "next_by_subj": subject})
        if oldest is None:
            return [], 0
        end = before or await self._bus.jetstream.last_sequence(layout.RUNS) + 1
        # A run that is just ending has two summaries.
        found: dict[tuple[str, str], Summary] = {}
        width, growth = 2 * limit, 8
        while end > oldest["seq"]:
            start = max(end - width, oldest["seq"])
            window = await self._window(subject, start, end, most=4 * limit + 200)
            if window is None:
                width, growth = (end - start) // 2, 1
                continue
            for sequence, data in reversed(window):
                summary = Summary.model_validate_json(data)
                found.setdefault((summary.namespace, summary.name), summary)
                if len(found) == limit:
                    return list(found.values()), sequence if sequence > oldest["seq"] else 0
            end, width = start, width * growth
        return list(found.values()), 0

    async def _window(
        self, subject: str, start: int, end: int, most: int
    ) -> list[tuple[int, bytes]] | None:
        window: list[tuple[int, bytes]] = []
        async with aclosing(self._bus.reader.scan(layout.RUNS, subject, start)) as scan:
            async for stored in scan:
                if stored.sequence >= end:
                    break
                if len(window) == most:
                    return None
                window.append((stored.sequence, stored.data))
        return window
