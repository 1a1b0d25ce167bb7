"""`fissile backup` and `fissile restore`"""

import os
import shlex
from pathlib import Path

import click

from fissile.cli import terminal
from fissile.cli.data_dir import data_dir_option, data_folder
from fissile.supervisor.folder import DataFolder

_file = click.argument("file", type=click.Path(path_type=Path))
_sidecars = click.option(
    "--nats-sidecar",
    "sidecars",
    metavar="URL",
    multiple=True,
    help="On Kubernetes: the sidecar of each NATS server, in their order. Needs FISSILE_TOKEN.",
)


@click.command(epilog="\b\nExample:\n  fissile backup monday.tar.gz")
@_file
@data_dir_option
@_sidecars
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    metavar="COUNT",
    help="FILE is a folder: name the backup by the time, and delete all but this many there.",
)
def backup(file: Path, data_dir: str | None, sidecars: tuple[str, ...], keep: int | None) -> None:
    """Write all of a data folder's lasting data, or the chart's, to FILE.

    Fissile may be running. The file holds resources, code, secrets, topics, pending events and
    dead letters, all as they were at one instant.
    """
    from fissile.backup import saving

    file = saving.dated_file(file) if keep else file
    pause: float | None
    if _on_kubernetes(sidecars, data_dir):
        from fissile.backup import remote

        source, pause = "the bus", remote.save(sidecars, file)
    else:
        folder = DataFolder(data_folder(data_dir))
        source = str(folder.path)
        if not data_dir and os.environ.get("FISSION_URL", "").strip():
            terminal.note(f"Warning: FISSION_URL has no bearing on a backup, which reads {source}")
        pause = saving.save(folder, file)
    terminal.say(f"backed up {source} to {file} ({file.stat().st_size / 2**20:.1f} MiB)")
    if pause is not None:
        terminal.note(f"The bus was paused for {pause:.2f} s.")
    for old in saving.remove_old(file, keep) if keep else ():
        terminal.say(f"deleted {old}")


@click.command(epilog="\b\nExample:\n  fissile restore monday.tar.gz --data-dir restored")
@_file
@data_dir_option
@_sidecars
def restore(file: Path, data_dir: str | None, sidecars: tuple[str, ...]) -> None:
    """Make a new data folder out of the backup in FILE, or fill the chart's empty volumes.

    If FILE is a folder of `backup --keep`, this takes the newest there.
    """
    from fissile.backup import restoring

    file = restoring.choose(file)
    if _on_kubernetes(sidecars, data_dir):
        from fissile.backup import remote

        terminal.say(f"restored the backup of {remote.restore(sidecars, file).created}")
        terminal.say("Start it with a `helm upgrade` that sets restore.enabled=false")
        return
    folder = DataFolder(data_folder(data_dir))
    label = restoring.restore(file, folder)
    terminal.say(f"restored the backup of {label.created} to {folder.path}")
    terminal.say(f"Start it with: FISSILE_HOME={shlex.quote(str(folder.path))} fissile up")


def _on_kubernetes(sidecars: tuple[str, ...], data_dir: str | None) -> bool:
    if sidecars and data_dir:
        raise click.UsageError("--nats-sidecar and --data-dir each say where the data is; give one")
    return bool(sidecars)
