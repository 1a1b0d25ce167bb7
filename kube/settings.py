"""Which cluster to talk to, and as whom."""

from pathlib import Path

from pydantic import BaseModel


class KubeSettings(BaseModel):
    """With neither a kubeconfig nor a context, a pod uses its service account.

    Elsewhere the default is kubectl's: $KUBECONFIG, then ~/.kube/config.
    """

    # A kubeconfig file, in place of the pod's service account.
    kubeconfig: str = ""
    # The context to use from it.
    kube_context: str = ""
    # Where the pod's service account is mounted.
    service_account_dir: Path = Path("/var/run/secrets/kubernetes.io/serviceaccount")
