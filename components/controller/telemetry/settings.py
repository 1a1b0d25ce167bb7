"""Where metrics are offered, and where spans go."""

from contextlib import suppress
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, field_validator

from fissile.model.envelope import check_header
from fissile.model.errors import Invalid


class TelemetrySettings(BaseModel):
    # The address for the metrics port.
    metrics_host: str = "127.0.0.1"
    # If set, /metrics is also served on this port, where it needs no token.
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    # An OTLP/HTTP collector, such as http://collector:4318.
    otlp_endpoint: str = Field(default="", repr=False)
    # Written as in OTEL_EXPORTER_OTLP_HEADERS: name=value,name=value.
    otlp_headers: str = Field(default="", repr=False)

    @field_validator("otlp_endpoint")
    @classmethod
    def _is_url(cls, text: str) -> str:
        with suppress(ValueError):
            url = urlsplit(text)
            is_http = url.scheme in ("http", "https") and url.hostname and url.port != 0
            if not text or (is_http and url.username is None):
                return text
        raise ValueError("give an OTLP/HTTP collector as http://HOST:4318, with no password")

    @field_validator("otlp_headers")
    @classmethod
    def _are_headers(cls, text: str) -> str:
        try:
            parse_headers(text)
        except Invalid:
            raise ValueError("write it as NAME=VALUE,NAME=VALUE") from None
        return text


def parse_headers(text: str) -> dict[str, str]:
    headers = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, value = (unquote(part).strip() for part in pair.partition("="))
        check_header(name if equals else "", value)
        headers[name] = value
    return headers
