"""TopicSchema: a JSON Schema that every new event of a built-in topic must fit."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from fissile.model.errors import Invalid
from fissile.model.names import check_topic
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.fields import checked_by
from fissile.model.resources.model import Model
from fissile.model.resources.pods import JsonObject
from fissile.model.resources.problems import InvalidField
from fissile.model.schemas.schema import Schema


class TopicSchemaSpec(Model):
    topic: Annotated[str, checked_by(check_topic)]
    json_schema: JsonObject = Field(alias="schema")

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        # Only what a user wrote has a context. What is stored was compiled on its way in.
        if info.context is not None:
            try:
                Schema(self.json_schema)
            except Invalid as error:
                raise InvalidField("schema", str(error)) from None
        return self


class TopicSchema(FissionResource):
    plural = "topicschemas"
    noun = "topic schema"

    kind: Literal["TopicSchema"] = "TopicSchema"
    spec: TopicSchemaSpec
    status: Status = Field(default_factory=Status)
