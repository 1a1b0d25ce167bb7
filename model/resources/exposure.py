"""How a route is offered beyond the router: to browsers, and through an Ingress or a Gateway."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fissile.model.resources.fields import DurationOrZero, HeaderName, Text, shaped_like
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField

_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{_LABEL}(\.{_LABEL}){{0,126}}"

_Origin = Annotated[
    str,
    shaped_like(
        r"\*|[A-Za-z][-+.A-Za-z0-9]*://([-._A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?",
        "an origin; write * or a scheme and host with no path, such as https://app.example.com",
    ),
]
_OuterHost = Annotated[
    str, shaped_like(rf"\*|(\*\.)?{DNS_NAME}", "a host name in lower case", optional=True)
]
_OuterPath = Annotated[str, shaped_like(r"/\S*", "a path that starts with /", optional=True)]


class CorsConfig(Model):
    empty_means_on = True

    allow_origins: tuple[_Origin, ...] = ()
    allow_methods: tuple[HeaderName, ...] = ()
    allow_headers: tuple[HeaderName, ...] = ()
    expose_headers: tuple[HeaderName, ...] = ()
    allow_credentials: bool = False
    max_age: DurationOrZero | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.allow_credentials and "*" in self.allow_origins:
            raise InvalidField("allowCredentials", "cannot go with the origin *; list the origins")
        return self


class IngressConfig(Model):
    host: _OuterHost = ""
    path: _OuterPath = ""
    tls: str = ""
    annotations: dict[str, Text] = Field(default_factory=dict)


class GatewayParent(Model):
    name: str
    namespace: str = ""
    section_name: str = ""
    port: Annotated[int, Field(strict=True, ge=1, le=65_535)] | None = None


class Gateway(Model):
    parent_refs: tuple[GatewayParent, ...] = ()


class RouteConfig(Model):
    provider: Literal["ingress", "gateway"]
    hostnames: tuple[_OuterHost, ...] = ()
    path: _OuterPath = ""
    annotations: dict[str, Text] = Field(default_factory=dict)
    tls: str = ""
    gateway: Gateway | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.provider == "gateway":
            if self.gateway is None or not self.gateway.parent_refs:
                raise InvalidField("gateway.parentRefs", "is required for the gateway provider")
            if self.tls:
                raise InvalidField("tls", "is for ingress; set TLS on the Gateway's listener")
        return self
