"""The names of the settings that Fissile's own broker adapters read."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

_TLS = "tls unsafeSsl ca caCert cert userCert key userKey keyPassword"
_AZURE = "connection connectionString identity tenantId clientId clientSecret"
_REDIS = "address host port username password databaseIndex enableTLS " + _TLS
SETTINGS = {
    "kafka": "bootstrapServers brokers consumerGroup offsetResetPolicy sasl username password "
    + _TLS,
    "nats-jetstream": "natsServer stream consumer fissionConsumer username user password token "
    "creds credentials " + _TLS,
    "rabbitmq": "host queueName vhostName username password " + _TLS,
    "redis": "listName " + _REDIS,
    "redis-streams": "stream consumerGroup bodyField claimAfter " + _REDIS,
    "mqtt": "url host clientId username password " + _TLS,
    "azure-servicebus": "namespace sessions queueName topicName subscriptionName " + _AZURE,
    "azure-storage-queue": "accountName accountKey AZURE_STORAGE_ACCOUNT_NAME "
    "AZURE_STORAGE_ACCOUNT_KEY key endpoint messageEncoding " + _AZURE,
}
# KEDA's own name for what a trigger reads. It wins over the trigger's topic.
_SOURCES = {"rabbitmq": "queueName", "redis": "listName", "redis-streams": "stream"}


def plain_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def named_source(broker: str, metadata: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The setting that takes the place of the trigger's topic, if it is given, and its value."""
    for name, value in metadata.items():
        if value and broker in _SOURCES and plain_name(name) == plain_name(_SOURCES[broker]):
            yield name, value


def misspelt_settings(broker: str, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each near miss, and what it resembles. KEDA's triggers hold many other keys by design."""
    known = {plain_name(name): name for name in SETTINGS.get(broker, "").split()}
    for name in names:
        plain = plain_name(name[:64]).removesuffix("fromenv")
        close = difflib.get_close_matches(plain, known, n=1, cutoff=0.85)
        # Two swapped letters are too much of a short name for the cutoff.
        close += [it for it in known if sorted(it) == sorted(plain)]
        if close and plain not in known:
            longer = (it for it in known if it.startswith(plain))
            yield name[:64], known[next(longer, close[0])]
