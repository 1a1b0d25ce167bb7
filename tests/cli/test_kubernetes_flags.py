"""Container functions, and the flags for Ingresses and HTTPRoutes."""

import pytest
import yaml

from fissile.components.controller.kubernetes.gateways import Backend, exposure_of
from fissile.model.resources.kinds import parse_resource

WEB = "fn run-container --name my_web --image web:1"
ROUTE = "route create --name a --function f"


def test_run_container_writes_a_podspec(offline):
    flags = "--port 80 --command 'sh -c' --args 'a  b' --imagepullsecret pull --maxscale 3 --dry"
    function, warnings = parse_resource(yaml.safe_load(offline(f"{WEB} {flags}").out))
    execution = function.spec.execution
    assert (execution.executor_type, execution.min_scale, execution.max_scale) == (
        "container",
        1,
        3,
    )
    assert warnings == []
    assert function.spec.pod_spec == {
        "terminationGracePeriodSeconds": 360,
        "imagePullSecrets": [{"name": "pull"}],
        "containers": [
            {
                "name": "my-web",
                "image": "web:1",
                "ports": [{"name": "http-env", "containerPort": 80}],
                "command": ["sh", "-c"],
                "args": ["a", "b"],
            }
        ],
    }


def test_update_container_changes_only_what_is_named(cli):
    assert "without Kubernetes" in cli(f"{WEB} --command serve --args x --minscale 2").err
    expected = cli.json("fn get --name my_web")["spec"]
    cli("fn update-container --name my_web --port 81 --args '' --maxscale 4")

    (container,) = expected["podspec"]["containers"]
    container["ports"][0]["containerPort"] = 81
    del container["args"]
    expected["InvokeStrategy"]["ExecutionStrategy"]["MaxScale"] = 4
    assert cli.json("fn get --name my_web")["spec"] == expected
    assert "does not exist" not in cli("fn describe --name my_web").out
    assert "nothing to update" in cli.error("fn updatec --name my_web")
    assert "update-container" in cli.error("fn update --name my_web --env python")
    cli.function("plain")
    assert "not a container function" in cli.error("fn updatec --name plain --image web:2")


@pytest.mark.parametrize(
    ("flags", "host", "path", "path_type"),
    [
        ("--url /a --createingress", None, "/a", "Exact"),
        ("--prefix /a --createingress --host h.io:81", "h.io", "/a", "Prefix"),
        ("--url /a/v{n}/b --createingress --ingressrule '*=/a/v{n}/b'", None, "/a", "Prefix"),
        (
            "--url /a --createingress --ingressrule 'h.io=/b/.*'",
            "h.io",
            "/b/.*",
            "ImplementationSpecific",
        ),
        ("--url /a --route-provider ingress --route-host H.io", "h.io", "/a", "Exact"),
    ],
)
def test_the_flags_shape_an_ingress(offline, flags, host, path, path_type):
    route, _ = parse_resource(yaml.safe_load(offline(f"{ROUTE} {flags} --dry").out))
    kind, ingress = exposure_of(route, Backend("router", 80))
    (rule,) = ingress["spec"]["rules"]
    (entry,) = rule["http"]["paths"]
    assert kind.name == "Ingress"
    assert (rule.get("host"), entry["path"], entry["pathType"]) == (host, path, path_type)


def test_a_gateway_is_set_listed_and_removed(cli):
    cli(f"{ROUTE} --url /a --gateway infra/edge --route-host h.io")
    assert cli.json("route get --name a")["spec"]["routeConfig"] == {
        "provider": "gateway",
        "hostnames": ["h.io"],
        "gateway": {"parentRefs": [{"name": "edge", "namespace": "infra"}]},
    }
    assert {"gateway", "h.io"} <= set(cli("route list").out.split())
    cli("route update --name a --route-provider ''")
    assert "routeConfig" not in cli.json("route get --name a")["spec"]


def test_a_detail_without_what_it_belongs_to_is_named(offline):
    line = f"{ROUTE} --url /a --dry"
    assert "--route-host needs --route-provider" in offline.error(f"{line} --route-host h.io")
    assert "HOST=PATH" in offline.error(f"{line} --createingress --ingressrule h.io")
    assert "without --createingress" in offline(f"{line} --ingresstls cert").err
