"""Runs commands in forks of a process that has imported the CLI, which saves most of their time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fissile.testing import Platform
from tests.support.kubernetes.node import namespaces

_COMMANDS = ("environment", "function", "message_queue_trigger", "route", "spec", "topic")
# Python reads these as it starts, so a fork would not notice a change.
_START_UP = ("PYTHON", "LC_", "LANG", "TZ")

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, *(f"fissile.cli.commands.{it}" for it in _COMMANDS)])


class ForkingPlatform(Platform):
    patience = 120

    def _run(self, args, given):
        if any(name.startswith(_START_UP) for name, _ in self.env.items() ^ os.environ.items()):
            return super()._run(args, given)
        with tempfile.TemporaryDirectory() as scratch:
            streams = [Path(scratch, name) for name in ("in", "out", "err")]
            for stream, content in zip(streams, (given, b"", b""), strict=True):
                stream.write_bytes(content.encode() if isinstance(content, str) else content)
            child = fork(args, self.env, self.folder, streams)
            child.join(self.patience)
            if child.exitcode is None:
                child.kill()
                raise subprocess.TimeoutExpired(args, self.patience)
            out, err = (
                it.read_bytes() if isinstance(given, bytes) else it.read_text("utf-8")
                for it in streams[1:]
            )
        return subprocess.CompletedProcess(args, child.exitcode, out, err)


def fork(args, env, folder, streams):
    """Starts a command. `streams` are the paths of its input, output and errors."""
    child = _forks.Process(target=_main, args=(args, env, folder, streams))
    child.start()
    return child


def _main(args, env, folder, streams):
    from fissile.cli import main

    if sys.platform == "linux":
        # The test may be in another network than the one where the forks' server started.
        namespaces.enter_network_of(multiprocessing.parent_process().pid)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_RDWR), number)
    sys.stdin = os.fdopen(0, encoding="utf-8")
    main(args)
