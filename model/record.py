"""The base of everything that components store or send."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class LazyModel(BaseModel):
    """Its validator is built at its first use, so that importing it is quick."""

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # Pydantic would read the first user's local variables, which can crash Python 3.13.0.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)


class Record(LazyModel):
    """Immutable. Unknown fields are ignored, so that two releases can run side by side."""

    model_config = ConfigDict(
        frozen=True,
        extra="ignore",
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )
