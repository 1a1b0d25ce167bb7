"""TimeTrigger: runs a function on a schedule."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.base import Status
from fissile.model.resources.cron import Schedule, parse_zone
from fissile.model.resources.delivery import Delivery
from fissile.model.resources.fields import Method, checked_by, shaped_like
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.trigger import EventTrigger

_Subpath = Annotated[
    str,
    shaped_like("[!-~]{0,2048}", "a URL path; percent-encode spaces and other characters"),
    AfterValidator(lambda path: path if path.startswith("/") else f"/{path}"),
]


class TimeTriggerSpec(Delivery):
    cron: str
    timezone: Annotated[str, checked_by(parse_zone, optional=True)] = ""
    method: Method = "POST"
    subpath: _Subpath = "/"
    catch_up: Literal["none", "latest", "all"] = "latest"
    overlap: Literal["queue", "skip", "allow"] = "queue"

    def schedule(self) -> Schedule:
        return Schedule.parse(self.cron, self.timezone)

    @model_validator(mode="after")
    def _check_cron(self) -> Self:
        try:
            self.schedule()
        except Invalid as error:
            raise InvalidField("cron", str(error)) from None
        return self


class TimeTrigger(EventTrigger):
    plural = "timetriggers"
    noun = "time trigger"

    kind: Literal["TimeTrigger"] = "TimeTrigger"
    spec: TimeTriggerSpec
    status: Status = Field(default_factory=Status)
