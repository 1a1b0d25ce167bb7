"""An Azure identity in place of a connection string. None is used unless a trigger asks for it."""

import logging
from typing import Any

from fissile.model.errors import Invalid
from fissile.triggers.brokers.options import Options

# The SDKs log each of their retries, and the bridge reports the outcome once.
logging.getLogger("azure").setLevel(logging.CRITICAL)

_KINDS = {name: name for name in ("managed", "workload", "default")}


def credential(options: Options) -> Any:
    """To be used with `async with`."""
    from azure.identity import aio

    kind, client = options.choice("identity", _KINDS, ""), options.get("clientId") or None
    try:
        if secret := options.get("clientSecret"):
            tenant = options.require("tenantId")
            return aio.ClientSecretCredential(tenant, options.require("clientId"), secret)
        if kind == "managed":
            return aio.ManagedIdentityCredential(client_id=client)
        if kind == "workload":
            tenant_id = options.get("tenantId") or None
            return aio.WorkloadIdentityCredential(tenant_id=tenant_id, client_id=client)
        if kind == "default":
            return aio.DefaultAzureCredential()
    except ValueError as error:
        raise Invalid(f"the Azure identity is incomplete: {error}") from None
    raise Invalid(
        "no credentials: put `connection` or `clientSecret` in the --secret, or give "
        "--metadata identity=managed, workload or default"
    )
