"""Flow control: limits on how events start, in all and for each key."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fissile.model.errors import Invalid
from fissile.model.plans import Flow
from fissile.model.resources.durations import parse_duration, parse_rate
from fissile.model.resources.fields import WEEK, Positive, checked_by, duration_within
from fissile.model.resources.filters import parse_key
from fissile.model.resources.model import Model


def _rate_as_number(value: Any) -> Any:
    return parse_rate(value) if isinstance(value, str) else value


def _check_rate_per_key(rate: Any) -> None:
    # A key's last start is remembered for a week.
    if rate < 1 / WEEK:
        raise Invalid("must be at least one a week, 1/168h")


# Events a second.
Rate = Annotated[float, Field(strict=True, gt=0), BeforeValidator(_rate_as_number)]


class PerKey(Model):
    key: Annotated[str, checked_by(parse_key, optional=True)] = ""
    rate_per_key: Annotated[Rate, checked_by(_check_rate_per_key)] | None = None
    concurrency_per_key: Positive | None = None
    debounce: Annotated[str, duration_within(most=WEEK)] | None = None

    @property
    def flow(self) -> Flow | None:
        flow = Flow(
            key=self.key,
            rate=self.rate_per_key,
            concurrency=self.concurrency_per_key,
            debounce=parse_duration(self.debounce or "0"),
        )
        return None if flow == Flow() else flow

    @property
    def overlaps_keys(self) -> bool:
        """Calls of one key may run at once, so they have no order."""
        return (self.concurrency_per_key or 1) > 1
