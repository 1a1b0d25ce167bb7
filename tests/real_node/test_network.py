"""The chart's NetworkPolicies, enforced."""

import json

from tests.kubernetes.installed.support import component
from tests.real_node.installation import patiently
from tests.support.kubernetes.installation import is_ready
from tests.support.kubernetes.policies import Policies

# A policy drops packets, so a refusal would mean that the port is wrong.
PROBE = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor

def reaches(address):
    try:
        socket.create_connection(tuple(address), timeout=8).close()
    except TimeoutError:
        return False
    return True

print(json.dumps(list(ThreadPoolExecutor(32).map(reaches, json.loads(sys.argv[1])))))
"""
EVERYONE = {"controller", "router", "executor", "builder", "janitor", "function", "build"}
ALLOWED = {
    ("controller", 8880): EVERYONE,
    ("controller", 8080): set(),
    ("router", 8888): EVERYONE,
    ("router", 8889): {"function", "controller"},
    ("router", 8890): {"function"},
    ("executor", 8002): {"function"},
    ("builder", 8081): set(),
    ("nats", 4222): EVERYONE,
    ("nats", 8222): set(),
    ("nats", 8223): {"janitor"},
    ("function", 8888): {"router", "executor"},
    ("function", 8000): {"router", "executor"},
    ("build", 8000): {"builder"},
    ("build", 8001): set(),
}


def test_each_port_is_open_to_those_who_use_it_and_no_others(fissile, node):
    images = "--image=fission/python-env", "--builder=fission/python-builder"
    fissile.cli("env", "create", "--name=python", *images, "--poolsize=1")
    pods = {
        name: component(fissile, name)[0] for name in EVERYONE - {"function", "build"} | {"nats"}
    }
    for name, namespace in ("function", "fission-function"), ("build", "fission-builder"):
        (pods[name],) = patiently(lambda it=namespace: list(filter(is_ready, fissile.pods(it))))

    policies = Policies(node)
    for source in sorted(EVERYONE):
        targets = [target for target in ALLOWED if target[0] != source]
        addresses = [(pods[name]["status"]["podIP"], port) for name, port in targets]
        pod = pods[source]["metadata"]
        command = "exec", f"--namespace={pod['namespace']}", pod["name"], "--", "python", "-c"
        reached = json.loads(node.kubectl(*command, PROBE, json.dumps(addresses)))
        found = dict(zip(targets, reached, strict=True))
        assert found == {target: source in ALLOWED[target] for target in targets}, source
        # The test cluster's tests rely on this reading of the policies.
        assert found == {it: policies.allow(pods[source], pods[it[0]], it[1]) for it in targets}
