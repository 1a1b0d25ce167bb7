"""A real Kubernetes control plane, as ordinary processes on loopback."""

import json
import secrets
import ssl
import urllib.request

import yaml

from tests.support.kubernetes import programs
from tests.support.kubernetes.cluster import Cluster
from tests.support.nats import hold_port
from tests.support.waiting import eventually

SERVICE_RANGE = "10.96.0.0/16"


class ControlPlane(Cluster):
    def __init__(self, folder, *api_server_flags):
        super().__init__(folder / "kubeconfig", folder)
        self._flags = api_server_flags
        self.token = secrets.token_hex(16)
        self.certificate = folder / "certificates" / "apiserver.crt"
        self._key = folder / "accounts.key"
        self._processes = {}
        # Held for the whole run, so that nobody takes the API server's port while it is down.
        self._held = [hold_port() for _ in range(3)]
        self.port, etcd, peer = (holder.getsockname()[1] for holder in self._held)
        self.url = f"https://127.0.0.1:{self.port}"
        self._etcd, self._peer = f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peer}"

    def __enter__(self):
        try:
            self._start_all()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self._processes):
            self._kill(name)
        for holder in self._held:
            holder.close()

    def kill_api_server(self):
        self._kill("kube-apiserver")

    def start_api_server(self):
        """Returns once it is ready. Its watch cache starts at the present revision."""
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            f"--cert-dir={self.certificate.parent}",
            f"--token-auth-file={self.folder / 'tokens'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            *self._flags,
        )
        eventually(self._ready, timeout=120)

    def restart_api_server(self):
        self.kill_api_server()
        self.start_api_server()

    def compact(self):
        """Drops etcd's history. A running API server still serves watches from its cache."""
        status = json.loads(self._etcdctl("endpoint", "status", "--write-out=json"))
        self._etcdctl("compact", "--physical", status[0]["Status"]["header"]["revision"])

    def _start_all(self):
        (self.folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        programs.run([programs.find("openssl"), "genrsa", "-out", self._key, 2048], check=True)
        self._write_kubeconfig()
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={self._peer}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-scheduler", *common)
        self._start(
            "kube-controller-manager",
            *common,
            f"--service-account-private-key-file={self._key}",
            f"--root-ca-file={self.certificate}",
            "--controllers=*,-node-lifecycle-controller",
            f"--flex-volume-plugin-dir={self.folder / 'plugins'}",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )
        # A pod is refused until the controller manager has made its service account.
        eventually(lambda: self._answers("/api/v1/namespaces/default/serviceaccounts/default"), 120)

    def _write_kubeconfig(self):
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def _start(self, name, *flags):
        command = [programs.find(name), *flags]
        self._processes[name] = programs.start(command, self.folder / f"{name}.log")

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def _etcdctl(self, *arguments):
        command = [programs.find("etcdctl"), f"--endpoints={self._etcd}", *arguments]
        return programs.run(command, check=True).stdout

    def _ready(self):
        return self._answers("/readyz")

    def _answers(self, path):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
        request = urllib.request.Request(self.url + path)
        request.add_header("Authorization", f"Bearer {self.token}")
        try:
            trust = ssl.create_default_context(cafile=self.certificate)
            handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
            with urllib.request.build_opener(*handlers).open(request, timeout=5):
                return True
        except OSError:
            return False
