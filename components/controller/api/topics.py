"""Topics and their settings."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from fissile.components.controller.access.grants import Need
from fissile.components.controller.admission.changes import Deletion, Refusal, Write
from fissile.components.controller.admission.rules import name_some
from fissile.components.controller.api.endpoint import (
    Call,
    Endpoint,
    Query,
    Seconds,
    Shape,
    Switch,
    scoped,
    validated,
)
from fissile.components.controller.catalog import WILDCARD_LINK, topic_link
from fissile.model.errors import Conflict, Invalid
from fissile.model.names import check_topic
from fissile.model.resources.base import Resource
from fissile.model.resources.durations import parse_size
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.problems import InvalidResource
from fissile.model.resources.topic_schema import TopicSchema
from fissile.storage.topic_readers import reads
from fissile.storage.topics import Topic, TopicSettings, topic_stream


def _as_bytes(value: Any) -> Any:
    return parse_size(value) if isinstance(value, str) else value


class TopicChange(Shape):
    retention: Seconds | None = None
    size: Annotated[int, Field(lt=2**63), BeforeValidator(_as_bytes)] | None = None
    replicas: int | None = None
    duplicate_window: Seconds | None = None
    cloudevents: bool | None = None
    # An empty one removes the schema that was set this way.
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")

    def applied_to(self, settings: TopicSettings) -> TopicSettings:
        given = self.model_dump(exclude_none=True, exclude={"name", "json_schema"})
        return validated(TopicSettings, settings.model_dump() | given, "the topic")


class NewTopic(TopicChange):
    name: str


class Forcing(Query):
    force: Switch = False


class Subscriber(Shape):
    namespace: str
    name: str
    function: str


class DeclaredSchema(Shape):
    namespace: str
    name: str


class TopicInfo(Topic):
    model_config = ConfigDict(serialize_by_alias=True)

    triggers: list[Subscriber]
    # Each TopicSchema that its events must fit; the first one's schema; and an event that fits all.
    schemas: list[DeclaredSchema] = []
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    example: Any = None


def topic_name(call: Call) -> str:
    return check_topic(call.request.match_info["name"])


async def index(call: Call, query: Query) -> list[TopicInfo]:
    await call.services.store.sync()
    return [
        _describe(call, topic)
        for topic in await call.services.topics.all()
        if call.grant.allows(Need("read", "topic", topic.name))
    ]


async def create(call: Call, query: Query) -> TopicInfo:
    wanted = await call.body(NewTopic)
    call.grant.require(Need("write", "topic", wanted.name))
    settings = wanted.applied_to(TopicSettings())
    await _set_schema(call, query, check_topic(wanted.name), wanted.json_schema, dry_run=True)
    if not await call.services.topics.ensure(wanted.name, settings):
        raise Conflict(f"topic {wanted.name!r} already exists; see `fissile topic update`")
    await _set_schema(call, query, wanted.name, wanted.json_schema)
    await _take_effect(call, wanted.name)
    return await _info(call, wanted.name)


async def read(call: Call, query: Query) -> TopicInfo:
    return await _info(call, topic_name(call))


async def update(call: Call, query: Forcing) -> TopicInfo:
    topics, name = call.services.topics, topic_name(call)
    change = await call.body(TopicChange)
    before = (await topics.info(name)).settings
    settings = change.applied_to(before)
    if settings != before:
        # So that a schema that is refused leaves the settings as they were.
        await _set_schema(call, query, name, change.json_schema, dry_run=True)
    await topics.configure(name, settings)
    await _set_schema(call, query, name, change.json_schema)
    await _take_effect(call, name)
    return await _info(call, name)


async def delete(call: Call, query: Forcing) -> None:
    services, name = call.services, topic_name(call)
    async with services.store.lock:
        await services.store.sync()
        own = _own_schema(call, name)
        if users := [
            it for it in services.store.catalog.users(topic_link(name), Resource) if it != own
        ]:
            raise Conflict(f"topic {name!r} is named by {name_some(users)}; change or delete that")
        call.warnings += await services.applier.backlogs.check_topic_deletion(name, query.force)
        await services.topics.delete(name)
        await services.starts.forget(name)
    await _set_schema(call, query, name, {} if own else None)
    await _take_effect(call, name)


def _own_schema(call: Call, topic: str) -> TopicSchema | None:
    """The one that stands for the topic's `schema` setting."""
    declared = call.services.store.catalog.users(topic_link(topic), TopicSchema)
    return next((it for it in declared if it.name == _own_name(topic)), None)


def _own_name(topic: str) -> str:
    return topic_stream(topic)


async def _set_schema(
    call: Call, query: Query, topic: str, schema: dict[str, Any] | None, dry_run: bool = False
) -> None:
    """None changes nothing."""
    if schema is None:
        return
    services = call.services
    await services.store.sync()
    own, name = _own_schema(call, topic), _own_name(topic)
    namespace = own.namespace if own else call.grant.namespace or query.home
    document = {"metadata": {"name": name}, "spec": {"topic": topic, "schema": schema}}
    write = Write(TopicSchema, namespace, document, force=getattr(query, "force", False))
    changes = ([write], []) if schema else ([], [Deletion(TopicSchema, namespace, name)])
    try:
        verdict = await services.applier.apply(*changes, dry_run=dry_run)
    except Refusal as refusal:
        error = refusal.error
        if isinstance(error, InvalidResource):
            raise Invalid(f"the schema: {error.problems[0].message}") from None
        raise error from None
    declared = services.store.catalog.users(topic_link(topic), TopicSchema)
    if not dry_run:
        call.warnings += verdict.warnings
        if others := [it for it in declared if it.name != name]:
            call.warnings.append(f"its events must also fit {name_some(others)}")


async def _take_effect(call: Call, name: str) -> None:
    call.warnings += await call.services.barrier.after_writing([], [name])
    await call.services.plans.sync()


async def _info(call: Call, name: str) -> TopicInfo:
    await call.services.store.sync()
    return _describe(call, await call.services.topics.info(name))


def _describe(call: Call, topic: Topic) -> TopicInfo:
    catalog = call.services.store.catalog
    links = (topic_link(topic.name), WILDCARD_LINK)
    candidates = {it.key: it for link in links for it in catalog.users(link, MessageQueueTrigger)}
    triggers = [
        Subscriber(namespace=it.namespace, name=it.name, function=it.spec.function_ref.name)
        for _, it in sorted(candidates.items())
        if reads(it, topic.name) and call.grant.allows(Need("read", "namespace", it.namespace))
    ]
    schemas = call.services.plans.schemas
    plans = [plan for _, plan in sorted(schemas.typed.get(topic.name, {}).items())]
    return TopicInfo(
        **dict(topic),
        triggers=triggers,
        schemas=[DeclaredSchema(namespace=it.namespace, name=it.name) for it in plans],
        schema=plans[0].document if plans else None,
        example=schemas.example(topic.name),
    )


_ONE = "/v2/topics/{name}"

ENDPOINTS = scoped(
    "topic",
    Endpoint("GET", "/v2/topics", "List topics", index, answer=list[TopicInfo], scope="shared"),
    Endpoint(
        "POST",
        "/v2/topics",
        "Create a topic",
        create,
        Query,
        NewTopic,
        TopicInfo,
        201,
        scope="shared",
    ),
    Endpoint("GET", _ONE, "Describe a topic", read, answer=TopicInfo),
    Endpoint("PATCH", _ONE, "Change a topic's settings", update, Forcing, TopicChange, TopicInfo),
    Endpoint("DELETE", _ONE, "Delete a topic with its events", delete, Forcing),
)
