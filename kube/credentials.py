"""Has the `kubernetes` package find the API server's address, and what proves who we are."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import ConfigException
from kubernetes.aio.config.incluster_config import InClusterConfigLoader
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from fissile.kube.settings import KubeSettings
from fissile.model.errors import Invalid


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration = field(repr=False)
    # The pod's own, or the context's.
    namespace: str
    # All but the token. Open connections may be used for as long as this stays the same.
    transport: object = field(repr=False)


async def load_credentials(settings: KubeSettings) -> Credentials:
    """Reads them afresh, since tokens and certificates rotate. Raises `Invalid`."""
    named = settings.kubeconfig or settings.kube_context
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not named:
        return _of_pod(settings.service_account_dir)
    return await _of_kubeconfig(settings)


def _of_pod(folder: Path) -> Credentials:
    configuration = Configuration()
    loader = InClusterConfigLoader(
        str(folder / "token"),
        str(folder / "ca.crt"),
        # The loader's own refresh misses a new CA, and waits out its minute after a 401.
        try_refresh_token=False,
        environ={"KUBERNETES_SERVICE_PORT": "443", **os.environ},
    )
    try:
        loader.load_and_set(configuration)
        return _credentials(configuration, (folder / "namespace").read_text().strip())
    except (ConfigException, OSError) as error:
        raise Invalid(
            f"cannot read the pod's service account in {folder}: {str(error).rstrip('.')}; "
            "mount its token, or set FISSILE_KUBECONFIG"
        ) from None


async def _of_kubeconfig(settings: KubeSettings) -> Credentials:
    paths = settings.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    configuration = Configuration()
    try:
        merged = KubeConfigMerger(paths).config
        if merged is None:
            raise Invalid("there is no such file")
        loader = KubeConfigLoader(merged, settings.kube_context or None, config_base_path=None)
        await loader.load_and_set(configuration)
        context = loader.current_context["context"]
        user = merged["users"].get_with_name(context.get("user"), safe=True)
        # The loader only logs a plugin's failure, and would go on as an anonymous user.
        if user and "exec" in user["user"] and _is_anonymous(configuration):
            command = user["user"]["exec"]["command"]
            raise Invalid(f"its exec plugin {command!r} gave no credentials (the log says why)")
        return _credentials(configuration, context.get("namespace") or "default")
    # The library lets all kinds of errors out for a malformed file.
    except Exception as error:
        # YAML's errors go on to quote the file, which holds credentials.
        cause = str(error).partition("\n")[0]
        raise Invalid(
            f"cannot use the kubeconfig {paths}: {cause}; check that file, and the context "
            "that --kube-context or FISSILE_KUBE_CONTEXT names"
        ) from None


def _is_anonymous(configuration: Configuration) -> bool:
    return not (configuration.api_key or configuration.cert_file)


def _credentials(configuration: Configuration, namespace: str) -> Credentials:
    # A token's file often ends in a line break, which no header may hold.
    configuration.api_key = {name: key.strip() for name, key in configuration.api_key.items()}
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    transport = (
        configuration.host,
        configuration.proxy,
        configuration.tls_server_name,
        configuration.verify_ssl,
        [path and Path(path).read_bytes() for path in files],
    )
    return Credentials(configuration, namespace, transport)
