"""`fissile deploy` and `fissile undeploy`"""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fissile.apps import deploying
from fissile.apps.compiling import CompiledApp, compiled
from fissile.apps.project import Project, find
from fissile.cli import terminal
from fissile.cli.applying import print_summary
from fissile.cli.call import Call
from fissile.cli.flags import NO_CHECK, PATH, STAGE, SWITCH, Flag
from fissile.cli.groups import command
from fissile.home import cache
from fissile.specs.applying import Outcome
from fissile.specs.writing import to_yaml


@command(
    "deploy",
    Flag("--app", "The app's file, or its folder.", PATH, default=".", positional=True),
    STAGE,
    Flag("--dry --dry-run", "Print the manifests, and change nothing. Needs no server.", SWITCH),
    Flag("--force", "Deploy even if pending events are dropped or no longer fit.", SWITCH),
    Flag("--allowconflicts", "Take over objects of the same name that are not the app's.", SWITCH),
    NO_CHECK,
    example="deploy shop.py --stage test",
)
def deploy(call: Call) -> None:
    """Deploy an app: all of it, or nothing. What it no longer declares is removed."""
    with compiling(call, find(Path(call["app"]))) as app:
        if call["dry"]:
            return _print_manifests(call, app)
        outcomes = send_app(call, app, force=call["force"])
    print_summary(outcomes)
    router = call.client.router_address()
    for method, host, path in deploying.routes_of(app):
        terminal.say(f"{method:<6} {router}{path}" + (f" (Host: {host})" if host else ""))
    return None


@command(
    "undeploy",
    Flag("--app", "The app's file, its folder, or its name.", PATH, default=".", positional=True),
    STAGE,
    example="undeploy shop.py",
)
def undeploy(call: Call) -> None:
    """Remove an app's functions and triggers. Its topics, state and secrets stay."""
    name = call["app"]
    if Path(name).exists() or not re.fullmatch("[a-z][-a-z0-9]*", name):
        with compiling(call, find(Path(name))) as app:
            name = app.name
    if outcomes := deploying.undeploy(call.client, name, call["stage"] or ""):
        print_summary(outcomes)
    else:
        terminal.say(f"app '{name}' is not deployed in namespace '{call.namespace}'")


@contextmanager
def compiling(call: Call, project: Project) -> Iterator[CompiledApp]:
    with compiled(project, call.namespace, call["stage"] or "", call.note) as app:
        try:
            yield app
        finally:
            for warning in app.manifests.warnings:
                call.warn(warning)


def send_app(call: Call, app: CompiledApp, *, force: bool = False) -> list[Outcome]:
    take_over, progress = call["allowconflicts"], terminal.ProgressBar()
    return deploying.deploy(call.client, app, force=force, take_over=take_over, progress=progress)


def _print_manifests(call: Call, app: CompiledApp) -> None:
    documents = (to_yaml(resource) for _, resource in app.manifests.resources.values())
    terminal.say("---\n".join(documents).rstrip("\n"))
    for path in app.archives.save_large(cache() / "archives"):
        upload = shlex.join(["fissile", "archive", "upload", "--name", str(path)])
        call.note(f"An archive is too large for a manifest. Before you apply these, run: {upload}")
