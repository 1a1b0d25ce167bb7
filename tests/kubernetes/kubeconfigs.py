"""Kubeconfigs for servers that stand in for the API server."""

import yaml

from fissile.kube.client import Kube
from fissile.kube.settings import KubeSettings


def kubeconfig(folder, server, user=None, **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": str(server.make_url("")), **cluster}}],
        "users": [{"name": "u", "user": user or {"token": "none"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return str(folder / "kubeconfig")


def connect(folder, server, user=None, **cluster):
    return Kube.connect(KubeSettings(kubeconfig=kubeconfig(folder, server, user, **cluster)))
