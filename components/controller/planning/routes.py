"""An HTTP trigger as the route that routers serve."""

from fissile.components.controller.catalog import Lookup, callees_of, route_link
from fissile.components.controller.support import why_idle
from fissile.model import defaults, plans
from fissile.model.errors import Invalid
from fissile.model.resources.configuration import Secret
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.http_trigger import HTTPTrigger, HTTPTriggerSpec
from fissile.model.resources.trigger import creation_order
from fissile.model.targets import target_of
from fissile.model.webhooks import keys_of


def route_of(trigger: HTTPTrigger, resources: Lookup) -> plans.Route | None:
    """None while it has no function to call."""
    spec, namespace = trigger.spec, trigger.namespace
    reference, once = spec.function_ref, spec.deduplicate
    if why_idle(trigger, resources.on_kubernetes) or not any(
        resources.get(kind, namespace, name) for kind, name in callees_of(reference)
    ):
        return None
    deduplicate = None
    if once:
        deduplicate = plans.Deduplication(
            header=once.header,
            field=once.field,
            cloudevents=once.cloudevents,
            window=once.window_seconds,
        )
    return plans.Route(
        namespace=namespace,
        name=trigger.name,
        uid=trigger.metadata.uid,
        created=creation_order(trigger)[0],
        host=spec.host,
        path=spec.path,
        is_prefix=bool(spec.prefix),
        keep_prefix=spec.keep_prefix,
        methods=spec.all_methods,
        target=target_of(namespace, reference, spec.run_id),
        asynchronous=spec.is_async,
        synchronous=spec.invocation_mode == "sync",
        delay=spec.delay_seconds,
        deduplicate=deduplicate,
        flow=spec.flow,
        cors=_cors(spec),
        # A sender of webhooks has no token. Its signature takes that place.
        skip_login=spec.skip_login or spec.signature is not None,
        signature=_signature(trigger, resources),
    )


def _signature(trigger: HTTPTrigger, resources: Lookup) -> plans.Signature | None:
    wanted = trigger.spec.signature
    if wanted is None:
        return None
    secret = resources.get(Secret, trigger.namespace, wanted.secret)
    return plans.Signature(
        type=wanted.type,
        secret=wanted.secret,
        keys=wanted.keys,
        secret_version=secret.version if secret else "",
        tolerance=wanted.tolerance_seconds,
        header=wanted.header,
        algorithm=wanted.algorithm or defaults.SIGNATURE_ALGORITHM,
        encoding=wanted.encoding or "hex",
        prefix=wanted.prefix,
    )


def why_keyless(trigger: HTTPTrigger, resources: Lookup) -> str:
    """Empty unless it is to check signatures, and has no key for that."""
    if signature := _signature(trigger, resources):
        secret = resources.get(Secret, trigger.namespace, signature.secret)
        try:
            keys_of(signature, secret.files() if secret else None)
        except Invalid as error:
            return str(error)
    return ""


def _cors(spec: HTTPTriggerSpec) -> plans.Cors | None:
    config = spec.cors_config
    if config is None:
        return None
    return plans.Cors(
        # Browsers write an origin in lower case.
        origins=tuple(origin.lower() for origin in config.allow_origins),
        methods=config.allow_methods or spec.all_methods,
        headers=config.allow_headers,
        exposed_headers=config.expose_headers,
        credentials=config.allow_credentials,
        max_age=int(parse_duration(config.max_age)) if config.max_age else None,
    )


def conflicts_of(trigger: HTTPTrigger, resources: Lookup) -> list[HTTPTrigger]:
    """The other routes with its host and path, and one of its methods."""
    methods = set(trigger.spec.all_methods)
    return [
        other
        for other in resources.users(route_link(trigger), HTTPTrigger)
        if other.key != trigger.key and not methods.isdisjoint(other.spec.all_methods)
    ]


def describe_conflict(trigger: HTTPTrigger, other: HTTPTrigger) -> str:
    shared = ",".join(name for name in trigger.spec.all_methods if name in other.spec.all_methods)
    place = "" if other.namespace == trigger.namespace else f" in namespace {other.namespace}"
    return (
        f"HTTPTrigger with same Host, URL & method already exists ({other.name}{place}): "
        f"{shared} {other.spec.host}{other.spec.path}; delete that route, or choose another URL "
        "or method"
    )
