"""KubernetesWatchTrigger: runs a function when an object in the cluster changes."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fissile.model.resources.base import Status
from fissile.model.resources.delivery import Delivery
from fissile.model.resources.fields import Text, checked_by, shaped_like
from fissile.model.resources.filters import FieldPath, parse_filter
from fissile.model.resources.flow import PerKey
from fissile.model.resources.model import InOwnNamespace
from fissile.model.resources.selectors import parse_fields, parse_labels, valid_labels
from fissile.model.resources.trigger import EventTrigger

EventType = Annotated[
    Literal["ADDED", "MODIFIED", "DELETED"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]


class KubernetesWatchTriggerSpec(Delivery, PerKey, InOwnNamespace):
    # Any kind, in any case. Only the cluster knows which exist.
    type: Annotated[str, shaped_like("[A-Za-z][-.A-Za-z0-9]{0,252}", "a kind, such as pod or job")]
    label_selector: Annotated[dict[str, Text], AfterValidator(valid_labels)] = Field(
        default_factory=dict, alias="labelselector"
    )

    # A label selector as kubectl takes it. An object must match `labelselector` too.
    selector: Annotated[str, checked_by(parse_labels)] = ""
    field_selector: Annotated[str, checked_by(parse_fields)] = ""
    all_namespaces: bool = False
    events: tuple[EventType, ...] = ()
    changed: Annotated[str, checked_by(FieldPath.parse, optional=True)] = ""
    start: Literal["now", "earliest"] = "earliest"
    filter: Annotated[str, checked_by(parse_filter, optional=True)] = ""

    @property
    def labels(self) -> str:
        """Both label selectors as one."""
        pairs = (f"{key}={value}" for key, value in sorted(self.label_selector.items()))
        return ",".join(filter(None, (*pairs, self.selector)))

    @property
    def event_types(self) -> tuple[str, ...]:
        return self.events or (("MODIFIED",) if self.changed else ("ADDED", "MODIFIED", "DELETED"))


class KubernetesWatchTrigger(EventTrigger):
    plural = "kuberneteswatchtriggers"
    noun = "watch trigger"

    kind: Literal["KubernetesWatchTrigger"] = "KubernetesWatchTrigger"
    spec: KubernetesWatchTriggerSpec
    status: Status = Field(default_factory=Status)
