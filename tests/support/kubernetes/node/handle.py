"""The test node, as a test sees it."""

import compileall
import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import psutil

from tests.support.kubernetes import programs
from tests.support.kubernetes.node import ADDRESS, NAME, images, namespaces
from tests.support.waiting import eventually


class Node:
    """While it is entered, this thread and all that it starts are inside the node's network."""

    address = ADDRESS

    def __init__(self, control_plane, folder, nats_program):
        self._plane, self.folder = control_plane, folder
        for name in ("images", "logs"):
            (folder / name).mkdir(parents=True)
        program = "/opt/nats/nats-server"
        self.add_image("nats", [program], files={program: nats_program}, user="0:0")

    def __enter__(self):
        for name in ("bwrap", "ip", "nsenter", "tini"):
            programs.find(name)
        # An image holds compiled files, and a pod cannot write them.
        for package in (images.ROOT / "fissile").iterdir():
            compileall.compile_dir(package.resolve(), quiet=2)
        # The last node's namespaces take no new objects, and their names are not free yet.
        eventually(lambda: not self._namespaces("status.phase=Terminating"), timeout=120)
        with ExitStack() as stack:
            outer = namespaces.present_network()
            stack.callback(os.close, outer)
            stack.callback(self._clean_up, self._namespaces())
            try:
                namespaces.enter_new_network()
            except PermissionError:
                raise programs.Missing("The test node makes namespaces. Run as root.") from None
            stack.callback(namespaces.enter_network, outer)
            self._start(outer)
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            eventually(self._ready, timeout=60)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_image(self, name, entrypoint, files=None, variables=None, user="10001:10001"):
        """An image with Python. `files` maps paths in it to paths on this machine."""
        files = {str(target): str(source) for target, source in (files or {}).items()}
        image = images.Image(list(map(str, entrypoint)), user=user, files=files)
        image.variables |= variables or {}
        images.added_path(self.folder, name).write_text(json.dumps(asdict(image)))

    def logs(self, namespace="*", pod="*", container="*", tail=4000):
        """The end of what containers printed, those that are gone too. It takes patterns."""
        paths = sorted((self.folder / "logs").glob(f"{namespace}_{pod}_{container}.log"))
        texts = {path.stem: path.read_text(errors="replace")[-tail:] for path in paths}
        return "".join(f"--- {name}\n{text}\n" for name, text in texts.items() if text)

    def volume(self, namespace, claim):
        """A claim's folder, as pods see it."""
        uid = self._plane.get(f"--namespace={namespace}", f"pvc/{claim}")["metadata"]["uid"]
        return Path(f"/proc/{self._process.pid}/root{self.folder}/volumes/{uid}")

    def freeze(self, pod):
        """Stops the programs in a pod, as SIGSTOP does."""
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.environ().get("HOSTNAME") == pod and process.name() != "bwrap":
                    process.suspend()

    def _start(self, outer):
        plane = self._plane
        given = {"folder": self.folder, "port": plane.port, "token": plane.token}
        given |= {"certificate": plane.certificate, "outer_network": outer}
        command = [programs.find("setpriv"), "--pdeathsig", "KILL", programs.find("unshare")]
        command += ["--pid", "--kill-child", "--mount-proc", sys.executable, "-m", __package__]
        with (self.folder / "logs" / "node_node_node.log").open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=images.ROOT,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[outer],
            )
        with self._process.stdin as pipe:
            pipe.write(json.dumps(given, default=str).encode())

    def _ready(self):
        assert self._process.poll() is None, self.logs("node")
        return (self.folder / "ready").exists()

    def _namespaces(self, fields=""):
        listing = ("get", "namespaces", "--output=name", f"--field-selector={fields}")
        return set(self._plane.kubectl(*listing).split())

    def _clean_up(self, earlier):
        """So that the next node does not inherit this one's workloads."""
        doomed = [f"node/{NAME}", *self._namespaces() - earlier]
        self._plane.kubectl("delete", "--wait=false", "--ignore-not-found", *doomed)
        self._plane.kubectl("delete", "pods", "--all", "--all-namespaces", "--force")
