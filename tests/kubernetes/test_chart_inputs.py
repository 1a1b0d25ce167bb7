"""What the chart says of the Secrets and the claim that its values name."""

import pytest

from tests.support.kubernetes.installation import CHART

NAMESPACE = "--namespace=kube-public"
PASSWORDS = "platformPassword publisherPassword clusterPassword"


def try_install(control_plane, values):
    flags = NAMESPACE, "--dry-run=server", "--take-ownership", f"--set={values}"
    return control_plane.helm("install", "fissile", CHART, *flags, check=False)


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
    def notes():
        done = try_install(control_plane, "backup.enabled=true,backup.existingClaim=given")
        return done.stdout.split("\nNOTES:\n")[1]

    assert "no PersistentVolumeClaim given" in notes()
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    give("PersistentVolumeClaim", spec=spec)
    assert "PersistentVolumeClaim" not in notes()
