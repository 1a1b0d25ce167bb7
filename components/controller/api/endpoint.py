"""What an endpoint declares, and what its handler is given."""

import base64
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import orjson
from aiohttp import web
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fissile.components.controller.access.grants import Action, Grant, Scope
from fissile.components.controller.services import Services
from fissile.model.errors import Invalid, TooLarge
from fissile.model.names import check_name
from fissile.model.record import LazyModel
from fissile.model.resources.base import DEFAULT_NAMESPACE
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import OptionalName
from fissile.model.resources.problems import InvalidResource, problems_of

M = TypeVar("M", bound=BaseModel)

JSON = "application/json"
NDJSON = "application/x-ndjson"
BYTES = "application/octet-stream"
TEXT = "text/plain"

LARGEST_JSON = 64 << 20
_CENTURY = 100 * 365 * 86_400


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return parse_duration(value)


Seconds = Annotated[float, Field(ge=0, le=_CENTURY), BeforeValidator(_as_seconds)]
Switch = Annotated[bool, BeforeValidator(lambda value: True if value == "" else value)]
FromOne = Annotated[int, Field(ge=1, lt=2**63)]


class Shape(LazyModel):
    """A request's parameters or body, or an answer."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Query(Shape):
    namespace: OptionalName = ""

    @property
    def home(self) -> str:
        """The namespace of a single object."""
        return self.namespace or DEFAULT_NAMESPACE


class Content(Shape):
    """One of the two."""

    data: str | None = None
    data_base64: str | None = None


def content(body: bytes) -> dict[str, str]:
    try:
        return {"data": body.decode()}
    except UnicodeDecodeError:
        return {"data_base64": base64.b64encode(body).decode()}


def validated(model: type[M], given: object, what: str) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InvalidResource(what, problems_of(error)) from None


@dataclass
class Call:
    request: web.Request
    services: Services
    grant: Grant
    warnings: list[str] = field(default_factory=list)
    # Set once a streamed answer has begun, and the status can no longer change.
    stream: web.StreamResponse | None = None

    @property
    def name(self) -> str:
        return check_name(self.request.match_info["name"])

    @property
    def abandoned(self) -> bool:
        transport = self.request.transport
        return transport is None or transport.is_closing()

    async def chunks(self, limit: float, what: str) -> AsyncIterator[bytes]:
        size = 0
        announced = self.request.content_length or 0
        while announced <= limit and (chunk := await self.request.content.readany()):
            size += len(chunk)
            if size > limit:
                break
            yield chunk
        if max(size, announced) > limit:
            raise TooLarge(f"{what} holds at most {limit / 2**20:g} MiB")

    async def read(self, limit: int, what: str) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(limit, what)])

    async def document(self) -> dict[str, Any]:
        text = await self.read(LARGEST_JSON, "a request")
        try:
            document = orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
        except orjson.JSONDecodeError as error:
            raise Invalid(f"the body must be a JSON object: {error}") from None
        if not isinstance(document, dict):
            raise Invalid("the body must be a JSON object, in curly braces")
        return document

    async def body(self, model: type[M]) -> M:
        return validated(model, await self.document(), "the request")

    async def begin(
        self, media_type: str, headers: dict[str, str] | None = None
    ) -> web.StreamResponse:
        stream = web.StreamResponse(headers={"Content-Type": media_type, **(headers or {})})
        await stream.prepare(self.request)
        self.stream = stream
        return stream


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    summary: str
    # Returns a response, or a value to send as JSON, or None for an empty answer.
    handler: Callable[[Call, Any], Awaitable[object]]
    query: type[Query] = Query
    # Each is a type that describes JSON, or a media type.
    body: object = None
    answer: object = None
    status: int = 200
    public: bool = False
    # What the handler touches. For "namespace" it must keep to `query.namespace` if that is set,
    # and for "topic" to the one in the path. With no scope, it takes the server's own token.
    scope: Scope | None = None
    # By default "read" for GET and HEAD, and "write" for the rest.
    action: Action | None = None

    @property
    def needs(self) -> Action:
        if self.scope is None:
            return "admin"
        return self.action or ("read" if self.method in ("GET", "HEAD") else "write")


def scoped(scope: Scope, *endpoints: Endpoint, action: Action | None = None) -> list[Endpoint]:
    """The endpoints, with this scope and action where they declare none."""
    return [replace(it, scope=it.scope or scope, action=it.action or action) for it in endpoints]
