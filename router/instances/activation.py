"""What a router keeps about one call of a workflow's function."""

from time import monotonic

from fissile.model.runs import Ticket
from fissile.storage.runs.journal import Journal


class Activation:
    def __init__(self, ticket: Ticket, journal: Journal) -> None:
        self.ticket = ticket
        self.journal = journal
        # Lists of entries that the router has read or written, and the function has not seen.
        self.unsent: list[bytes] = []
        self.busy = False
        # The function's timeout counts from here, so that it holds for each step.
        self.progressed = monotonic()
        journal.on_message = self.unsent.append

    def is_current(self) -> bool:
        run, ticket = self.journal.run, self.ticket
        if run is None or run.activation is None:
            return False
        return run.started.id == ticket.run_id and run.activation[0] == ticket.index

    def take_unsent(self) -> bytes:
        entries = b"[%b]" % b",".join(body[1:-1] for body in self.unsent)
        self.unsent.clear()
        return entries
