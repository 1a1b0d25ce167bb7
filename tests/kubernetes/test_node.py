"""The test node holds pods to what a real one would, or the tests on it prove little."""

import json

from tests.support.waiting import eventually

LOOK_AROUND = """
import json, os, socket, urllib.request
def fails(action):
    try:
        action()
    except OSError:
        return True
    return False
print(json.dumps({
    "user": os.getuid(),
    "greeting": os.environ["GREETING"],
    "labels": open("/pod/labels").read(),
    "from init": open("/shared/note").read(),
    "root is closed": fails(lambda: open("/tmp/file", "w")),
    "API server": socket.gethostbyname("kubernetes.default.svc"),
    "alias": socket.gethostbyname("alias"),
    "routes": [line.split()[1] for line in open("/proc/net/route")][1:],
}))
"""


def test_a_pod_gets_what_its_spec_says_and_no_route_out(control_plane, node):
    control_plane.kubectl("create", "namespace", "node")
    eventually(lambda: control_plane.get("serviceaccounts", "--namespace", "node")["items"])
    alias = "alias", "--namespace=node", "--external-name=kubernetes.default.svc.cluster.local"
    control_plane.kubectl("create", "service", "externalname", *alias)
    common = {
        "image": "fissile/python-env",
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("shared", "pod")],
        "securityContext": {"runAsUser": 4321, "readOnlyRootFilesystem": True},
    }
    variables = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "GREETING", "value": "hello $(POD)"},
    ]
    write = {"name": "write", "command": ["sh", "-c", "printf noted > /shared/note"]}
    look = {"name": "look", "command": ["python", "-c", LOOK_AROUND], "env": variables}
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    spec = {
        "restartPolicy": "Never",
        "volumes": [
            {"name": "shared", "emptyDir": {}},
            {"name": "pod", "downwardAPI": {"items": [labels]}},
        ],
        "initContainers": [common | write],
        "containers": [common | look],
    }
    metadata = {"name": "scout", "namespace": "node", "labels": {"b": "2", "a": "one"}}
    control_plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    control_plane.kubectl(
        "wait", "--namespace=node", "pod/scout", "--for=jsonpath={.status.phase}=Succeeded"
    )
    assert json.loads(node.logs("node", "scout", "look").splitlines()[1]) == {
        "user": 4321,
        "greeting": "hello scout",
        "labels": 'a="one"\nb="2"',
        "from init": "noted",
        "root is closed": True,
        "API server": "10.96.0.1",
        "alias": "10.96.0.1",
        # The Services' range and the pods', and no default.
        "routes": ["0000600A", "0000F40A"],
    }
    control_plane.kubectl("delete", "--namespace=node", "pod/scout", "--timeout=30s")
