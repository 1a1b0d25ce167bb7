"""An install as an operator would make it: three NATS servers, TLS everywhere, and backups."""

import base64
import secrets

from tests.support.certificates import Authority
from tests.support.kubernetes.installation import NAMESPACES
from tests.support.waiting import eventually

PARTS = ("api", "router", "bus")
VALUES = (
    "nats.replicas=3",
    "nats.storage=96Mi",
    "router.replicas=1",
    "podSecurityContext.runAsUser=4242",
    "podSecurityContext.fsGroup=4343",
    *(f"tls.{part}.enabled=true,tls.{part}.secretName={part}-tls" for part in PARTS),
    "backup.enabled=true,backup.existingClaim=backups,backup.keep=1",
    # The 30th of February: only the test starts it.
    "backup.schedule=0 0 30 2 *",
    "podLabels.team=functions",
    "podAnnotations.port=8080",
    "extraVolumes[0].name=extra,extraVolumes[0].emptyDir.sizeLimit=1Mi",
    "extraVolumeMounts[0].name=extra,extraVolumeMounts[0].mountPath=/extra",
    r"topic.podLabels.azure\.workload\.identity/use=true",
    "probes.liveness.failureThreshold=30",
    # Only what the tests need, since every pod takes a second to start.
    *(f"{it}.replicas=0" for it in ("builder", "timer", "bridge", "workflows", "kubewatcher")),
)


def install(fissile):
    remove(fissile)
    issue_certificates(fissile)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    fissile.cluster.apply(_object("PersistentVolumeClaim", "backups", spec=spec))
    fissile.install(*VALUES)


def remove(fissile):
    fissile.uninstall()
    fissile.cluster.kubectl("delete", "--namespace=fission", "jobs", "--all")
    eventually(lambda: not any(fissile.pods(namespace) for namespace in NAMESPACES), 120)
    claims = (f"pvc/data-nats-{number}" for number in range(3))
    fissile.cluster.kubectl("delete", "--namespace=fission", "--ignore-not-found", *claims)


def issue_certificates(fissile):
    """From a new authority. Returns each Secret's files."""
    fissile.authority = authority = Authority(fissile.folder / secrets.token_hex(4))
    issued = {}
    for part in PARTS:
        inside = ["*.nats-servers.fission.svc"] if part == "bus" else []
        paths = (*authority.issue(part, fissile.host, *inside), authority.file)
        contents = (path.read_bytes() for path in paths)
        issued[f"{part}-tls"] = files = dict(
            zip(("tls.crt", "tls.key", "ca.crt"), contents, strict=True)
        )
        data = {name: base64.b64encode(content).decode() for name, content in files.items()}
        fissile.cluster.apply(_object("Secret", f"{part}-tls", data=data))
    return issued


def update_volumes(fissile, node, issued):
    """What a kubelet does within a minute, and the test node does not."""
    for pod in fissile.pods("fission"):
        for volume in pod["spec"]["volumes"]:
            folder = node.folder / "pods" / pod["metadata"]["uid"] / volume["name"]
            for name, content in issued.get(volume.get("secret", {}).get("secretName"), {}).items():
                if (folder / name).exists():
                    (folder / "new").write_bytes(content)
                    (folder / "new").chmod(0o644)
                    (folder / "new").replace(folder / name)


def _object(kind, name, **fields):
    metadata = {"name": name, "namespace": "fission"}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields
