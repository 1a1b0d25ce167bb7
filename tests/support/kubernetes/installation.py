"""The real chart, installed with Helm into the namespace `fission`."""

import base64
import http.client
import os
from contextlib import closing, suppress
from pathlib import Path

from tests.support.forked_cli import ForkingPlatform
from tests.support.waiting import eventually

CHART = Path(__file__).parents[3] / "deploy" / "charts" / "fissile"
NAMESPACES = ("fission", "fission-function", "fission-builder")
_RELEASE = ("fissile", "--namespace=fission")


class Installation:
    chart, patience = CHART, 150
    api_port, router_port = 31313, 31314

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        addresses = cluster.get("nodes")["items"][0]["status"]["addresses"]
        self.host = next(one["address"] for one in addresses if one["type"] == "InternalIP")
        # Of the certificates, once there are any.
        self.authority = None

    @property
    def router(self):
        return f"{'https' if self.authority else 'http'}://{self.host}:{self.router_port}"

    @property
    def api(self):
        return f"{self.router.rpartition(':')[0]}:{self.api_port}"

    def install(self, *values):
        self.install_only(*values)
        return self.await_serving()

    def install_only(self, *values):
        values = ("serviceType=NodePort", "routerServiceType=NodePort", *values)
        self._helm("install", "--create-namespace", *(f"--set={value}" for value in values))

    def await_serving(self):
        # From here on, the API server refuses a pod that is not locked down. The logger cannot be.
        standard = "pod-security.kubernetes.io/enforce=restricted"
        self.cluster.kubectl("label", "--overwrite", "namespaces", *NAMESPACES[1:], standard)
        secret = self.cluster.get("--namespace=fission", "secret/fissile-credentials")
        self.token = base64.b64decode(secret["data"]["token"]).decode()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("FISSI", "KUBE"))}
        self.env |= {"FISSION_URL": self.api, "FISSILE_TOKEN": self.token, "no_proxy": "*"}
        self.env["FISSILE_HOME"] = str(self.folder / "home")
        if self.authority:
            self.env["FISSILE_CA_FILE"] = str(self.authority.file)
        eventually(lambda: self.cli("status", check=False).returncode == 0, self.patience)
        eventually(self._router_is_reachable, self.patience)
        return self

    def upgrade(self, *values):
        """Returns once the pods that it replaced are gone."""
        self._helm("upgrade", "--reset-then-reuse-values", *(f"--set={value}" for value in values))
        eventually(lambda: not any(map(is_ending, self.pods("fission"))), self.patience)

    def uninstall(self):
        self.cluster.helm("uninstall", *_RELEASE, "--ignore-not-found")

    def pods(self, namespace, selector=""):
        found = self.cluster.get("pods", f"--namespace={namespace}", f"--selector={selector}")
        return found["items"]

    def cli(self, *arguments, check=True):
        commands = ForkingPlatform(self.folder)
        commands.env, commands.patience = self.env, self.patience
        return commands.cli(*arguments, check=check)

    def deploy(self, name, code, *flags):
        """A function of the environment `python`, with the route `/<name>`."""
        (self.folder / f"{name}.py").write_text(code)
        where = ("--env=python", f"--code={name}.py", f"--url=/{name}")
        self.cli("function", "create", f"--name={name}", *where, *flags)

    def connect(self):
        if self.authority:
            trust = self.authority.trust()
            return http.client.HTTPSConnection(
                self.host, self.router_port, timeout=self.patience, context=trust
            )
        return http.client.HTTPConnection(self.host, self.router_port, timeout=self.patience)

    def call(self, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def _router_is_reachable(self):
        """A Service gets its endpoints a while after its pods are ready."""
        with suppress(OSError):
            return self.call("/readyz")[0] == 200
        return False

    def _helm(self, action, *flags):
        self.cluster.helm(
            action, *_RELEASE, self.chart, "--wait", f"--timeout={self.patience}s", *flags
        )


def is_ending(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod):
    conditions = {one["type"]: one["status"] for one in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and not is_ending(pod)
