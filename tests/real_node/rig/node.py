"""A guest with a kubelet, as the one node of the tests' control plane."""

import json
import shutil
from contextlib import contextmanager

import trustme
import yaml

from tests.real_node.rig import images, registry
from tests.real_node.rig.guest import HOST, Guest, ssh
from tests.support.kubernetes import programs
from tests.support.kubernetes.cluster import Cluster
from tests.support.kubernetes.control_plane import ControlPlane
from tests.support.waiting import eventually

# The API server dials a node by its name.
NAME = "127.0.0.1"
_BASES = "pause:1", "nats:2.15.3", "python:3.13-slim"
# How pods reach the API server.
_API_SERVER = {
    "apiVersion": "discovery.k8s.io/v1",
    "kind": "EndpointSlice",
    "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
    "addressType": "IPv4",
    "endpoints": [{"addresses": [HOST], "conditions": {"ready": True}}],
}


class Node(Cluster):
    """One that runs, by its folder."""

    def __init__(self, folder):
        super().__init__(folder / "kubeconfig", folder)
        self.ports = json.loads((folder / "ports.json").read_text())

    def run(self, command):
        return ssh(self.folder, command).stdout

    def add_volume(self):
        path = self.run("mktemp --directory /volume-XXXXXX").strip()
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
        spec = {
            "local": {"path": path},
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
        }
        metadata = {"name": path[1:].lower()}
        self.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}
        )

    def reboot(self):
        """No process is warned, but what they have written reaches the disk."""

        def boot():
            return ssh(self.folder, "cat /proc/sys/kernel/random/boot_id", check=False).stdout

        before = boot()
        self.run("(sleep 1; sync; echo b > /proc/sysrq-trigger) > /dev/null 2>&1 &")
        eventually(lambda: boot() not in ("", before), 600)


@contextmanager
def running(folder):
    builder = images.build_bases()
    names = [*images.build_current(builder), *images.build_released(builder), *_BASES]
    authority, client = trustme.CA(), folder / "kubelet-client.pem"
    # The kubelet takes its caller's name from the subject.
    certificate = authority.issue_cert("api-server", common_name="api-server")
    certificate.private_key_and_cert_chain_pem.write_to_path(client)
    flags = [f"--kubelet-client-{part}={client}" for part in ("certificate", "key")]
    flags.append("--kubelet-preferred-address-types=Hostname")
    with ControlPlane(folder, *flags) as plane, registry.serving(images.SERVED) as port:
        guest = Guest(folder, "node")
        authority.cert_pem.write_to_path(guest.files / "rig/clients.crt")
        _give_access(plane, guest.files / "rig")
        _give_programs(guest.files / "usr/local/bin")
        ports = {"api": guest.forward(31313), "router": guest.forward(31314)}
        (folder / "ports.json").write_text(json.dumps(ports))
        plane.apply(_API_SERVER | {"ports": [{"name": "https", "port": plane.port}]})
        guest.start(builder, names, port, f"KUBELET_PORT={guest.forward()}")
        try:
            eventually(lambda: plane.get("nodes")["items"], 300)
            plane.kubectl("wait", "--for=condition=Ready", f"node/{NAME}", "--timeout=5m")
            # The controller that would take it off is not running.
            plane.kubectl("taint", "nodes", NAME, "node.kubernetes.io/not-ready-")
            node = Node(folder)
            node.run(f"/rig/pull node {' '.join(names)}")
            yield node
        finally:
            guest.stop()


def _give_access(plane, folder):
    shutil.copy(plane.certificate, folder / "ca.crt")
    (folder / "token").write_text(plane.token)
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {
        "server": f"https://{HOST}:{plane.port}",
        "tls-server-name": "kubernetes",
        "certificate-authority": "/rig/ca.crt",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))


def _give_programs(folder):
    folder.mkdir(parents=True)
    for name in "kubelet", "kube-proxy":
        (folder / name).symlink_to(programs.find(name))
    (folder / "coredns").symlink_to(images.PARTS / "coredns/bin/coredns")
    (folder / "policies").symlink_to(images.PARTS / "policies/cmd")
