"""`fissile up`: checks what was asked, then starts the supervisor and waits for it.

The supervisor leads a session of its own, so a signal to this process's group misses it. Each of
the two cleans up when the other dies.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from fissile.model.errors import FissileError, Invalid
from fissile.supervisor import exposure, logs, nats_program, outside_bus, preload, sweep
from fissile.supervisor.folder import DataFolder
from fissile.supervisor.forking import Fork, fork
from fissile.supervisor.options import Options
from fissile.supervisor.plan import Plan
from fissile.supervisor.ports import Ports
from fissile.supervisor.supervisor import supervise
from fissile.supervisor.wiring import PYTHON, make_plan

_FIRST_WITH_FSYNC = (2, 10)
_OPEN_FILES = 65536


def up(options: Options) -> int:
    """Returns the exit status."""
    logs.configure()
    _refuse_contradictions(options)
    _refuse_missing_kubeconfig(options.kubeconfig)
    exposure.check_exposure(options)
    folder = DataFolder(options.data_dir)
    try:
        # A new folder is made last, so that a refusal leaves nothing behind.
        if folder.check():
            folder.claim()
            sweep.sweep_leftovers(folder)
        ports = Ports.bind(options)
        exposure.warn_of_plain_text(options, ports)
        nats = _find_bus(options)
        folder.claim()
        return _supervise(make_plan(options, folder, ports, nats), folder)
    except OSError as error:
        raise FissileError(
            f"cannot use {error.filename or folder.path}: {error.strerror}; mend that, or choose "
            "another folder with --data-dir"
        ) from error


def _refuse_contradictions(options: Options) -> None:
    if options.nats_url and options.fsync:
        raise Invalid(
            "--fsync cannot change an outside server; set `sync_interval: always` in its "
            "`jetstream` block"
        )
    if not options.nats_url and (options.replicas or 1) > 1:
        raise Invalid(f"--replicas {options.replicas} needs a cluster; name it with --nats-url")


def _refuse_missing_kubeconfig(paths: str | None) -> None:
    """Otherwise a mistake would show only once a watch trigger exists."""
    if paths and not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise Invalid(f"there is no file {paths}; give --kubeconfig the file that kubectl uses")


def _find_bus(options: Options) -> nats_program.NatsProgram | None:
    if options.nats_url:
        outside_bus.check_reachable(options.nats_url)
        return None
    nats = nats_program.find(options.nats_server)
    if options.fsync and nats.version < _FIRST_WITH_FSYNC:
        raise Invalid(
            f"--fsync needs nats-server 2.10 or later, and {nats.path} is "
            f"{nats_program.dotted(nats.version)}; name a newer one with --nats-server"
        )
    return nats


def _supervise(plan: Plan, folder: DataFolder) -> int:
    _allow_many_connections()
    sweep.adopt_orphans()
    # A shell that replaced itself with this process may have left it children.
    unrelated = set(psutil.Process().children(recursive=True))
    theirs, parent_pipe = os.pipe()
    supervisor = _start_supervisor(plan, theirs)
    os.close(theirs)

    def escaped() -> list[psutil.Process]:
        descendants = set(psutil.Process().children(recursive=True)) - unrelated
        sessions = {os.getsid(0), *map(sweep.session_of, unrelated)}
        return [process for process in descendants if sweep.session_of(process) not in sessions]

    try:
        _pass_on_signals(supervisor)
        sweep.record(folder, supervisor.pid)
        with suppress(BrokenPipeError), os.fdopen(parent_pipe, "wb", closefd=False) as pipe:
            pickle.dump(plan, pipe)
        status = supervisor.wait()
    finally:
        sweep.sweep(supervisor.pid, escaped)
        sweep.forget(folder, plan.run_dir)
    if status < 0 and status != -signal.SIGTERM:
        raise FissileError(
            f"the supervisor was killed by signal {-status}, so Fissile has stopped; start it again"
        )
    return max(status, 0)


def _start_supervisor(plan: Plan, pipe: int) -> "subprocess.Popen[bytes] | Fork":
    descriptors = [fd for program in plan.programs for fd in program.descriptors]

    def run() -> None:
        os.setsid()
        supervise(pipe)

    # A fork keeps this process's encoding of file names, and PYTHONUTF8 comes too late for it.
    if sys.platform == "linux" and sys.getfilesystemencoding() == "utf-8":
        preload.import_shared(plan.variables)
        return fork("supervisor", run, plan.variables, (pipe, *descriptors))
    return subprocess.Popen(
        [*PYTHON, "fissile.supervisor"],
        stdin=pipe,
        start_new_session=True,
        env=plan.variables,
        pass_fds=descriptors,
    )


def _pass_on_signals(supervisor: "subprocess.Popen[bytes] | Fork") -> None:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
        signal.signal(number, lambda *_: supervisor.terminate())


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
