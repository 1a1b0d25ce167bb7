"""The chart removed, and installed with other values. Only test_secured may follow."""

import base64
import json
import urllib.request
from contextlib import closing

import pytest

from tests.kubernetes.installed import secured
from tests.kubernetes.installed.support import KINDS, component, logged, names
from tests.support.influxdb import influxd
from tests.support.kubernetes.installation import NAMESPACES, is_ready
from tests.support.kubernetes.policies import Policies
from tests.support.prometheus import program
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)


def test_an_uninstall_leaves_no_pod_and_keeps_the_users_objects(with_python):
    fissile = with_python
    fissile.deploy("kept", "import os\ndef main(): return f'user {os.getuid()}'")
    assert fissile.call("/kept") == (200, "user 10001")

    def objects():
        found = fissile.cluster.get(",".join(KINDS))["items"]
        return {one["metadata"]["uid"]: one["spec"] for one in found}

    before = objects()
    fissile.uninstall()
    eventually(lambda: not any(fissile.pods(namespace) for namespace in NAMESPACES), 120)
    assert objects() == before != {}
    assert names(fissile.cluster.get("--namespace=fission", "pvc")["items"]) == {"data-nats-0"}


def test_a_new_install_on_three_nats_servers_serves_what_was_kept_and_outlasts_one(fissile):
    secured.install(fissile)
    eventually(lambda: fissile.call("/kept") == (200, "user 4242"), 90)
    fissile.cli("topic", "publish", "sturdy", "--data=before")
    fissile.cluster.kubectl("delete", "--namespace=fission", "pod/nats-0", "--force")
    publish = "topic", "publish", "sturdy", "--data=after", "--id=once"
    eventually(lambda: fissile.cli(*publish, check=False).returncode == 0, 90)
    read = "topic", "read", "sturdy", "--from-start"
    eventually(lambda: fissile.cli(*read, check=False).stdout == "before\nafter\n", 90)
    # Other streams may still have no leader. The new server is ready only once all have one.
    eventually(lambda: sum(map(is_ready, component(fissile, "nats"))) == 3, 120)
    with pytest.raises(AssertionError, match=r"nats\.replicas is 3 in this release"):
        fissile.upgrade("nats.replicas=1")


def test_influxdb_prometheus_and_the_login_work_as_installed(with_python, node):
    fissile = with_python
    node.add_image(
        "influxdb",
        [],
        files={"/opt/bin/influxd": influxd()},
        variables={"PATH": "/opt/bin:/usr/bin"},
    )
    node.add_image(
        "prom/prometheus", ["/opt/prometheus"], files={"/opt/prometheus": program("prometheus")}
    )
    enabled = (f"{name}.enabled=true" for name in ("influxdb", "prometheus", "authentication"))
    fissile.upgrade(*enabled, "prometheus.scrapeSeconds=1", "router.notice=0")
    code = "def main(): print('kept twice'); return 'in'"
    fissile.deploy("guarded", code, "--executortype=newdeploy", "--minscale=1")
    assert fissile.call("/guarded")[0] == 401

    secret = fissile.cluster.get("--namespace=fission", "secret/fissile-credentials")
    password = base64.b64decode(secret["data"]["routerPassword"]).decode()
    token = fissile.cli("token", "create", "--username=admin", f"--password={password}").stdout
    with closing(fissile.connect()) as connection:
        connection.request("GET", "/guarded", headers={"Authorization": f"Bearer {token.strip()}"})
        assert connection.getresponse().read() == b"in"

    (pod,) = json.loads(fissile.cli("fn", "pods", "guarded", "--output=json").stdout)
    (line,) = eventually(
        lambda: logged(fissile, "guarded", "--dbtype=influxdb", f"--pod={pod['id']}"), 90
    )
    assert line["text"] == "kept twice"

    def calls():
        address = component(fissile, "prometheus")[0]["status"]["podIP"]
        query = 'sum(fission_function_calls_total{function_name="guarded"})'
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(
            f"http://{address}:9090/api/v1/query", f"query={query}".encode()
        ) as answer:
            return [one["value"][1] for one in json.load(answer)["data"]["result"]]

    eventually(lambda: calls() == ["1"], 90)

    policies = Policies(fissile.cluster)
    pods = {
        name: component(fissile, name)[0]
        for name in ("controller", "logger", "influxdb", "prometheus")
    }
    pods["function"] = fissile.pods("fission-function")[0]

    def sources(target, port):
        return {name for name, pod in pods.items() if policies.allow(pod, pods[target], port)}

    assert sources("influxdb", 8086) == {"controller", "logger"}
    assert sources("prometheus", 9090) == {"controller"}
    assert sources("controller", 8080) == {"prometheus"}
