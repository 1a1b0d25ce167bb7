"""Whether this router may start a lane's events. Pure: `InFlight` asks the server."""

from typing import Literal

# standby: another router may be serving the lane, so events that arrive go straight back.
# resyncing: an ordered lane may lack an event older than those that it holds, so none starts.
# active: events start.
TakeoverState = Literal["standby", "resyncing", "active"]


class Takeover:
    def __init__(self, ordered: bool) -> None:
        self.state: TakeoverState = "standby"
        # The consumer's number for the last delivery, and whether that was a redelivery.
        self.last_number = 0
        self.last_was_repeat = True
        # Counts resyncs, so that an answer from before the latest one cannot end it.
        self.epoch = 0
        self._ordered = ordered

    def activate(self) -> None:
        self.state = "active"

    def stand_by(self) -> None:
        self.state = "standby"

    def resync(self) -> bool:
        """Returns whether the server must now be asked what is missing."""
        if not self._ordered or self.state == "standby":
            return False
        self.state = "resyncing"
        self.epoch += 1
        return True

    def on_count(self, epoch: int, missing: int, last_number: int) -> int:
        """Takes the server's answer to a question from `epoch`. Returns how many events to pull.

        `missing` is how many of the events that it counts as unacknowledged are not here.
        """
        if self.state != "resyncing":
            return 0
        if missing > 0:
            # Until the missing ones are redelivered a pull brings new ones, so ask for few.
            return missing if self.last_was_repeat else 1
        if epoch == self.epoch:
            self.last_number = max(self.last_number, last_number)
            self.state = "active"
        return 0
