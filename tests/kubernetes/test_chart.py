"""What the chart renders for its other values, checked by the API server."""

import importlib
import json
import re
import subprocess

import pytest
import yaml

from fissile import __version__
from fissile.bus.bus import BusSettings
from fissile.supervisor import nats_config
from fissile.supervisor.catalog import MODULES
from fissile.supervisor.folder import Credentials
from fissile.supervisor.nats_program import PINNED, dotted
from fissile.supervisor.settings import read_settings
from tests.support.kubernetes.installation import CHART
from tests.support.prometheus import Prometheus
from tests.support.waiting import eventually

EVERYTHING = (
    "serviceType=LoadBalancer",
    "routerServiceType=LoadBalancer",
    "namespaces={team}",
    "existingSecret=mine",
    "images.pullSecrets={registry}",
    "podSecurityContext.runAsUser=null",
    "s3.bucket=archives",
    "s3.secret=aws",
    "nats.externalSecret=bus",
    "kubewatcher.allNamespaces=true",
    "kubewatcher.secrets=true",
    "router.env[0].name=FISSILE_LOG_LEVEL",
    "router.env[0].value=debug",
    "logger.enableSecurityContext=true",
    "influxdb.url=https://influxdb.example:8086",
    "influxdb.secret=influxdb",
    "prometheus.serviceEndpoint=http://prometheus.monitoring:9090",
    "authentication.enabled=true",
    "tls.bus.enabled=true,tls.bus.secretName=authority",
    "controller.svcAnnotations.internal=true",
)
OPERATED = (
    "tls.api.enabled=true,tls.api.secretName=api",
    "backup.enabled=true,backup.existingClaim=backups",
    "influxdb.enabled=true,prometheus.enabled=true",
    "podLabels.number=1,podAnnotations.large=100000000",
    "extraVolumes[0].name=extra,extraVolumes[0].emptyDir.medium=Memory",
    "extraVolumeMounts[0].name=extra,extraVolumeMounts[0].mountPath=/extra",
    "tolerations[0].operator=Exists,tolerations[0].key=all",
    "router.tolerations[0].operator=Exists,router.tolerations[0].key=edge",
    "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=zone",
    "probes.startup.failureThreshold=7,router.probes.startup.periodSeconds=9",
    "nats.probes.liveness.enabled=false",
)
OPERATORS = "--api-versions=cert-manager.io/v1,monitoring.coreos.com/v1"


@pytest.fixture
def render(control_plane):
    def render(*values):
        flags = (OPERATORS, *(f"--set={value}" for value in values))
        text = control_plane.helm("template", "fissile", CHART, "--namespace=fission", *flags)
        return list(filter(None, yaml.safe_load_all(text)))

    return render


def of_kind(kind, objects):
    return [one for one in objects if one["kind"] == kind]


def named(kind, name, objects):
    (found,) = (one for one in of_kind(kind, objects) if one["metadata"]["name"] == name)
    return found


def pods_in(workloads):
    """Each workload's template, by its name."""
    owners = {one["metadata"]["name"]: one["spec"].get("jobTemplate", one) for one in workloads}
    return {name: owner["spec"]["template"] for name, owner in owners.items()}


@pytest.mark.parametrize("values", [EVERYTHING, ("nats.replicas=3", "nats.fsync=true", *OPERATED)])
def test_the_api_server_accepts_it_and_each_component_its_settings(control_plane, render, values):
    objects = render(*values)
    for number, one in enumerate(objects):
        one["metadata"] |= {"namespace": "kube-public", "name": f"object-{number}"}
    check = "create", "--dry-run=server", "--validate=strict", "--filename=-"
    control_plane.kubectl(*check, stdin=yaml.safe_dump_all(objects))

    workloads = of_kind("Deployment", objects) + of_kind("DaemonSet", objects)
    containers = [one["spec"]["template"]["spec"]["containers"][0] for one in workloads]
    assert {container["name"] for container in containers} == set(MODULES)
    for container in containers:
        variables = {one["name"]: one.get("value", "given") for one in container["env"]}
        for model in (BusSettings, importlib.import_module(MODULES[container["name"]]).Settings):
            read_settings(model, variables)


def test_every_pod_takes_the_common_values_and_a_components_own_come_first(render):
    workloads = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
    pods = pods_in([one for one in render(*OPERATED) if one["kind"] in workloads])
    assert set(pods) == {*MODULES, "nats", "influxdb", "prometheus", "backup"}
    for name, pod in pods.items():
        assert pod["metadata"]["labels"]["number"] == "1"
        assert pod["metadata"]["annotations"]["large"] == "100000000"
        assert {"name": "extra", "emptyDir": {"medium": "Memory"}} in pod["spec"]["volumes"]
        assert ("affinity" in pod["spec"]) == (name != "logger")
        (toleration,) = pod["spec"]["tolerations"]
        assert toleration.get("key") == {"router": "edge", "logger": None}.get(name, "all")
    router, nats = (pods[name]["spec"]["containers"][0] for name in ("router", "nats"))
    assert [router["startupProbe"][it] for it in ("failureThreshold", "periodSeconds")] == [7, 9]
    assert [nats["startupProbe"][it] for it in ("failureThreshold", "periodSeconds")] == [7, 2]
    assert "livenessProbe" not in nats


def test_fissions_names_for_values_do_the_same_as_ours(render):
    same = {
        "controllerPort=30001": "apiNodePort=30001",
        "routerPort=30002": "routerNodePort=30002",
        "pullPolicy=Always": "images.pullPolicy=Always",
        "imagePullSecrets[0].name=mine": "images.pullSecrets={mine}",
        "additionalFissionNamespaces={team}": "namespaces={team}",
        "buildermgr.replicas=2": "builder.replicas=2",
        "fetcher.resource.mem.limits=1Gi": "executor.fetcherResources.limits.memory=1Gi",
        "extraCoreComponentPodConfig.nodeSelector.disk=ssd": "nodeSelector.disk=ssd",
    }
    common = "existingSecret=mine,serviceType=NodePort,routerServiceType=NodePort"
    assert render(common, *same) == render(common, *same.values())


def test_an_upgrade_with_only_the_last_releases_values_renders(render):
    """As with `helm upgrade --reuse-values`, which does not read the new defaults."""
    added = "tls backup restore serviceMonitor nats.sidecar podLabels probes extraVolumes workflows"
    nats = named("StatefulSet", "nats", render(*(f"{key}=null" for key in added.split())))
    assert [it["name"] for it in nats["spec"]["template"]["spec"]["containers"]] == ["nats"]


def test_an_upgrade_gives_a_running_nats_its_sidecar_only_on_request(control_plane):
    def helm(*values):
        where = "fissile", CHART, "--namespace=kube-public", "--dry-run=server", "--take-ownership"
        text = control_plane.helm("template", *where, *(f"--set={value}" for value in values))
        objects = list(filter(None, yaml.safe_load_all(text)))
        nats = named("StatefulSet", "nats", objects)
        has_sidecar = len(nats["spec"]["template"]["spec"]["containers"]) == 2
        assert has_sidecar == ("NATS_SIDECARS" in str(named("Deployment", "janitor", objects)))
        return nats, has_sidecar

    def run(nats):
        nats["metadata"]["namespace"] = "kube-public"
        # Or it would leave a claim behind.
        nats["spec"]["replicas"] = 0
        control_plane.apply(nats)

    without, _ = helm("nats.sidecar.enabled=false")
    guarded, has_sidecar = helm()
    assert has_sidecar
    try:
        run(without)
        assert helm()[0]["spec"]["template"] == without["spec"]["template"]
        for request in (
            "nats.sidecar.enabled=true",
            "backup.enabled=true,backup.existingClaim=backups",
            "tls.bus.enabled=true,tls.bus.secretName=bus",
        ):
            assert helm(request)[1]
        run(guarded)
        assert helm("images.tag=next")[0]["spec"]["template"] == guarded["spec"]["template"]
    finally:
        control_plane.kubectl("delete", "--namespace=kube-public", "statefulset/nats")


def test_cert_manager_is_asked_for_the_names_that_clients_use(render):
    enabled = (f"tls.{part}.enabled=true" for part in ("api", "router", "bus"))
    public = "tls.router.dnsNames={example.com},tls.router.issuerRef.name=public"
    objects = render(*enabled, public, "tls.issuerRef.name=own", "nats.replicas=3")
    asked = {it["spec"]["secretName"]: it["spec"] for it in of_kind("Certificate", objects)}
    pods = pods_in(of_kind("Deployment", objects) + of_kind("StatefulSet", objects))

    def certificate_of(name):
        (volume,) = (it for it in pods[name]["spec"]["volumes"] if it["name"] == "tls")
        return asked[volume["secret"]["secretName"]]

    router, api, bus = map(certificate_of, ("router", "controller", "nats"))
    assert (router["dnsNames"], router["issuerRef"]) == (["example.com"], {"name": "public"})
    assert {"controller.fission.svc", "localhost"} <= set(api["dnsNames"])
    hosts = set(re.findall(r"(?:@|//)(nats[-.\w]*):\d+", str(pods)))
    assert len(hosts) == 4
    assert {re.sub(r"^nats-\d", "*", host) for host in hosts} <= set(bus["dnsNames"])
    assert {"server auth", "client auth"} <= set(bus["usages"])


def test_the_service_monitor_scrapes_two_controllers_as_one_target(render, tmp_path):
    objects = render("serviceMonitor.enabled=true", "serviceMonitor.namespace=watchers")
    (monitor,) = of_kind("ServiceMonitor", objects)
    (endpoint,) = monitor["spec"]["endpoints"]
    service = named("Service", "metrics", objects)
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert [endpoint["port"]] == [port["name"] for port in service["spec"]["ports"]]
    assert "watchers" in str(named("NetworkPolicy", "fissile-controller", objects))

    # The operator makes a target of each pod, and passes the rules on in Prometheus's spelling.
    rules = json.dumps(endpoint["relabelings"]).replace("targetLabel", "target_label")
    rules = rules.replace("metrics.fission.svc:8080", "127.0.0.1:3")
    pods = [{"targets": [f"127.0.0.1:{n}"], "labels": {"pod": f"controller-{n}"}} for n in (1, 2)]
    scrape = {"static_configs": pods, "relabel_configs": json.loads(rules)}
    with Prometheus(tmp_path, "", scrape=scrape) as prometheus:
        ((labels, _),) = eventually(lambda: prometheus.query("up"), 60)
    assert labels == {"__name__": "up", "job": "fissile", "instance": "127.0.0.1:3"}


def test_an_outside_bus_and_given_credentials_are_not_made(render):
    assert not {"StatefulSet", "Secret"} & {one["kind"] for one in render(*EVERYTHING)}


def test_the_logger_is_privileged_only_on_request(render):
    def security(*values):
        (logger,) = of_kind("DaemonSet", render(*values))
        return logger["spec"]["template"]["spec"]["containers"][0]["securityContext"]

    assert security()["capabilities"] == {"drop": ["ALL"]}
    assert security("logger.enableSecurityContext=true")["privileged"]
    assert not of_kind("DaemonSet", render("logger.enabled=false"))


def test_by_default_nothing_is_granted_cluster_wide_or_by_wildcard(render):
    objects = render()
    assert not of_kind("ClusterRole", objects) + of_kind("ClusterRoleBinding", objects)
    grants = {
        (role["metadata"]["name"], role["metadata"]["namespace"], resource, verb)
        for role in of_kind("Role", objects)
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    assert not any("*" in grant for grant in grants)
    reading = {("secrets", verb) for verb in ("get", "list", "watch")}
    assert {grant[:2] for grant in grants if grant[2:] in reading} == {
        ("fissile-fission-controller", "default")
    }
    with_tokens = {
        account["metadata"]["name"]
        for account in of_kind("ServiceAccount", objects)
        if account["automountServiceAccountToken"]
    }
    assert with_tokens == {one["subjects"][0]["name"] for one in of_kind("RoleBinding", objects)}


@pytest.mark.parametrize(
    "value",
    [
        "serviceType=Public",
        "nats.replicas=2",
        "nats.sidecar.enabled=no",
        "routerServicetype=x",
        "influxdb.url=influxdb:8086",
        "influxdb.url=http://influxdb,influxdb.enabled=true",
        "logger.enabled=false,influxdb.enabled=true",
        "prometheus.serviceEndpoint=http://prometheus,prometheus.enabled=true",
        "authentication.jwtSigningKey=key,existingSecret=mine",
        "tls.api.enabled=true",
        "tls.api.secretname=mine",
        "tls.router.secretName=mine,tls.router.enabled=true,tls.router.issuerRef.name=mine",
        "tls.api.enabled=false,tls.api.secretName=mine",
        "serviceMonitor.enabled=true",
        "backup.existingClaim=,backup.enabled=true",
        "backup.enabled=true,backup.existingClaim=mine,nats.externalSecret=bus",
        "probes.startup.timeout=1",
        r"podLabels=null,router.podLabels.app\.kubernetes\.io/name=mine",
    ],
)
def test_a_wrong_value_is_refused_by_name(control_plane, value):
    refusal = control_plane.helm("template", CHART, f"--set={value}", check=False)
    assert refusal.returncode
    assert value.partition("=")[0].split(".")[-1] in refusal.stderr


def test_nats_has_the_same_accounts_as_under_fissile_up(render, nats_program, tmp_path):
    (config,) = (one for one in of_kind("ConfigMap", render("nats.fsync=true")) if "data" in one)
    theirs = nats_config.render(Credentials(platform="a", publisher="b"), 1, PINNED, fsync=False)
    ours = config["data"]["nats.conf"]

    def accounts(text):
        return re.sub(r"[\s,]|password: [^\s,}]+", "", text[text.index("accounts {") :])

    assert accounts(ours) == accounts(theirs)
    (tmp_path / "nats.conf").write_text(ours)
    variables = {"POD_NAME": "nats-0", "QUOTED_PLATFORM": '"1a"', "QUOTED_PUBLISHER": '"2b"'}
    subprocess.run([nats_program, "-t", "-c", tmp_path / "nats.conf"], env=variables, check=True)


def test_every_deployment_file_names_the_present_versions():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    deploy = CHART.parents[1]
    files = CHART / "values.yaml", deploy / "compose.yaml", *deploy.glob("images/*")
    text = "".join(path.read_text() for path in files)
    assert set(re.findall(r"nats:([\d.]+)", text)) == {dotted(PINNED)}
    assert set(re.findall(r"fissile/\w+:([\d.]+)", text)) == {__version__}
