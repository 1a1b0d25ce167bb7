"""Real nats-servers on loopback, which a test can kill, freeze and start again."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request

from tests.support.waiting import eventually


class NatsServer:
    def __init__(self, program, folder, *options):
        self.program = program
        self.folder = folder
        self.options = options
        self.port = -1
        self.room = "1000G"
        self.process = None
        self.frozen = False

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "nats.conf"
        store = f'store_dir: "{self.folder}", max_file_store: {self.room}'
        config.write_text(f"jetstream {{ {store} }}")
        command = [self.program, "-c", config, "-a", "127.0.0.1", "-p", str(self.port)]
        command += ["--ports_file_dir", self.folder, "-l", self.folder / "log", *self.options]
        self.process = subprocess.Popen(command)
        self.frozen = False
        ports = eventually(self._ports)
        self.port = int(ports["nats"][0].rpartition(":")[2])
        self._monitor = ports.get("monitoring", [None])[0]
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        """Like a lost machine: it closes no socket and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)
        self.frozen = True

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
        self.frozen = False

    @property
    def running(self):
        return self.process.poll() is None and not self.frozen

    def report(self, page):
        """A monitoring page of a server that was started with `-m`, or {} if it is unhealthy."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"{self._monitor}/{page}", timeout=5) as reply:
                return json.load(reply)
        except OSError:
            return {}

    def _ports(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        for path in self.folder.glob(f"*_{self.process.pid}.ports"):
            if text := path.read_text():
                return json.loads(text)
        return None


class NatsCluster:
    """Three servers. Each of `servers` keeps its ports and its data when it is started again."""

    def __init__(self, program, folder):
        self._held = [hold_port() for _ in range(6)]
        ports = [holder.getsockname()[1] for holder in self._held]
        routes = [f"nats://127.0.0.1:{port}" for port in ports[3:]]
        self.servers = []
        for index, route in enumerate(routes):
            name = f"server-{index}"
            options = ["--name", name, "-m", "-1", "--cluster_name", "test", "--cluster", route]
            server = NatsServer(program, folder / name, *options, "--routes", ",".join(routes))
            server.name, server.port = name, ports[index]
            self.servers.append(server)
        # Only Linux lets a server bind beside the holder.
        if sys.platform != "linux":
            self._release_ports()

    @property
    def url(self):
        return ",".join(server.url for server in self.servers)

    def start(self):
        for server in self.servers:
            server.start()
        self.wait_ready()
        return self

    def stop(self):
        for server in self.servers:
            if server.process:
                server.kill()
        self._release_ports()

    def wait_ready(self):
        """Returns once the running servers have a leader, which knows that each is up to date."""
        eventually(self._settled, timeout=60)

    def leader(self, stream=None):
        """The running server that leads a stream, or the cluster itself."""
        return eventually(lambda: self._leader(stream), timeout=60)

    def _leader(self, stream):
        for server in (server for server in self.servers if server.running):
            report = server.report("jsz?streams=true")
            groups = {None: report.get("meta_cluster")}
            for account in report.get("account_details", ()):
                groups |= {
                    one["name"]: one.get("cluster") for one in account.get("stream_detail", ())
                }
            if (groups.get(stream) or {}).get("leader") == server.name:
                return server
        return None

    def _settled(self):
        if not (leader := self._leader(None)):
            return False
        peers = leader.report("jsz").get("meta_cluster", {}).get("replicas", ())
        current = {leader.name, *(peer["name"] for peer in peers if peer["current"])}
        return all(server.name in current for server in self.servers if server.running)

    def _release_ports(self):
        for holder in self._held:
            holder.close()


def hold_port():
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder
