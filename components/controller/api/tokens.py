"""Limited tokens, and what the caller's own allows."""

from typing import Annotated, Literal

from pydantic import Field

from fissile.components.controller.access.grants import Access, Grant
from fissile.components.controller.access.tokens import Tokens
from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Seconds, Shape
from fissile.model.errors import Invalid
from fissile.model.names import check_topic
from fissile.model.resources.fields import Name, OptionalName

MOST_TOPICS = 100


class NewToken(Shape):
    name: Name
    access: Literal["read", "publish", "tools", "write"]
    namespace: OptionalName = ""
    topics: Annotated[list[str], Field(max_length=MOST_TOPICS)] = []
    lifetime: Seconds | None = None


class GrantInfo(Shape):
    name: str
    access: Access
    namespace: str
    topics: list[str]


class TokenInfo(GrantInfo):
    created: float
    expires: float | None


class IssuedToken(TokenInfo):
    token: str


async def create(call: Call, query: Query) -> IssuedToken:
    wanted = await call.body(NewToken)
    # Ignoring it would give a wider token than was asked for.
    namespace = wanted.namespace or query.namespace
    if query.namespace not in ("", namespace):
        raise Invalid(f"the namespace differs from {query.namespace!r} in the URL; make them agree")
    if wanted.access == "publish" and namespace:
        raise Invalid("topics belong to no namespace; limit a publishing token by its topics")
    if wanted.access == "tools" and wanted.topics:
        raise Invalid("tools belong to no topic; limit a token for tools by its namespace")
    if wanted.lifetime == 0:
        raise Invalid("the token would expire at once; give a longer lifetime, or none")
    topics = tuple(check_topic(pattern, wildcards=True) for pattern in wanted.topics)
    grant = Grant(wanted.name, wanted.access, namespace, topics)
    stored, text = await Tokens(call.services.bus).create(grant, wanted.lifetime)
    return IssuedToken(**stored.model_dump(exclude={"sha256"}), token=text)


async def index(call: Call, query: Query) -> list[TokenInfo]:
    return [
        TokenInfo.model_validate(stored, from_attributes=True)
        for stored in await Tokens(call.services.bus).all()
        if query.namespace in ("", stored.namespace)
    ]


async def revoke(call: Call, query: Query) -> None:
    await Tokens(call.services.bus).revoke(call.name)


async def own(call: Call, query: Query) -> GrantInfo:
    return GrantInfo.model_validate(call.grant, from_attributes=True)


ENDPOINTS = [
    Endpoint("GET", "/v2/tokens", "List limited tokens", index, answer=list[TokenInfo]),
    Endpoint("POST", "/v2/tokens", "Create one", create, Query, NewToken, IssuedToken, 201),
    Endpoint("DELETE", "/v2/tokens/{name}", "Revoke a token", revoke),
    Endpoint(
        "GET",
        "/v2/token",
        "See what this token allows",
        own,
        answer=GrantInfo,
        scope="shared",
        action="any",
    ),
]
