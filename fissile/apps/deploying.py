"""Brings a server in line with an app, or takes the app away."""

from collections.abc import Iterator
from contextlib import suppress

from fissile.apps.compiling import ENVIRONMENT, ENVIRONMENT_SPEC, CompiledApp
from fissile.apps.trial import tried
from fissile.client import Client
from fissile.client.archives import Progress
from fissile.client.changes import Changes
from fissile.client.delayed import Delayed
from fissile.client.documents import Json, dig
from fissile.client.runs import Runs
from fissile.model.errors import Conflict, NotFound
from fissile.model.kinds import COLLECTIONS
from fissile.model.names import APP_LABEL, STAGE_LABEL
from fissile.specs.applying import Live, Outcome, commit, last_first
from fissile.specs.manifests import Key, Manifests

# An app makes none of these. The server's versions of a function go with the function.
_NEVER_OWNED = ("FunctionVersion", "Secret", "ConfigMap", "WorkflowRun")


def deploy(
    client: Client,
    app: CompiledApp,
    *,
    force: bool = False,
    take_over: bool = False,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Returns once the app serves. `force` lets it drop pending events."""
    live = _read_live(client)
    owned = _owned(live, app.name, app.stage)
    removed = [key for key in owned if key not in app.manifests.resources]
    _fit(app, live)
    _check(client, app, live, take_over)
    stranded = _stored_calls(client, removed)
    if stranded and not force:
        calls, advice = stranded[0]
        raise Conflict(f"this would leave {calls} unable to run; {advice}, or give --force")

    def apply(deleted: list[Key], dry_run: bool = False) -> list[Outcome]:
        changes = app.archives.fresh()
        for _, resource in app.manifests.resources.values():
            changes.add(resource, force=force)
        for key in last_first(deleted):
            changes.delete(*key, force=force)
        sender = client.warning_to(None) if dry_run else client
        return commit(sender, changes, app.manifests, dry_run=dry_run, progress=progress)

    planned = apply(removed, dry_run=True)
    is_new = any(
        key.kind in ("Package", "Function") and result in ("created", "updated")
        for key, result in planned
    )
    if is_new and not client.no_check:
        with tried(client, app, progress) as leftovers:
            apply([*removed, *leftovers])
    else:
        apply(removed)
    _warn_of(client, stranded)
    client.wait_for_rollout(app.name)
    # The plan, because the trial may have made the environment already.
    return planned


def undeploy(client: Client, name: str, stage: str) -> list[Outcome]:
    """Topics, state and secrets stay."""
    live = _read_live(client)
    changes = Changes()
    owned = _owned(live, name, stage)
    for key in last_first(owned):
        changes.delete(*key)
    if not changes.deletions:
        return []
    stranded = _stored_calls(client, owned)
    outcomes = commit(client, changes, Manifests())
    _warn_of(client, stranded)
    runs = Runs(client)
    # Runs finish, and are redriven, on their own code, which needs the environment.
    if any(next(runs.all(phase=it, limit=1), None) for it in ("Running", "Failed", "TimedOut")):
        return outcomes
    with suppress(Conflict, NotFound):
        if _has_default_environment(client):
            client.delete("Environment", ENVIRONMENT)
            outcomes.append(Outcome(Key("Environment", client.namespace, ENVIRONMENT), "deleted"))
    return outcomes


def _has_default_environment(client: Client) -> bool:
    """The next deploy could not bring back an operator's settings, such as a private index."""
    metadata = {"name": ENVIRONMENT, "namespace": client.namespace}
    changes = Changes()
    changes.add({"kind": "Environment", "metadata": metadata, "spec": ENVIRONMENT_SPEC})
    ((_, result),) = commit(client.warning_to(None), changes, Manifests(), dry_run=True)
    return result == "unchanged"


def routes_of(app: CompiledApp) -> Iterator[tuple[str, str, str]]:
    """The method, host and path of each route, as a user would write them."""
    for key, (_, resource) in app.manifests.resources.items():
        if key.kind == "HTTPTrigger":
            spec = resource["spec"]
            method = spec["methods"][0] if len(spec["methods"]) == 1 else "ANY"
            path = spec.get("prefix") or spec["relativeurl"]
            yield method, spec.get("host", ""), plain_path(path)


def plain_path(path: str) -> str:
    """An app's `/` is a template that matches nothing else."""
    return path.partition("{fissile-root")[0]


def _read_live(client: Client) -> Live:
    kinds = (kind for kind in COLLECTIONS if kind not in _NEVER_OWNED)
    return {Key.of(resource): resource for kind in kinds for resource in client.all(kind)}


def _label(resource: Json, name: str) -> str:
    return str(dig(resource, "metadata.labels", {}).get(name, ""))


def _owned(live: Live, name: str, stage: str) -> list[Key]:
    owned = [key for key, resource in live.items() if _label(resource, APP_LABEL) == name]
    for key in owned:
        if (other := _label(live[key], STAGE_LABEL)) != stage:
            how = f"with --stage {other}; give that" if other else "with no stage; leave it out"
            raise Conflict(f"the app {name!r} in namespace {key.namespace!r} was deployed {how}")
    return owned


def _fit(app: CompiledApp, live: Live) -> None:
    """Leaves alone what an operator has set: the shared environment, and a pause."""
    manifests = app.manifests
    for key, (document, resource) in list(manifests.resources.items()):
        if key.kind == "Environment" and key in live:
            del manifests.resources[key]
        elif dig(live.get(key), "spec.paused") and "paused" not in document.content["spec"]:
            resource["spec"]["paused"] = True
            manifests.warn(document, (), f"{key.kind} {key.name!r} stays paused")


def _check(client: Client, app: CompiledApp, live: Live, take_over: bool) -> None:
    manifests = app.manifests
    for key, (document, _) in manifests.resources.items():
        if key in live and _label(live[key], APP_LABEL) != app.name and not take_over:
            manifests.refuse(
                document,
                (),
                f"{key.kind} {key.name!r} exists, and is not this app's; "
                "rename one, or take it over with --allowconflicts",
            )
    exists: dict[tuple[str, str], bool] = {}
    for kind, name, document in app.configuration:
        if (kind, name) not in exists:
            exists[kind, name] = _exists(client, kind, name)
        if not exists[kind, name]:
            noun, namespace = kind.lower(), client.namespace
            manifests.refuse(
                document,
                (),
                f"there is no {noun} {name!r} in namespace {namespace!r}; create it with "
                f"`fissile {noun} create {name} -n {namespace} --from-literal KEY=VALUE`",
            )
    manifests.raise_errors()


def _exists(client: Client, kind: str, name: str) -> bool:
    try:
        client.get(kind, name)
    except NotFound:
        return False
    return True


def _stored_calls(client: Client, removed: list[Key]) -> list[tuple[str, str]]:
    """What would wait for a function that is gone, and what to do. The server guards events."""
    functions = [key.name for key in removed if key.kind == "Function"]
    rows = client.activity("async") if functions else ()
    backlogs = {(row["namespace"], row["name"]): row.get("backlog", 0) for row in rows}
    found = []
    for name in functions:
        pending = backlogs.get((client.namespace, name), 0)
        delayed = Delayed.calls(client.transport, client.namespace, name).first(1)[1]
        cancel = f"`fissile delayed cancel --function {name} -n {client.namespace} --all`"
        for count, kind, advice in (
            (pending, "pending", "deploy the function until they have run"),
            (delayed, "delayed", f"cancel them with {cancel}"),
        ):
            if count:
                calls = f"{count} {kind} call{'s' * (count != 1)} of function {name!r}"
                found.append((calls, advice))
    return found


def _warn_of(client: Client, stranded: list[tuple[str, str]]) -> None:
    if warn := client.transport.on_warning:
        for calls, advice in stranded:
            warn(f"this leaves {calls}, to run if it is deployed again; {advice}")
