"""Resources in memory, with an index of what refers to what."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol, TypeVar, cast

from fissile.model.names import APP_LABEL, has_wildcard
from fissile.model.resources.base import Resource
from fissile.model.resources.canary import CanaryConfig
from fissile.model.resources.configuration import ConfigMap, Secret
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.kinds import BY_KIND
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.model.resources.references import FunctionRef
from fissile.model.resources.topic_schema import TopicSchema
from fissile.model.resources.trigger import EventTrigger, Trigger
from fissile.model.resources.versions import DIGEST_PREFIX, FunctionAlias, FunctionVersion
from fissile.model.resources.workflow import Workflow

R = TypeVar("R", bound=Resource)

WILDCARD_LINK = "wildcard"
TOOLS_LINK = "tools"

_VARIABLE_NAME = re.compile(r"\{[-.\w]+(?=[:}])")


def topic_link(topic: str) -> str:
    return f"topic {topic}"


def tool_link(name: str) -> str:
    return f"tool {name}"


def archive_link(digest: str) -> str:
    return f"archive {digest}"


def route_link(trigger: HTTPTrigger) -> str:
    """The same for two routes that fit the same requests, whatever their variables are called."""
    spec = trigger.spec
    return f"route {spec.host} {bool(spec.prefix)} {_VARIABLE_NAME.sub('{', spec.path)}"


def topics_of(resource: Resource) -> set[str]:
    """The built-in topics that it names, without wildcards."""
    named: list[str] = []
    match resource:
        case MessageQueueTrigger(spec=spec) if spec.built_in:
            named = [spec.topic, *spec.outputs.values()]
        case EventTrigger():
            named = [*resource.spec.outputs.values()]
        case TopicSchema():
            named = [resource.spec.topic]
        case FunctionVersion():
            return topics_of(resource.as_function())
        case Function():
            policy = resource.spec.invocation
            topics = [to.topic for to in (policy.on_success, policy.on_failure) if to and to.topic]
            named = [*resource.spec.publishes, *(to.topic for to in topics if to.built_in)]
    return {topic for topic in named if not has_wildcard(topic)}


def trigger_key(canary: CanaryConfig) -> str:
    return BY_KIND[canary.spec.trigger_kind].key_for(canary.namespace, canary.spec.trigger)


def references_of(resource: Resource) -> list[FunctionRef]:
    """A trigger's function, a workflow's, or those that hear of a function's async calls."""
    match resource:
        case Trigger():
            return [resource.spec.function_ref]
        case Workflow():
            return resource.spec.references
        case Function():
            policy = resource.spec.invocation
            return [
                to.function for to in (policy.on_success, policy.on_failure) if to and to.function
            ]
    return []


def callees_of(reference: FunctionRef) -> list[tuple[type[Function | Workflow], str]]:
    if reference.workflow:
        return [(Workflow, reference.workflow)]
    return [(Function, name) for name in reference.names]


def release_links(resource: Resource) -> set[str]:
    """The keys of the versions and aliases that it uses."""
    references = references_of(resource)
    versions = [reference.version for reference in references]
    match resource:
        case FunctionAlias(spec=spec):
            versions = [spec.version, spec.secondary_version, resource.status.resolved_version]
        case CanaryConfig() if resource.status.status == "pending":
            versions = [resource.spec.old_function, resource.spec.new_function]
    namespace = resource.namespace
    return {
        *(FunctionVersion.key_for(namespace, name) for name in versions if name),
        *(FunctionAlias.key_for(namespace, it.alias) for it in references if it.alias),
    }


def _needs_of(function: Function) -> Iterator[str]:
    spec, namespace = function.spec, function.namespace
    yield Environment.key_for(namespace, spec.environment.name)
    yield from (Secret.key_for(namespace, name) for name in spec.secret_names)
    yield from (ConfigMap.key_for(namespace, name) for name in spec.config_map_names)
    yield from (archive_link(file.digest) for file in spec.files)


def links_of(resource: Resource) -> Iterator[str]:
    """The keys of the resources that it needs, and links for its topics, archives and route."""
    namespace = resource.namespace
    yield from map(topic_link, topics_of(resource))
    yield from release_links(resource)
    match resource:
        case Function(spec=spec):
            yield from _needs_of(resource)
            yield Package.key_for(namespace, spec.package.package_ref.name)
        case FunctionVersion():
            yield from _needs_of(resource.as_function())
            yield Function.key_for(namespace, resource.spec.function_name)
            yield archive_link(resource.spec.package_digest.removeprefix(DIGEST_PREFIX))
            if resource.own_package:
                yield Package.key_for(namespace, resource.own_package)
        case FunctionAlias():
            yield Function.key_for(namespace, resource.spec.function_name)
        case CanaryConfig() if resource.status.status == "pending":
            yield trigger_key(resource)
        case Package():
            yield Environment.key_for(namespace, resource.spec.environment.name)
            archives = (resource.spec.source, resource.spec.deployment)
            digests = [resource.status.archive, *(a.stored_digest for a in archives if a)]
            yield from (archive_link(digest) for digest in digests if digest)
        case Workflow() | Trigger():
            for reference in references_of(resource):
                yield from (kind.key_for(namespace, name) for kind, name in callees_of(reference))
    if isinstance(resource, Function) and resource.tool_name:
        yield from (TOOLS_LINK, tool_link(resource.tool_name))
    if isinstance(resource, HTTPTrigger):
        yield route_link(resource)
        if signature := resource.spec.signature:
            yield Secret.key_for(namespace, signature.secret)
    if isinstance(resource, MessageQueueTrigger) and has_wildcard(resource.spec.topic):
        yield WILDCARD_LINK


class Lookup(Protocol):
    # Whether instances are pods.
    on_kubernetes: bool

    def get(self, kind: type[R], namespace: str, name: str) -> R | None: ...

    def users(self, link: str, kind: type[R]) -> list[R]: ...


class Index:
    """Of resources that someone else keeps, and who calls `note` after each change."""

    def __init__(self, items: Mapping[str, Resource], on_kubernetes: bool = False) -> None:
        self.on_kubernetes = on_kubernetes
        self.items = items
        self._users: defaultdict[str, set[str]] = defaultdict(set)
        # The keys of each app's parts, by its namespace and name.
        self.apps: dict[tuple[str, str], set[str]] = {}

    def note(self, key: str, old: Resource | None, new: Resource | None) -> None:
        if old and (app := old.metadata.labels.get(APP_LABEL)):
            self.apps[old.namespace, app].discard(key)
            if not self.apps[old.namespace, app]:
                del self.apps[old.namespace, app]
        if new and (app := new.metadata.labels.get(APP_LABEL)):
            self.apps.setdefault((new.namespace, app), set()).add(key)
        for link in {*links_of(old)} if old else ():
            self._users[link].discard(key)
            if not self._users[link]:
                del self._users[link]
        for link in links_of(new) if new else ():
            self._users[link].add(key)

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        found = self.items.get(kind.key_for(namespace, name))
        return found if isinstance(found, kind) else None

    def users(self, link: str, kind: type[R]) -> list[R]:
        prefix = "" if kind is Resource else f"{kind.plural}."
        keys = (key for key in sorted(self._users.get(link, ())) if key.startswith(prefix))
        return cast(list[R], [self.items[key] for key in keys])

    def user_keys(self, link: str) -> Collection[str]:
        return self._users.get(link, ())

    def addresses(self, kind: type[Resource] = Resource) -> list[tuple[str, str]]:
        """Namespaces and names, which take no decoding."""
        parts = (key.split(".", 2) for key in self.items)
        return [(it[1], it[2]) for it in parts if kind is Resource or it[0] == kind.plural]

    def keys(self, kind: type[R], namespace: str | None = None, app: str = "") -> Iterator[str]:
        """By namespace and name. What is deleted before its turn is left out."""
        prefix = f"{kind.plural}." if namespace is None else kind.key_for(namespace, "")
        parts = (key for (_, name), keys in self.apps.items() if name == app for key in keys)
        keys = [key for key in (parts if app else self.items) if key.startswith(prefix)]
        return (key for key in sorted(keys, key=lambda key: key.split(".", 2)) if key in self.items)

    def each(self, kind: type[R], namespace: str | None = None) -> Iterator[R]:
        for key in self.keys(kind, namespace):
            if isinstance(found := self.items.get(key), kind):
                yield found

    def all(self, kind: type[R], namespace: str | None = None) -> list[R]:
        return list(self.each(kind, namespace))


class Catalog(Index):
    def __init__(self) -> None:
        self._kept: dict[str, Resource] = {}
        super().__init__(self._kept)

    def set(self, key: str, resource: Resource | None) -> None:
        self.note(key, self._kept.pop(key, None), resource)
        if resource:
            self._kept[key] = resource


class Draft:
    """A catalog as it would be after some changes."""

    def __init__(self, base: Lookup) -> None:
        self.on_kubernetes = base.on_kubernetes
        self._base = base
        self._written = Catalog()
        self._touched: dict[str, None] = {}

    def set(self, key: str, resource: Resource | None) -> None:
        self._written.set(key, resource)
        self._touched[key] = None

    def touches(self, key: str) -> bool:
        return key in self._touched

    def get(self, kind: type[R], namespace: str, name: str) -> R | None:
        holder = self._written if self.touches(kind.key_for(namespace, name)) else self._base
        return holder.get(kind, namespace, name)

    def users(self, link: str, kind: type[R]) -> list[R]:
        kept = [user for user in self._base.users(link, kind) if not self.touches(user.key)]
        return kept + self._written.users(link, kind)
