"""Checks what `fissile up` and its functions need of this machine."""

import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Literal

import psutil

from fissile import compiled
from fissile.cli.checks import Finding
from fissile.cli.commands.server import up
from fissile.client.discovery import is_supervised
from fissile.client.documents import Json
from fissile.executor.backends.process.runtimes import runtime_for
from fissile.executor.environments import LaunchConfig
from fissile.home import ServerInfo
from fissile.model.errors import FissileError, Invalid
from fissile.model.resources.environment import Environment
from fissile.service import mounts
from fissile.service.cgroups import delegated_cgroup, own_cgroup
from fissile.service.isolation import IsolationSettings
from fissile.service.usage import read_proc
from fissile.supervisor import nats_program, outside_bus
from fissile.supervisor.folder import SECRET_FILES, DataFolder
from fissile.supervisor.ports import LOOPBACK
from fissile.supervisor.settings import read_settings
from fissile.supervisor.status import UNSUPERVISED

_MIB = 1 << 20
# The janitor's largest reserve.
_LITTLE_ROOM = 512 * _MIB
_CRASH_LOOP = 3


def check_folder(path: Path) -> Iterator[Finding]:
    folder = DataFolder(path)
    try:
        is_used = folder.check()
    except (FissileError, OSError) as error:
        yield Finding("fault", str(error))
        return
    existing = next(place for place in (path, *path.parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = "set FISSILE_HOME to a folder that this user may write to"
        yield Finding("fault", f"the data folder cannot be written in {existing}", fix)
        return
    state = f"has format {folder.format()}" if is_used else "is made at the first start"
    yield Finding("fine", f"the data folder {path} {state}")
    for file in (path / name for name in SECRET_FILES):
        if file.exists() and file.stat().st_mode & 0o077:
            yield Finding("fault", f"others may read {file}", f"chmod 600 {quote(str(file))}")
    if (free := shutil.disk_usage(existing).free) < _LITTLE_ROOM:
        fix = "free some room; Fissile refuses new events before the disk is full"
        yield Finding("notice", f"its disk has only {free // _MIB} MiB free", fix)


def check_crashes(server: ServerInfo) -> Iterator[Finding]:
    if not is_supervised(server):
        yield Finding("fault", *UNSUPERVISED)
    for name, times in server.crashes.items():
        if count := sum(it > time.time() - 600 for it in times):
            text = f"{name} was restarted {f'{count} times' if count > 1 else 'once'} in 10 minutes"
            level: Literal["fault", "notice"] = "fault" if count >= _CRASH_LOOP else "notice"
            yield Finding(level, text, "the log of `fissile up` says why")


def check_compiled(server: ServerInfo | None = None) -> Iterator[Finding]:
    """Of the running server, or else of one that would be started from here."""
    if reason := server.not_compiled if server else compiled.why_not():
        cause, _, fix = reason.partition("; ")
        yield Finding("notice", f"the router runs as plain Python, which is slower: {cause}", fix)
    else:
        yield Finding("fine", "the router is compiled")


def check_start() -> Iterator[Finding]:
    """What `fissile up` would meet, with the variables that are set now."""
    settings = up.make_context("up", []).params
    yield _check_bus(settings["nats_url"])
    for purpose in ("router", "api", *(() if settings["nats_url"] else ("nats",))):
        host, port = settings[f"{purpose}_host"] or LOOPBACK, settings[f"{purpose}_port"]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            socket.create_server((host.strip("[]"), port), family=family).close()
        except OSError as error:
            cause = os.strerror(code).lower() if (code := error.errno or 0) > 0 else error
            fix = f"stop what uses it, or choose another with `fissile up --{purpose}-port`"
            yield Finding("fault", f"cannot listen on {host}:{port}: {cause}", fix)
        else:
            yield Finding("fine", f"the {purpose} port is free")


def _check_bus(url: str | None) -> Finding:
    try:
        if url:
            outside_bus.check_reachable(url)
            return Finding("fine", f"nats-server answers at {outside_bus.without_credentials(url)}")
        found = nats_program.find_installed()
    except FissileError as error:
        return Finding("fault", str(error))
    if found is None:
        fix = "`fissile up` downloads it once; with no network, put one on PATH"
        return Finding("notice", "nats-server is not on this machine yet", fix)
    return Finding("fine", f"nats-server {nats_program.dotted(found.version)} is at {found.path}")


def check_isolation(server: ServerInfo) -> Iterator[Finding]:
    """What keeps functions and builds apart here, by the settings that `fissile up` has."""
    try:
        executor = psutil.Process(server.pids["executor"])
        variables = psutil.Process(server.pids["up"]).environ()
    except (psutil.Error, KeyError):
        return
    if not read_settings(IsolationSettings, variables).private_mounts:
        reason, fix = "FISSILE_PRIVATE_MOUNTS is false", "unset it"
    else:
        reason, fix = _why_no_mounts(executor), "allow user namespaces, or run only trusted code"
    hidden = "the data folder, other functions' secrets and other instances' sockets"
    if reason:
        yield Finding("notice", f"functions and builds can see {hidden}: {reason}", fix)
    else:
        yield Finding("fine", f"private mounts hide {hidden} from functions and builds")
    if cgroup := variables.get("FISSILE_CGROUP") or delegated_cgroup(own_cgroup(executor.pid)):
        yield Finding("fine", f"--maxmemory is enforced by cgroups under {cgroup}")
    else:
        yield Finding("fine", "--maxmemory is enforced by watching, as no cgroup is delegated")


def _why_no_mounts(executor: psutil.Process) -> str:
    # A service manager may forbid the executor what it allows this shell.
    with suppress(psutil.Error, OSError):
        for zygote in executor.children():
            if instances := zygote.children():
                listed = Path(f"/proc/{instances[0].pid}/mountinfo").read_bytes()
                if b"zygote" in read_proc(zygote.pid, "cmdline") and b" /userfunc " not in listed:
                    return "the system refuses them private mounts; see the zygote's log"
    return mounts.refusal(mounts.enter_namespace)


def check_runtimes(environments: Iterable[Json], server: ServerInfo) -> Iterator[Finding]:
    """By the PATH of `fissile up`, which a service manager often sets apart from a shell's."""
    path = os.environ.get("PATH", os.defpath)
    with suppress(psutil.Error, KeyError):
        path = psutil.Process(server.pids["up"]).environ()["PATH"]
    for document in environments:
        recipe = LaunchConfig.of(Environment.parse(document)[0])
        subject = f"environment {recipe.namespace}/{recipe.name}"
        variables = (("PATH", path), *recipe.template.variables)
        try:
            runtime_for(replace(recipe.template, variables=variables))
        except Invalid as error:
            cause, _, fix = str(error).partition("; ")
            yield Finding("fault", f"{subject}: {cause}", fix)
        else:
            yield Finding("fine", f"{subject} has its runtime")
