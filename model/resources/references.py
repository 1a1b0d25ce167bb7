"""How one resource names another. The other need not exist yet."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fissile.model.resources.base import entry
from fissile.model.resources.fields import Count, Name, OptionalName, checked_by
from fissile.model.resources.filters import parse_key
from fissile.model.resources.model import InOwnNamespace, Model
from fissile.model.resources.problems import InvalidField


class Reference(InOwnNamespace):
    name: Name

    @classmethod
    def expand(cls, written: Any) -> Any:
        return {"name": written} if isinstance(written, str) else written


class EnvironmentRef(InOwnNamespace):
    """A container function has no environment, and leaves the name empty."""

    name: OptionalName = ""

    @classmethod
    def expand(cls, written: Any) -> Any:
        return Reference.expand(written)


class FunctionRef(Model):
    type: Literal["name", "function-weights", "workflow"] = "name"
    name: OptionalName = ""
    function_weights: dict[Name, Count] = Field(default_factory=dict, alias="functionweights")
    alias: OptionalName = ""
    version: OptionalName = ""

    @classmethod
    def expand(cls, written: Any) -> Any:
        if entry(written, "functionweights") and not entry(written, "type"):
            return {**written, "type": "function-weights"}
        return Reference.expand(written)

    @property
    def names(self) -> tuple[str, ...]:
        """Every function that this may lead to."""
        return (self.name,) if self.type == "name" else tuple(self.function_weights)

    @property
    def workflow(self) -> str:
        """The workflow whose runs this starts, in place of a function."""
        return self.name if self.type == "workflow" else ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "workflow" and (self.alias or self.version):
            raise InvalidField("alias" if self.alias else "version", "a workflow has none")
        if self.type != "function-weights":
            if not self.name:
                raise InvalidField("name", "is required")
            if self.function_weights:
                raise InvalidField("functionweights", "needs type function-weights")
            if self.alias and self.version:
                raise InvalidField("version", "give an alias or a version, not both")
            return self
        if not any(self.function_weights.values()):
            raise InvalidField("functionweights", "needs a function with a weight above 0")
        for field in ("name", "alias", "version"):
            if getattr(self, field):
                raise InvalidField(field, "must be empty with type function-weights")
        return self


def _refuse_weights(reference: FunctionRef) -> FunctionRef:
    if reference.function_weights:
        raise InvalidField("type", "weights work for HTTP triggers only; use a weighted alias")
    return reference


def _refuse_workflow(reference: FunctionRef) -> FunctionRef:
    if reference.workflow:
        raise InvalidField("type", "only a trigger or a graph's task can start a workflow")
    return reference


def check_run_id(run_id: str, reference: FunctionRef) -> None:
    if run_id and not reference.workflow:
        raise InvalidField("runId", "needs a functionref of type workflow")


# A function or a workflow.
NamedRef = Annotated[FunctionRef, AfterValidator(_refuse_weights)]
NamedFunctionRef = Annotated[NamedRef, AfterValidator(_refuse_workflow)]
# Where in an event or a request its run's id is.
RunId = Annotated[str, checked_by(parse_key, optional=True)]
