"""RabbitMQ, Redis and Mosquitto, as .ci/brokers/install unpacks them."""

import getpass
import os
import subprocess
from pathlib import Path

import redis

from tests.brokers.servers import CACHE, PASSWORD, Missing, Server, make_certificate

ROOT = CACHE / "brokers"
LIBRARIES = {"LD_LIBRARY_PATH": ":".join(map(str, ROOT.glob("usr/lib/*-linux-gnu*")))}
PATH = f"{ROOT}/usr/bin:{ROOT}/usr/sbin:{os.environ['PATH']}:/usr/sbin"


def find(pattern):
    """Unpacked, or else installed."""
    for root in (ROOT, Path("/")):
        for found in root.glob(pattern):
            return found
    raise Missing(f"/{pattern} is not installed; run .ci/brokers/install")


class DebianServer(Server):
    """Its listener `tls` wants a client's certificate."""

    def __init__(self, folder, *listeners):
        super().__init__(folder, "plain", "tls", *listeners)
        self.key, self.certificate = make_certificate(folder)
        self.settings = folder / "server.conf"

    def variables(self):
        return LIBRARIES


class RedisServer(DebianServer):
    def __init__(self, folder):
        self._program = find("usr/bin/redis-server")
        super().__init__(folder)

    def command(self):
        self.settings.write_text(f"""
            bind 127.0.0.1
            port {self.port}
            tls-port {self.ports["tls"]}
            tls-cert-file {self.certificate}
            tls-key-file {self.key}
            tls-ca-cert-file {self.certificate}
            requirepass {PASSWORD}
            dir {self.folder}
            appendonly yes
            # By default it holds writes back during a slow sync, and a kill then loses them.
            appendfsync no
            save ""
        """)
        return [self._program, self.settings]

    def _is_listening(self):
        """It listens while it still loads its data, and then refuses commands."""
        if not super()._is_listening():
            return False
        with redis.Redis("127.0.0.1", self.port, password=PASSWORD) as client:
            return not client.info("persistence")["loading"]


class Mosquitto(DebianServer):
    def __init__(self, folder, queued=10_000):
        self._program = find("usr/sbin/mosquitto")
        super().__init__(folder)
        passwords = folder / "passwords"
        adding = [find("usr/bin/mosquitto_passwd"), "-b", "-c", passwords, "alice", PASSWORD]
        subprocess.run(adding, check=True, env=os.environ | LIBRARIES)
        (folder / "acl").write_text(
            "user alice\ntopic readwrite #\ntopic read $SYS/#\ntopic deny forbidden\n"
        )
        lines = [
            f"user {getpass.getuser()}",
            f"password_file {passwords}",
            f"acl_file {folder / 'acl'}",
            "persistence true",
            f"persistence_location {folder}/",
            f"max_queued_messages {queued}",
            "max_packet_size 1500000",
            "set_tcp_nodelay true",
            "sys_interval 1",
            f"listener {self.ports['tls']} 127.0.0.1",
            f"cafile {self.certificate}",
            f"certfile {self.certificate}",
            f"keyfile {self.key}",
            "require_certificate true",
            f"listener {self.port} 127.0.0.1",
        ]
        self.settings.write_text("\n".join(lines) + "\n")

    def command(self):
        return [self._program, "-c", self.settings]


class RabbitServer(DebianServer):
    """With a port mapper of its own. Erlang would start one that outlives it, on every address."""

    def __init__(self, folder, consumer_timeout=2):
        self._program = find("usr/lib/rabbitmq/lib/*/sbin/rabbitmq-server")
        self._erts = find("usr/lib/erlang/erts-*/bin")
        super().__init__(folder, "epmd", "distribution")
        self.consumer_timeout = consumer_timeout
        self.settings.write_text(
            f"""
            listeners.tcp.1 = 127.0.0.1:{self.port}
            listeners.ssl.1 = 127.0.0.1:{self.ports["tls"]}
            ssl_options.certfile = {self.certificate}
            ssl_options.keyfile = {self.key}
            distribution.listener.interface = 127.0.0.1
            default_user = alice
            default_pass = {PASSWORD}
            max_message_size = 1500000
            consumer_timeout = {consumer_timeout * 1000}
            """.replace("            ", "")
        )
        (folder / "advanced.config").write_text("[{rabbit, [{channel_tick_interval, 500}]}].")
        (folder / "plugins").write_text("[].")
        # Debian's own `erl` knows only the folder that it is installed in.
        (folder / "erl").write_text(
            f"#!/bin/sh\nexport ROOTDIR={self._erts.parents[1]} BINDIR={self._erts} EMU=beam\n"
            'PROGNAME=erl exec "$BINDIR/erlexec" "$@"\n'
        )
        (folder / "erl").chmod(0o755)
        self._epmd = subprocess.Popen([self._erts / "epmd"], env=os.environ | self.variables())

    def variables(self):
        folder = self.folder
        return LIBRARIES | {
            "PATH": f"{folder}:{PATH}",
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.ports["epmd"]),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(self.ports["distribution"]),
            "RABBITMQ_CONFIG_FILE": str(self.settings),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            # Schedulers that spin give up the processor, which a busy machine is slow to return.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-noinput +S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none"
            ),
            # With this the script becomes the server, so a kill reaches it.
            "RUNNING_UNDER_SYSTEMD": "true",
        }

    def command(self):
        return [self._program]

    def close(self):
        super().close()
        self._epmd.kill()
        self._epmd.wait()
