"""Brokers on loopback that a test can kill and start again: processes, or else containers."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from tests.support.nats import hold_port
from tests.support.waiting import eventually

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fissile"
PASSWORD = "kafka-password-1"
STORAGE_KEY = "a2V5IG9mIHRoZSB0ZXN0IGFjY291bnQ="
_CLUSTER = "fissilefissilefissileA"


class Missing(Exception):
    """Says what to install."""


def has_container_engine():
    """Looks for the engine's own command first, so that no socket is tried without one."""
    if not (shutil.which("docker") or shutil.which("podman")):
        return False
    import docker

    try:
        return docker.from_env().ping()
    except docker.errors.DockerException:
        return False


class Server(ABC):
    """It keeps its ports and its data when it is started again."""

    image = None

    def __init__(self, folder, *listeners):
        self.folder = folder
        self._held = {name: hold_port() for name in listeners}
        self.ports = {name: held.getsockname()[1] for name, held in self._held.items()}
        self.port = self.ports[listeners[0]]
        self.contained = bool(self.image) and has_container_engine()
        self._process = self._container = None
        if sys.platform != "linux":
            self._release()

    @abstractmethod
    def command(self): ...

    def variables(self):
        return {}

    def start(self):
        if self.contained:
            self._start_container()
        else:
            with (self.folder / "log").open("ab") as log:
                self._process = subprocess.Popen(
                    self.command(), env=os.environ | self.variables(), stdout=log, stderr=log
                )
        eventually(self._is_listening, timeout=300)
        return self

    def kill(self):
        if self._container:
            self._container.stop()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._container = None

    def stop(self):
        """Lets it save what it holds."""
        if self._container:
            self._container.get_wrapped_container().stop()
        else:
            self._process.terminate()
            self._process.wait(60)
        self.kill()

    def close(self):
        self.kill()
        self._release()

    def _release(self):
        for held in self._held.values():
            held.close()

    def _start_container(self):
        from testcontainers.core.container import DockerContainer

        # On the host's network and folder, so that its settings are those of the process.
        container = DockerContainer(self.image, network_mode="host", user=os.getuid())
        container.with_volume_mapping(str(self.folder), str(self.folder), "rw")
        for name, value in self.variables().items():
            container.with_env(name, value)
        self._container = container.with_command(list(map(str, self.command()))).start()

    def _is_listening(self):
        if self._process:
            assert self._process.poll() is None, (self.folder / "log").read_text()[-4000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def make_certificate(folder):
    """Self-signed for loopback. It serves as the authority, the server's and the client's."""
    key, certificate = folder / "key.pem", folder / "cert.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


class KafkaServer(Server):
    image = "apache/kafka:4.1.0"

    def __init__(self, folder):
        super().__init__(folder, "PLAINTEXT", "SASL_PLAINTEXT", "SSL", "SASL_SSL", "CONTROLLER")
        if not self.contained and not (shutil.which("java") and (CACHE / "kafka").is_dir()):
            raise Missing("Kafka is not installed; run .ci/brokers/install")
        self.key, self.certificate = make_certificate(folder)
        (folder / "both.pem").write_text(self.key.read_text() + self.certificate.read_text())
        listeners = [f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()]
        security = "org.apache.kafka.common.security"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners[:-1]),
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in self.ports
            ),
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.heartbeat.interval.ms": 500,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "both.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
        }
        for listener in ("listener.name.sasl_plaintext", "listener.name.sasl_ssl"):
            plain = f'{security}.plain.PlainLoginModule required user_alice="{PASSWORD}";'
            settings[f"{listener}.plain.sasl.jaas.config"] = plain
            for bits in (256, 512):
                scram = f"{security}.scram.ScramLoginModule required;"
                settings[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = scram
        self._settings = folder / "kafka.properties"
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def command(self):
        jars = "/opt/kafka/libs/*" if self.contained else f"{CACHE}/kafka/*"
        java = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", jars]
        storage = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER, "-c", self._settings]
        for bits in (256, 512):
            storage += ["--add-scram", f"SCRAM-SHA-{bits}=[name=alice,password={PASSWORD}]"]
        serving = shlex.join(map(str, [*java, "kafka.Kafka", self._settings]))
        if (self.folder / "data").exists():
            return ["sh", "-c", f"exec {serving}"]
        return ["sh", "-c", f"{shlex.join(map(str, java + storage))} && exec {serving}"]


class Azurite(Server):
    image = "mcr.microsoft.com/azure-storage/azurite:3.35.0"

    def __init__(self, folder):
        super().__init__(folder, "queue")
        local = CACHE / "azurite/node_modules/.bin/azurite-queue"
        self._program = "azurite-queue" if self.contained else shutil.which(local)
        if not self._program:
            raise Missing("Azurite is not installed; run .ci/brokers/install")

    def variables(self):
        return {"AZURITE_ACCOUNTS": f"tests:{STORAGE_KEY}"}

    def command(self):
        place = ["--queueHost", "127.0.0.1", "--queuePort", str(self.port)]
        switches = ["--skipApiVersionCheck", "--disableTelemetry", "--location", self.folder]
        return [self._program, *place, *switches, "--silent"]


class AmqpBroker(Server):
    def __init__(self, folder):
        super().__init__(folder, "amqp")

    def command(self):
        program = Path(__file__).with_name("amqp_broker.py")
        return [sys.executable, "-P", program, str(self.port), self.folder / "journal"]
