"""Questions about calls. Routers answer, and so does the component `workflows`."""

from fissile.bus.events.base import Question
from fissile.model.record import Record


class Reported(Record):
    # Calls that run or wait now, by `<namespace>/<function>`.
    in_flight: dict[str, int] = {}


class ReportRequested(Question[Reported]):
    """Someone is about to read counts or records. Routers store what they have, and answer."""

    subject = "calls.report"
    answer = Reported
