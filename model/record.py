"""The base of everything that components store or send."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable. Unknown fields are ignored, so that two releases can run side by side."""

    model_config = ConfigDict(
        frozen=True,
        extra="ignore",
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )
