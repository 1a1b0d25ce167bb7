"""Finds the Fissile that a kubeconfig's context leads to, as the Helm chart installs it."""

import asyncio
import base64
import os
from dataclasses import dataclass

from fissile.client.transport import Address, Unreachable
from fissile.kube.client import Kube, Selection
from fissile.kube.kinds import NODES, SECRETS, SERVICES
from fissile.kube.settings import KubeSettings
from fissile.model.errors import NotFound

_CREDENTIALS = "fissile-credentials"
_SOURCE = "--kube-context"


@dataclass(frozen=True)
class Installation:
    api: Address
    token: str
    # None if it cannot be reached from outside the cluster.
    router: Address | None
    # The context's.
    namespace: str


def locate(context: str, server: str | None) -> Installation:
    return asyncio.run(_locate(context, server))


async def _locate(context: str, server: str | None) -> Installation:
    home = os.environ.get("FISSION_NAMESPACE") or "fission"
    async with Kube.connect(KubeSettings(kube_context=context)) as kube:
        secret = await kube.find(SECRETS, home, _CREDENTIALS)
        if secret is None:
            raise NotFound(
                f"context {context!r} has no Fissile in namespace {home!r}; install the chart, or "
                "set FISSION_NAMESPACE to where it is. If it runs Fission, see `fissile check "
                "--fission`"
            )
        # Not FISSION_URL, which may be left over from another installation that has another token.
        api = (
            Address.parse(server, "--server")
            if server
            else await _address(kube, home, "controller")
        )
        if api is None:
            raise Unreachable(
                "the API has no address outside the cluster; run `kubectl port-forward --namespace "
                f"{home} deployment/controller 8880` and add --server 127.0.0.1:8880 (with TLS, "
                "https://localhost:8880), or set the chart's serviceType"
            )
        token = base64.b64decode(secret["data"]["token"]).decode()
        return Installation(api, token, await _address(kube, home, "router"), kube.namespace)


async def _address(kube: Kube, namespace: str, name: str) -> Address | None:
    service = await kube.find(SERVICES, namespace, name)
    if service is None:
        return None
    port = service["spec"]["ports"][0]
    scheme = "https" if port.get("name") == "https" else "http"
    for ingress in service.get("status", {}).get("loadBalancer", {}).get("ingress") or ():
        host = ingress.get("hostname") or ingress["ip"]
        return Address(scheme, host, port["port"], source=_SOURCE)
    if "nodePort" not in port:
        return None
    nodes = (await kube.list(Selection(NODES))).items
    addresses = [it for node in nodes for it in node.get("status", {}).get("addresses") or ()]
    for wanted in ("ExternalIP", "InternalIP"):
        for address in addresses:
            if address["type"] == wanted:
                return Address(scheme, address["address"], port["nodePort"], source=_SOURCE)
    return None
