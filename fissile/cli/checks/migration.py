"""Reads a cluster that runs Fission, and lists what would not carry over. It writes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from fissile.cli.checks import Finding
from fissile.components.controller.catalog import Index
from fissile.components.controller.kubernetes import translation
from fissile.components.controller.planning.routes import conflicts_of, describe_conflict
from fissile.components.controller.support import Effect, gaps_in
from fissile.kube.client import Kube, Selection
from fissile.kube.kinds import NAMESPACES, Kind, Object, fission_kind
from fissile.kube.pods import images
from fissile.kube.pods.labels import label
from fissile.kube.pods.manifests import PodSpecs
from fissile.kube.pods.settings import PodSettings
from fissile.kube.settings import KubeSettings
from fissile.model.errors import Forbidden, Invalid, NotFound
from fissile.model.resources.base import FissionResource, Resource
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.kinds import KINDS
from fissile.model.resources.languages import LANGUAGES
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.model.resources.trigger import creation_order
from fissile.model.resources.workflow_run import WorkflowRun
from fissile.model.signer import Signer

_TENANTS = fission_kind("FissionTenant", "fissiontenants")
_OURS = dict.fromkeys(LANGUAGES, "fissile")


def check_cluster(context: str) -> Iterator[Finding]:
    listed, made_by_chart = asyncio.run(_read(context))
    resources: dict[str, Resource] = {}
    # One finding for each cause, with all the objects that it concerns.
    concerned: defaultdict[Finding, list[str]] = defaultdict(list)
    for kind in KINDS:
        for found in listed.get(kind.__name__, ()):
            name = f"{kind.noun} {found['metadata']['namespace']}/{found['metadata']['name']}"
            try:
                warnings = kind.parse(translation.document_of(found))[1]
                resource = translation.resource_of(kind, found)
            except Invalid as error:
                concerned[Finding("fault", str(error), "change it with kubectl")].append(name)
                continue
            resources[resource.key] = translation.with_progress(resource, found)
            for warning in warnings:
                concerned[Finding("notice", warning)].append(name)
    index = Index(resources, on_kubernetes=True)
    for key, resource in resources.items():
        index.note(key, None, resource)
    namespaces = sorted({resource.namespace for resource in resources.values()} - {"default"})
    settings = PodSettings(
        fetcher_image="fissile", runtime_images=_OURS, builder_images=_OURS, namespaces=namespaces
    )
    specs = PodSpecs(settings, Signer(b""))
    for resource in resources.values():
        for finding in _findings(resource, index, specs):
            concerned[finding].append(f"{resource.noun} {resource.namespace}/{resource.name}")
    for tenant in listed.get(_TENANTS.name, ()):
        fix = "list its namespace in the chart's `namespaces`; its pods then run in that namespace"
        finding = Finding("notice", "Fissile has no tenants", fix)
        concerned[finding].append(f"tenant {tenant['metadata']['name']}")

    for name in made_by_chart:
        fix = "give Fissile's functionNamespace and builderNamespace other names"
        finding = Finding("notice", "uninstalling Fission deletes it, and all pods in it", fix)
        concerned[finding].append(f"namespace {name}")

    total = sum(map(len, listed.values()))
    faulty = {name for it, names in concerned.items() if it.level == "fault" for name in names}
    yield Finding("fine", f"{total - len(faulty)} of {total} objects can be served")
    if namespaces:
        fix = f"install the chart with --set 'namespaces={{{','.join(namespaces)}}}'"
        yield Finding("notice", "there are objects outside the namespace default", fix)
    for finding, names in sorted(concerned.items()):
        yield finding._replace(text=f"{', '.join(names)}: {finding.text}")


async def _read(context: str) -> tuple[dict[str, list[Object]], list[str]]:
    kinds = [translation.kind_in_cluster(it) for it in KINDS if issubclass(it, FissionResource)]
    async with Kube.connect(KubeSettings(kube_context=context)) as kube:
        listed = {kind.name: await _list(kube, kind) for kind in (*kinds, _TENANTS)}
        if listed["Function"] is None:
            raise NotFound(f"{kube.server} has no Fission; name its cluster with --kube-context")
        made_by_chart = await _namespaces_of_chart(kube)
    return {name: items or [] for name, items in listed.items()}, made_by_chart


async def _namespaces_of_chart(kube: Kube) -> list[str]:
    # The rest of the check needs no right to list namespaces.
    with suppress(Forbidden):
        found = await kube.list(Selection(NAMESPACES, labels="chart"))
        made = (it for it in found.items if label(it, "chart").startswith("fission-"))
        return [it["metadata"]["name"] for it in made]
    return []


async def _list(kube: Kube, kind: Kind) -> list[Object] | None:
    try:
        return (await kube.list(Selection(kind))).items
    except NotFound:
        # An older Fission has fewer kinds.
        return None


def _findings(resource: Resource, index: Index, specs: PodSpecs) -> Iterator[Finding]:
    for gap in gaps_in(resource, on_kubernetes=True):
        yield Finding("fault" if gap.effect is Effect.IDLE else "notice", gap.message)
    try:
        match resource:
            case Environment():
                yield from _of_environment(resource, specs)
            case Package():
                yield from _of_package(resource, index, specs.settings)
            case Function():
                yield from _of_function(resource, index, specs)
            case HTTPTrigger():
                for other in conflicts_of(resource, index):
                    if creation_order(other) < creation_order(resource):
                        yield Finding("fault", describe_conflict(resource, other))
            case MessageQueueTrigger():
                yield from _of_subscription(resource)
            case WorkflowRun() if resource.status.phase in ("Pending", "Running"):
                yield Finding("fault", "its progress stays in Fission", "let it end, or cancel it")
    except Invalid as error:
        yield Finding("fault", str(error))


def _of_environment(environment: Environment, specs: PodSpecs) -> Iterator[Finding]:
    spec = environment.spec
    pods = [specs.runtime(environment, "", "single")]
    pods += [specs.builder(environment, "")] if spec.builder.image else []
    if _is_replaced(environment, specs.settings):
        fix = "to keep Fission's, give its image a tag"
        yield Finding("notice", "Fissile's image runs in place of Fission's", fix)
    if any(map(images.is_root, pods)):
        fix = "its pods' namespace must not enforce the restricted Pod Security Standard"
        yield Finding("notice", "it has an image that runs as root", fix)
    parts = spec.runtime.pod_spec, spec.builder.pod_spec
    if spec.image_pull_secret or any((part or {}).get("volumes") for part in parts):
        yield from _of_references(environment)


def _of_references(resource: Resource) -> Iterator[Finding]:
    if resource.namespace == "default":
        yield Finding(
            "notice",
            "its pull secret and volumes must exist where its pods run",
            "make them in the chart's functionNamespace and builderNamespace, or set those to "
            "where they are",
        )


def _of_package(package: Package, index: Index, settings: PodSettings) -> Iterator[Finding]:
    spec = package.spec
    if any(it and it.is_in_fissions_storage for it in (spec.source, spec.deployment)):
        yield Finding(
            "notice",
            "its code is in Fission's storage service",
            "keep that running, and open to unsigned requests, until the package is Ready",
        )
    environment = index.get(Environment, package.namespace, spec.environment.name)
    if spec.source and spec.deployment and environment and _is_replaced(environment, settings):
        yield Finding(
            "notice",
            "it was built for Fission's image, so compiled code in it may not load in Fissile's",
            "remove spec.deployment after the move, and it is built again",
        )


def _of_function(function: Function, index: Index, specs: PodSpecs) -> Iterator[Finding]:
    spec = function.spec
    environment = index.get(Environment, function.namespace, spec.environment.name)
    if spec.executor_type == "container":
        specs.container(function)
    elif spec.executor_type == "newdeploy" and environment:
        specs.runtime(environment, "", "replica", function)
    if spec.executor_type != "poolmgr":
        if (spec.pod_spec or {}).keys() & {"volumes", "imagePullSecrets"}:
            yield from _of_references(function)
        if spec.requests_per_pod == 1:
            fix = "raise --requestsperpod if it can take more"
            yield Finding("notice", "each router sends a replica one call at a time", fix)
    if spec.state:
        fix = "copy the keys that it needs with `fissile fn state set`"
        yield Finding("notice", "its state stays in Fission's database", fix)


def _of_subscription(trigger: MessageQueueTrigger) -> Iterator[Finding]:
    spec = trigger.spec
    if not spec.outside:
        fix = "stop its publishers, and let Fission finish them"
        yield Finding("notice", "events that wait in Fission's topic are not moved", fix)
    elif spec.outside == "kafka" and not spec.metadata.get("consumerGroup"):
        yield Finding(
            "notice",
            "it gets a new consumer group, and skips what arrives during the move",
            "to go on where Fission stops, set spec.metadata.consumerGroup to the trigger's uid",
        )


def _is_replaced(environment: Environment, settings: PodSettings) -> bool:
    named = environment.spec.runtime.image
    return bool(named) and settings.image("function", named, environment.spec.language) != named
