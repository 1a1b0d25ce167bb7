"""Which cluster the kubewatcher follows, and what its operator lets triggers see."""

from fissile.kube.settings import KubeSettings


class Settings(KubeSettings):
    # Allows `allNamespaces` and cluster-wide kinds.
    watch_cluster: bool = False
    # Allows watches on Secrets, whose values are then stored in NATS.
    watch_secrets: bool = False
