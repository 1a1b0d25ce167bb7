"""Builds and loads an app under other names, so that code which cannot serve changes nothing."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fissile.apps.compiling import CompiledApp
from fissile.client import Client
from fissile.client.archives import Progress
from fissile.client.documents import Json, dig, merged, put
from fissile.client.transport import WRITE_TIMEOUT
from fissile.model.errors import FissileError, NotServing
from fissile.specs.applying import last_first
from fissile.specs.manifests import Key, Manifest

# The fields of a Function on which its load depends.
_LOADED_WITH = ("environment", "secrets", "configmaps", "files", "env", "envFrom", "resources")
# Not the rest of the strategy, which may keep instances running.
_LOAD_TIMEOUT = "InvokeStrategy.ExecutionStrategy.SpecializationTimeout"


def is_trial(function: str) -> bool:
    return bool(re.search(r"-trial-[0-9a-f]{4}-\d+$", function))


@contextmanager
def tried(client: Client, app: CompiledApp, progress: Progress | None) -> Iterator[list[Key]]:
    """Gives the trial's resources, for the real change to delete. After a failure, this does."""
    client = client.warning_to(None)
    name = f"{app.name}-trial-{secrets.token_hex(2)}"
    resources: list[Json] = []
    handlers: dict[str, Manifest] = {}
    for key, manifest in app.manifests.resources.items():
        if key.kind == "Environment":
            resources.append(manifest.resource)
        elif key.kind == "Package":
            resources.append(merged(manifest.resource, {"metadata": {"name": name}}))
        elif key.kind == "Function":
            # Handlers share their code, so one load stands for all that are set up alike.
            spec = manifest.resource["spec"]
            own = {field: spec[field] for field in (*_LOADED_WITH, "state") if field in spec}
            put(own, _LOAD_TIMEOUT, dig(spec, _LOAD_TIMEOUT, 0))
            handlers.setdefault(json.dumps(own), manifest)
    functions = {f"{name}-{index}": each for index, each in enumerate(handlers.items())}
    for function, (spec_text, manifest) in functions.items():
        package = {"packageref": {"name": name}, "functionName": f"{app.entry}#"}
        resource = merged(manifest.resource, {"metadata": {"name": function}})
        resources.append(resource | {"spec": json.loads(spec_text) | {"package": package}})

    keys = [Key.of(resource) for resource in resources]
    try:
        changes = app.archives.fresh()
        for resource in resources:
            changes.add(resource)
        changes.apply(client, progress=progress)
        client.wait_for_rollout(name)
        for function, (_, manifest) in functions.items():
            _load(client, function, manifest)
        yield [key for key in keys if key.kind != "Environment"]
    except BaseException as error:
        for key in last_first(keys):
            # An environment that something else has begun to use stays.
            with suppress(FissileError):
                client.delete(key.kind, key.name)
        if isinstance(error, NotServing):
            raise NotServing(str(error).replace(name, app.name)) from None
        raise


def _load(client: Client, function: str, handler: Manifest) -> None:
    with client.invoke(function, timeout=WRITE_TIMEOUT) as answer:
        status, text = answer.status, answer.read().decode(errors="replace")
    if status != 204:
        with suppress(ValueError, AttributeError, KeyError):
            failure = json.loads(text)
            text = failure.get("detail") or failure["message"]
        name = handler.resource["metadata"]["name"]
        raise NotServing(
            f"{handler.document.where()}: function {name!r} does not load, so nothing has "
            f"changed:\n{text.strip().replace(function, name)}"
        )
