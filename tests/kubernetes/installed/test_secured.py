"""TLS, a full volume, and a backup and its restore. These tests must come last."""

import json
import shutil
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import nats
import nats.js.errors
import pytest

from fissile.model.resources.base import FissionResource
from fissile.model.resources.kinds import KINDS
from tests.kubernetes.installed import secured
from tests.kubernetes.installed.support import component, repeating
from tests.support.kubernetes.installation import is_ready
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.timeout(600)

ECHO = "from flask import request\ndef main(): return request.get_data()[:8]"


@pytest.fixture
def fissile(fissile, node):
    if not fissile.authority:
        secured.install(fissile)
    return fissile


def addresses(fissile):
    return [pod["status"]["podIP"] for pod in component(fissile, "nats")]


def events(fissile, topic):
    return fissile.cli("topic", "read", topic, "--from-start", check=False).stdout.split()


def is_trusted(authority, host, port, name, greets=False):
    """NATS greets a client before TLS begins."""
    with socket.create_connection((host, port), 30) as plain:
        if greets:
            assert json.loads(plain.makefile().readline()[4:])["tls_required"]
        with suppress(ssl.SSLCertVerificationError):
            authority.trust().wrap_socket(plain, server_hostname=name).close()
            return True
    return False


def test_the_pods_have_the_given_labels_annotations_volumes_and_probes(fissile):
    pods = fissile.pods("fission")
    for pod in pods:
        metadata, container = pod["metadata"], pod["spec"]["containers"][0]
        assert (metadata["labels"]["team"], metadata["annotations"]["port"]) == (
            "functions",
            "8080",
        )
        assert {"name": "extra", "mountPath": "/extra"} in container["volumeMounts"]
    for name in ("nats", "router", "logger"):
        probe = component(fissile, name)[0]["spec"]["containers"][0]["livenessProbe"]
        assert (probe["failureThreshold"], probe["timeoutSeconds"]) == (30, 10)
    assert fissile.pods("fission", "azure.workload.identity/use=true") == component(
        fissile, "topic"
    )


def test_the_cli_finds_the_api_by_a_kubeconfig_and_speaks_tls_to_it(fissile, monkeypatch):
    monkeypatch.setitem(fissile.env, "KUBECONFIG", str(fissile.cluster.kubeconfig))
    command = "status", "--kube-context=test", "--output=json"
    eventually(lambda: fissile.cli(*command, check=False).returncode == 0, 90)
    status = json.loads(fissile.cli(*command, check=False).stdout)
    assert status["api"] == status["router"].replace("31314", "31313") == fissile.api


def test_every_port_shows_a_renewed_certificate_and_the_bus_forms_again_with_it(fissile, node):
    """The authority changes too, so whatever kept the old files would be locked out."""

    def restarts():
        pods = (pod for pod in fissile.pods("fission") if pod["metadata"]["name"] != "nats-1")
        statuses = (it for pod in pods for it in pod["status"]["containerStatuses"])
        return sum(status["restartCount"] for status in statuses)

    ports = [(fissile.host, 31313, "api"), (fissile.host, 31314, "router")]
    for address in addresses(fissile):
        ports += [(address, 4222, "bus", True), (address, 6222, "bus"), (address, 8223, "bus")]
    before, old = restarts(), fissile.authority
    assert all(is_trusted(old, *port) for port in ports)

    secured.update_volumes(fissile, node, secured.issue_certificates(fissile))
    eventually(lambda: all(is_trusted(fissile.authority, *port) for port in ports), 60)
    assert not any(is_trusted(old, *port) for port in ports)

    fissile.cluster.kubectl("delete", "--namespace=fission", "pod/nats-1", "--force")
    eventually(lambda: sum(map(is_ready, component(fissile, "nats"))) == 3, 120)
    fissile.await_serving()
    assert restarts() == before


async def test_one_full_volume_refuses_publishers_and_loses_nothing(fissile, with_python, node):
    fissile.deploy("stalled", ECHO)
    topics = "--topic=flood.in", "--resptopic=flood.out"
    fissile.cli("mqt", "create", "--name=stalled", "--function=stalled", *topics)
    fissile.cli("mqt", "pause", "--name=stalled")
    url = urlsplit(json.loads(fissile.cli("status", "--output=json").stdout)["nats"])
    client = await nats.connect(
        f"{url.scheme}://{url.username}:{url.password}@{addresses(fissile)[0]}:4222",
        tls=fissile.authority.trust(),
        tls_hostname="bus",
        connect_timeout=30,
    )
    stream, accepted = client.jetstream(timeout=60), []

    async def is_refused():
        number = str(len(accepted))
        try:
            await stream.publish("topics.flood.in", number.encode())
        except nats.js.errors.APIError as refusal:
            return "exceeds maximum" in str(refusal)
        accepted.append(number)
        return False

    for _ in range(10):
        assert not await is_refused()
    volume = node.volume("fission", "data-nats-2")
    # The reserve is a fifth of the volume.
    (volume / "ballast").write_bytes(bytes(shutil.disk_usage(volume).free - (12 << 20)))
    await until(is_refused, 90)
    publish = "topic", "publish", "flood.in", "--data=more"
    assert "the bus's disk is nearly full" in fissile.cli(*publish, check=False).stderr

    (volume / "ballast").unlink()
    eventually(lambda: fissile.cli(*publish, check=False).returncode == 0, 90)
    await client.close()
    fissile.cli("mqt", "resume", "--name=stalled")
    eventually(lambda: set(events(fissile, "flood.out")) == {*accepted, "more"}, 90)


def test_a_backup_under_load_restores_every_event_and_object_in_a_new_cluster(fissile, with_python):
    fissile.deploy("moving", ECHO)
    for name in ("busy", "waiting"):
        topics = f"--topic={name}.in", f"--resptopic={name}.out"
        fissile.cli("mqt", "create", f"--name={name}", "--function=moving", *topics)
    fissile.cli("mqt", "pause", "--name=waiting")
    fissile.cli("topic", "publish", "waiting.in", "--data=pending")
    accepted = []

    def publish():
        number = str(len(accepted))
        command = "topic", "publish", "busy.in", f"--data={number}", f"--id={number}"
        if fissile.cli(*command, check=False).returncode == 0:
            accepted.append(number)

    def succeeded():
        return fissile.cluster.get("--namespace=fission", "job/now")["status"].get("succeeded")

    with repeating(publish):
        eventually(lambda: len(events(fissile, "busy.out")) >= 3, 90)
        before = len(accepted)
        fissile.cluster.kubectl(
            "create", "job", "now", "--namespace=fission", "--from=cronjob/backup"
        )
        eventually(succeeded, 120)
    restoring = "restore.enabled=true", "restore.file=latest"
    with pytest.raises(AssertionError, match="overwrites nothing"):
        fissile.upgrade(*restoring)

    secured.remove(fissile)
    # As in a new cluster.
    kinds = ",".join(f"{it.plural}.fission.io" for it in KINDS if issubclass(it, FissionResource))
    fissile.cluster.kubectl("delete", kinds, "--all", "--all-namespaces")
    fissile.install_only(*secured.VALUES, *restoring)
    fissile.upgrade("restore.enabled=false")
    fissile.await_serving()
    assert fissile.cluster.get("--namespace=default", "functions.fission.io/moving")
    kept = eventually(lambda: events(fissile, "busy.in"), 90)
    assert len(kept) >= before
    assert kept == list(map(str, range(len(kept))))
    eventually(lambda: sorted(events(fissile, "busy.out")) == sorted(kept), 90)
    assert events(fissile, "waiting.out") == []
    fissile.cli("mqt", "resume", "--name=waiting")
    eventually(lambda: events(fissile, "waiting.out") == ["pending"], 90)
