"""Events about what users asked for."""

from typing import Literal

from fissile.bus.events.base import Done, Event, Question


class ResourceChanged(Question[Done]):
    """The controller created, changed or deleted a resource. Triggers answer once it holds."""

    subject = "resource.changed"
    answer = Done

    plural: str
    name: str


class PlansChanged(Question[Done]):
    """The plans have reached `version`. Routers answer once they serve by them."""

    subject = "plans.changed"
    answer = Done

    version: int


class StatusReported(Event):
    """A component saw a resource's condition. The controller writes it into the status."""

    subject = "status.reported"
    to = ("controller",)

    plural: str
    name: str
    uid: str
    condition: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""

    @property
    def key(self) -> tuple[str, ...]:
        return self.subject, self.uid, self.namespace, self.plural, self.name, self.condition


class TopicsChanged(Question[Done]):
    """A topic was created, changed or deleted. The topic trigger answers once plans follow."""

    subject = "topics.changed"
    to = ("topic", "janitor")
    answer = Done

    topic: str
