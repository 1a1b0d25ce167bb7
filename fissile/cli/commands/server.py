"""`up`, `run` and `status`. Each imports what it needs only when it runs."""

import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fissile.cli import terminal
from fissile.cli.data_dir import data_dir_option, data_folder
from fissile.model.defaults import INTERNAL_PORT
from fissile.supervisor.catalog import MODULES

F = TypeVar("F", bound=Callable[..., None])

if TYPE_CHECKING:
    from fissile.client.transport import Address

_PORT = {"type": click.IntRange(0, 65535), "metavar": "PORT"}
_HOST = {"default": "127.0.0.1", "metavar": "HOST"}
_SECONDS = {"type": click.IntRange(0, 86400), "metavar": "SECONDS"}
_COUNT = {"type": click.IntRange(min=1), "metavar": "N"}


def _setting(flag: str, text: str, **shape: Any) -> Callable[[F], F]:
    variable = "FISSILE" + flag[1:].replace("-", "_").upper()
    return click.option(flag, help=text, envvar=variable, show_default=True, **shape)


@click.command()
@data_dir_option
@_setting("--router-port", "Where routes are served.", default=8888, **_PORT)
@_setting("--api-port", "Where the CLI reaches the API.", default=8880, **_PORT)
@_setting("--nats-port", "Where publishers reach topics.", default=4222, **_PORT)
@_setting(
    "--internal-port",
    f"Where functions call each other. By default {INTERNAL_PORT} if free.",
    **_PORT,
)
@_setting("--router-host", "The address that the router listens on.", **_HOST)
@_setting("--api-host", "The address that the API listens on.", **_HOST)
@_setting(
    "--nats-host", "The address that NATS listens on. TLS then applies to it.", metavar="HOST"
)
@_setting("--public-host", "The name by which others reach this machine.", metavar="NAME")
@_setting("--tls-cert", "A PEM certificate, with its chain. Turns TLS on.", metavar="PATH")
@_setting("--tls-key", "The certificate's PEM key.", metavar="PATH")
@_setting("--nats-url", "Use this NATS server or cluster, and start none.", metavar="URL")
@_setting("--nats-server", "The nats-server program to start.", metavar="PATH")
@_setting(
    "--replicas", "Copies of each stream on a cluster.", type=click.IntRange(1, 5), metavar="N"
)
@_setting("--fsync", "Sync every write to disk, to survive a power cut.", is_flag=True)
@_setting("--public-function-urls", "Serve /fission-function/ on the router's port.", is_flag=True)
@_setting("--auth", "Ask for a login on routes. Set FISSILE_AUTH_PASSWORD.", is_flag=True)
@_setting("--auth-username", "The login's one account.", default="admin", metavar="NAME")
@_setting("--jwt-expiry-time", "Seconds that a login's token lasts.", default=120, **_COUNT)
@_setting("--router-workers", "Router processes. By default half of the cores.", **_COUNT)
@_setting("--router-grace", "Time for calls to finish at Ctrl-C.", default=3, **_SECONDS)
@_setting("--max-instances", "The most function instances on this machine.", **_COUNT)
@_setting("--kubeconfig", "The cluster that watch triggers follow.", metavar="PATH")
@_setting("--kube-context", "The kubeconfig's context for watch triggers.", metavar="NAME")
@_setting("--watch-cluster", "Allow watches beyond a trigger's namespace.", is_flag=True)
@_setting("--watch-secrets", "Allow watches on Secrets.", is_flag=True)
@click.pass_context
def up(context: click.Context, /, data_dir: str | None, **flags: Any) -> None:
    """Run Fissile on this machine until Ctrl-C.

    Port 0 picks a free one. Each flag is also a variable: --router-port is FISSILE_ROUTER_PORT.
    """
    from fissile.supervisor import foreground
    from fissile.supervisor.options import Options

    if flags["auth"] and not os.environ.get("FISSILE_AUTH_PASSWORD"):
        raise click.ClickException("--auth needs a password; set FISSILE_AUTH_PASSWORD")
    context.exit(foreground.up(Options(data_dir=data_folder(data_dir), **flags)))


@click.command(epilog=f"Components: {', '.join(MODULES)}.")
@click.argument(
    "components", nargs=-1, required=True, type=click.Choice(MODULES), metavar="COMPONENT..."
)
def run(components: tuple[str, ...]) -> None:
    """Run components alone, with settings from FISSILE_* variables."""
    from fissile.supervisor import logs, preload

    logs.configure()
    with preload.quick_imports(os.environ):
        from fissile.supervisor import runner

        loaded = [runner.Component(role) for role in dict.fromkeys(components)]
    runner.run(loaded)


@click.command()
@data_dir_option
@click.option("--server", metavar="URL", help="The API's address. By default FISSION_URL.")
@click.option("--kube-context", metavar="NAME", help="Find the API and its token in this cluster.")
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print for a program.")
def status(
    data_dir: str | None, server: str | None, kube_context: str | None, output: str | None
) -> None:
    """Show whether Fissile is ready, and its addresses."""
    from fissile.client.discovery import find_api
    from fissile.supervisor.status import describe, read_status

    def find() -> tuple["Address", str]:
        if not kube_context:
            return find_api(server)
        from fissile.cli.cluster import locate

        installation = locate(kube_context, server)
        return installation.api, installation.token

    os.environ["FISSILE_HOME"] = str(data_folder(data_dir))
    found = read_status(find)
    if output == "json":
        terminal.say(json.dumps(found, indent=2))
    elif output == "yaml":
        import yaml

        terminal.say(yaml.safe_dump(found, sort_keys=False).rstrip())
    elif found["api"]:
        terminal.say(describe(found))
    if not found["ready"]:
        raise click.ClickException(found["reason"])
