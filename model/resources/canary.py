"""CanaryConfig: moves traffic to a new function in steps, and back if it fails."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.fields import BigCount, Duration, Name, Percent
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField

TriggerKind = Literal["HTTPTrigger", "MessageQueueTrigger", "TimeTrigger", "KubernetesWatchTrigger"]


class CanaryConfigSpec(Model):
    trigger: Name
    trigger_kind: TriggerKind = "HTTPTrigger"
    new_function: Name = Field(alias="newfunction")
    old_function: Name = Field(alias="oldfunction")
    weight_increment: Annotated[int, Field(strict=True, ge=1, le=100)] = Field(
        default=20, alias="weightincrement"
    )
    duration: Duration = "2m"
    failure_threshold: Percent = Field(default=10, alias="failurethreshold")
    failure_type: Literal["status-code"] = "status-code"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.new_function == self.old_function:
            raise InvalidField("newfunction", "must differ from oldfunction")
        return self


class CanaryConfigStatus(Status):
    status: Literal["pending", "succeeded", "failed", "aborted"] = "pending"
    # The new function's share, and since when its calls are being counted.
    weight: Percent = 0
    stepped_at: AwareDatetime | None = None
    # Of the last interval that was judged.
    calls: BigCount = 0
    failures: BigCount = 0
    message: str = ""
    # Stored before the last weights are, so that a restart cannot come to another verdict.
    verdict: Literal["", "succeeded", "failed"] = ""


class CanaryConfig(FissionResource):
    plural = "canaryconfigs"
    noun = "canary config"

    kind: Literal["CanaryConfig"] = "CanaryConfig"
    spec: CanaryConfigSpec
    status: CanaryConfigStatus = Field(default_factory=CanaryConfigStatus)
