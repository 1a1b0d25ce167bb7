"""Secret and ConfigMap, as Kubernetes has them. Their values stay out of reprs and errors."""

import base64
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.base import Resource
from fissile.model.resources.fields import Base64, decode_base64, shaped_like
from fissile.model.resources.problems import InvalidField

SIZE_LIMIT = 1024 * 1024

# A key becomes the name of a file.
_Key = Annotated[
    str,
    shaped_like(
        r"(?!\.\.|\.\Z)[-._A-Za-z0-9]{1,253}",
        "a key: up to 253 letters, digits, '-', '_' and '.', not '.' and not starting with '..'",
    ),
]


class Configuration(Resource):
    api_version: Literal["v1"] = "v1"
    immutable: bool | None = None

    @property
    def version(self) -> str:
        """Changes with its values, and says nothing about them."""
        return f"{self.metadata.uid}.{self.metadata.generation}"

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """The content of every entry, decoded, by its key."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        size = sum(map(len, self.files().values()))
        if size > SIZE_LIMIT:
            raise InvalidField("data", f"holds {size} bytes, over the limit of {SIZE_LIMIT}")
        return self

    def check_update(self, previous: Self) -> None:
        if previous.immutable and not (self.immutable and self.files() == previous.files()):
            raise Invalid(f"{self.noun} {self.name!r} is immutable; delete it and create it again")


class Secret(Configuration):
    plural = "secrets"
    noun = "secret"

    kind: Literal["Secret"] = "Secret"
    type: str = "Opaque"
    data: dict[_Key, Base64] = Field(default_factory=dict, repr=False)
    # For input only: it moves into `data`, so that a later change to `data` is not hidden by it.
    string_data: dict[_Key, str] = Field(default_factory=dict, repr=False)

    def files(self) -> dict[str, bytes]:
        return {key: decode_base64(value) for key, value in self.data.items()}

    @model_validator(mode="before")
    @classmethod
    def _encode_string_data(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        key = "stringData" if "stringData" in fields else "string_data"
        texts, data = fields.get(key), fields.get("data", {})
        if not isinstance(texts, dict) or not isinstance(data, dict):
            return fields
        encoded = {
            name: base64.b64encode(_utf8("stringData", text)).decode()
            for name, text in texts.items()
            if isinstance(text, str)
        }
        # What is not text stays behind, to be refused under its own path.
        rest = {name: value for name, value in texts.items() if name not in encoded}
        return fields | {"data": data | encoded, key: rest}


class ConfigMap(Configuration):
    plural = "configmaps"
    noun = "configmap"

    kind: Literal["ConfigMap"] = "ConfigMap"
    data: dict[_Key, str] = Field(default_factory=dict, repr=False)
    binary_data: dict[_Key, Base64] = Field(default_factory=dict, repr=False)

    def files(self) -> dict[str, bytes]:
        texts = {key: _utf8("data", value) for key, value in self.data.items()}
        return texts | {key: decode_base64(value) for key, value in self.binary_data.items()}

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if shared := sorted(self.data.keys() & self.binary_data.keys()):
            raise InvalidField("binaryData", f"the key {shared[0]!r} is in data too")
        return self


def _utf8(field: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidField(field, "holds broken Unicode; give such a value in base64") from None
