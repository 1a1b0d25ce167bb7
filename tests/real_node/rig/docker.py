"""A guest with Docker's engine, and the client that reaches it through a port on loopback."""

import json
import os
import subprocess
from contextlib import contextmanager

from tests.real_node.rig import images, registry
from tests.real_node.rig.guest import Guest, ssh
from tests.support.kubernetes import programs
from tests.support.nats import hold_port
from tests.support.waiting import eventually


class Docker:
    def __init__(self, guest, root):
        """The client and its plugins are those in `root`, the guest's last layer."""
        self._guest, self._tunnels = guest, []
        self.url = f"tcp://127.0.0.1:{guest.forward(2375)}"
        plugins = {"cliPluginsExtraDirs": [f"{root}/usr/libexec/docker/cli-plugins"]}
        (guest.folder / "config.json").write_text(json.dumps(plugins))
        (guest.folder / "docker").symlink_to(root / "usr/bin/docker")
        self._env = os.environ | {"DOCKER_HOST": self.url, "DOCKER_CONFIG": str(guest.folder)}
        self._env["PATH"] = f"{guest.folder}:{os.environ['PATH']}"

    def run(self, command, check=True):
        """A shell's command on the machine, in the repository."""
        options = {"env": self._env, "cwd": images.REPOSITORY, "timeout": 7200}
        done = programs.run(["sh", "-c", command], stdin=subprocess.DEVNULL, **options)
        assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
        return done

    def tunnel(self, port, ours=None):
        """Gives a port of the machine that leads to one on the guest's loopback."""
        if not ours:
            with hold_port() as holder:
                ours = holder.getsockname()[1]
        log = self._guest.folder / f"tunnel-{ours}.log"
        line = "ssh", "-F", self._guest.folder / "ssh", "-o", "ExitOnForwardFailure=yes", "guest"
        forward = "-L", f"127.0.0.1:{ours}:127.0.0.1:{port}"
        self._tunnels.append(programs.start([*line, *forward, "echo open; sleep inf"], log))
        eventually(lambda: "open" in log.read_text(), 120)
        return ours

    def close(self):
        for tunnel in self._tunnels:
            tunnel.kill()
            tunnel.wait()


@contextmanager
def running(folder):
    """It has the `fissile` image, which would take the guest too long to build."""
    builder = images.build_bases()
    names = [*images.build_current(builder, ["fissile"]), *images.BASES]
    guest = Guest(folder, "docker")
    docker = Docker(guest, builder.images["guest"].layers[-1])
    with registry.serving(images.SERVED) as port:
        guest.start(builder, names, port)
        try:
            eventually(lambda: docker.run("docker version", check=False).returncode == 0, 300)
            ssh(folder, f"/rig/pull docker {' '.join(names)}")
            yield docker
        finally:
            docker.close()
            guest.stop()
