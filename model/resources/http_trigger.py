"""HTTPTrigger: a route to a function."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from fissile.model import defaults
from fissile.model.delays import LONGEST_DELAY
from fissile.model.errors import Invalid
from fissile.model.resources.base import Status
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.exposure import DNS_NAME, CorsConfig, IngressConfig, RouteConfig
from fissile.model.resources.fields import (
    WEEK,
    Method,
    OptionalHeaderName,
    checked_by,
    duration_within,
    shaped_like,
)
from fissile.model.resources.filters import FieldPath
from fissile.model.resources.flow import PerKey
from fissile.model.resources.methods import expand_methods
from fissile.model.resources.model import Model
from fissile.model.resources.patterns import Pattern
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.references import FunctionRef, RunId, check_run_id
from fissile.model.resources.signature import Signature
from fissile.model.resources.trigger import Trigger

RESERVED_PATHS = frozenset({"/router-healthz", "/readyz", "/_version", "/auth/login"})
FUNCTION_URL_PREFIX = "/fission-function/"
RESULT_URL_PREFIX = "/fissile-result/"


def _check_route_path(path: str) -> None:
    if not path.startswith("/"):
        raise Invalid(f"{path[:80]!r} must start with /")
    if path == "/":
        raise Invalid("url with only root path is not allowed")
    if ".." in path.split("/"):
        raise Invalid(f"{path[:80]!r} must not have a '..' segment")
    if path in RESERVED_PATHS or f"{path}/".startswith((FUNCTION_URL_PREFIX, RESULT_URL_PREFIX)):
        raise Invalid(f"{path[:80]!r} belongs to the router; choose another path")
    Pattern.parse(path)


_RoutePath = Annotated[str, checked_by(_check_route_path, optional=True)]


def _expanded(methods: Any) -> Any:
    if isinstance(methods, list | tuple) and all(isinstance(one, str) for one in methods):
        return tuple(expand_methods(methods))
    return methods


class Deduplicate(Model):
    """Async calls run once for each `header`, JSON `field`, or CloudEvent source and id."""

    header: OptionalHeaderName = ""
    field: Annotated[str, checked_by(FieldPath.parse, optional=True)] = ""
    cloudevents: bool = False
    window: Annotated[str, duration_within(most=WEEK)] = defaults.ROUTE_DUPLICATE_WINDOW

    @property
    def window_seconds(self) -> float:
        return parse_duration(self.window)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.header, self.field, self.cloudevents))) != 1:
            raise Invalid("give exactly one of header and field, or else cloudevents")
        return self


class HTTPTriggerSpec(PerKey):
    function_ref: FunctionRef = Field(alias="functionref")
    run_id: RunId = ""
    relative_url: _RoutePath = Field(default="", alias="relativeurl")
    prefix: _RoutePath = ""
    keep_prefix: bool = False
    methods: Annotated[tuple[Method, ...], BeforeValidator(_expanded)] = ()
    method: Method | None = None
    host: Annotated[
        str, shaped_like(f"{DNS_NAME}(:[0-9]{{1,5}})?", "a host name in lower case", optional=True)
    ] = ""
    invocation_mode: Literal["", "sync", "async"] = ""
    deduplicate: Deduplicate | None = None
    delay: Annotated[str, duration_within(zero=True, most=LONGEST_DELAY)] | None = None
    cors_config: CorsConfig | None = None
    skip_login: bool = False
    signature: Signature | None = None
    create_ingress: bool = Field(default=False, alias="createingress")
    ingress_config: IngressConfig | None = Field(default=None, alias="ingressconfig")
    route_config: RouteConfig | None = None

    @property
    def path(self) -> str:
        """The template that requests are matched against. A prefix wins over a relative URL."""
        return self.prefix or self.relative_url

    @property
    def all_methods(self) -> tuple[str, ...]:
        older = () if self.method is None else (self.method,)
        return tuple(dict.fromkeys((*self.methods, *older)))

    @property
    def is_async(self) -> bool:
        return self.invocation_mode == "async"

    @property
    def delay_seconds(self) -> float:
        return parse_duration(self.delay or "0")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.path:
            raise InvalidField("relativeurl", "is required, unless a prefix is given")
        check_run_id(self.run_id, self.function_ref)
        if self.function_ref.workflow and self.invocation_mode:
            raise InvalidField("invocationMode", "must be empty: a run is always answered by 202")
        for field in ("deduplicate", "delay", *PerKey.model_fields):
            if getattr(self, field) not in (None, "") and not self.is_async:
                raise InvalidField(to_camel(field), "needs invocationMode async")
        return self


class HTTPTrigger(Trigger):
    plural = "httptriggers"
    noun = "HTTP trigger"

    kind: Literal["HTTPTrigger"] = "HTTPTrigger"
    spec: HTTPTriggerSpec
    status: Status = Field(default_factory=Status)

    def advice(self) -> Iterator[str]:
        if not self.spec.all_methods:
            yield "spec.methods is empty, so this route matches no request"
        if self.spec.relative_url not in ("", self.spec.path):
            yield "spec.relativeurl is ignored, because spec.prefix is set"
