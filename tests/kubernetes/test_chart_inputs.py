"""What an install says of its values, and of the Secrets and the claim that they name."""

import pytest

from tests.support.kubernetes.installation import CHART

NAMESPACE = "--namespace=kube-public"
PASSWORDS = "platformPassword publisherPassword clusterPassword"


def try_install(control_plane, values):
    flags = NAMESPACE, "--dry-run=server", "--take-ownership", f"--set={values}"
    return control_plane.helm("install", "fissile", CHART, *flags, check=False)


def notes(control_plane, values):
    return try_install(control_plane, values).stdout.split("\nNOTES:\n")[1]


@pytest.fixture
def give(control_plane):
    def give(kind, **fields):
        metadata = {"name": "given", "namespace": "kube-public"}
        control_plane.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields)

    yield give
    control_plane.kubectl("delete", NAMESPACE, "--ignore-not-found", "secret/given", "pvc/given")


@pytest.mark.parametrize(
    ("value", "others", "keys"),
    [
        ("tls.api.secretName", "tls.api.enabled=true", "tls.crt tls.key"),
        ("tls.router.secretName", "tls.router.enabled=true", "tls.crt tls.key"),
        ("tls.bus.secretName", "tls.bus.enabled=true", "tls.crt tls.key ca.crt"),
        ("tls.bus.secretName", "tls.bus.enabled=true,nats.externalSecret=absent", "ca.crt"),
        ("existingSecret", "authentication.enabled=true", f"token {PASSWORDS} routerPassword"),
        ("existingSecret", "nats.externalSecret=a,influxdb.enabled=true", "token influxdbPassword"),
        ("nats.externalSecret", "", "url"),
        ("s3.secret", "s3.bucket=archives", "accessKeyId secretAccessKey"),
        ("influxdb.secret", "influxdb.url=http://influxdb", "username password"),
    ],
)
def test_a_secret_that_lacks_a_key_is_refused(control_plane, give, value, others, keys):
    values, keys = f"{value}=given,{others}", keys.split()
    give("Secret", stringData={"other": "x"})
    refusal = try_install(control_plane, values).stderr
    assert f"{value} names the Secret given, which lacks {', '.join(keys)};" in refusal
    give("Secret", stringData=dict.fromkeys(keys, "x"))
    assert try_install(control_plane, values).returncode == 0


def test_the_notes_say_if_backups_have_no_claim(control_plane, give):
    values = "backup.enabled=true,backup.existingClaim=given"
    assert "no PersistentVolumeClaim given" in notes(control_plane, values)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    give("PersistentVolumeClaim", spec=spec)
    assert "PersistentVolumeClaim" not in notes(control_plane, values)


def test_the_notes_give_fissions_cli_a_way_to_a_router_with_tls(control_plane):
    plain = "fissionCli.enabled=true"
    secured = f"{plain},tls.router.enabled=true,tls.router.secretName=given"
    assert "FISSION_ROUTER_URL" not in notes(control_plane, plain)
    assert "FISSION_ROUTER_URL" in notes(control_plane, secured)


def test_the_notes_say_whether_a_restore_is_still_to_do(control_plane):
    values = "restore.enabled=true,backup.existingClaim=given"
    assert "Run `fissile restore`" in notes(control_plane, values)
    assert "The backup is restored" in notes(control_plane, f"{values},restore.file=latest")
