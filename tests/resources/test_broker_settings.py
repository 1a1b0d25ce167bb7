import re
from pathlib import Path

import pytest

from fissile.model.resources.broker_settings import SETTINGS, misspelt_settings

ADAPTERS = Path(__file__).parents[2] / "triggers/brokers"


@pytest.mark.parametrize(
    ("broker", "given", "meant"),
    [
        ("kafka", "consumerGrop", "consumerGroup"),
        ("kafka", "pasword_from_env", "password"),
        ("nats-jetstream", "natsServers", "natsServer"),
        ("rabbitmq", "hots", "host"),
        ("rabbitmq", "vhost", "vhostName"),
        ("azure-servicebus", "session", "sessions"),
        ("azure-storage-queue", "acountName", "accountName"),
    ],
)
def test_a_near_miss_is_named(broker, given, meant):
    assert list(misspelt_settings(broker, [given])) == [(given, meant)]


@pytest.mark.parametrize("broker", [*SETTINGS, "plugged-in"])
def test_other_spellings_and_kedas_own_keys_pass(broker):
    names = "CONSUMER_GROUP passwordFromEnv topic lagThreshold account queueLength messageCount "
    names += "natsServerMonitoringEndpoint responseStream errorStream version allowIdleConsumers"
    assert list(misspelt_settings(broker, names.split())) == []


def test_every_setting_that_an_adapter_reads_is_listed():
    source = "".join(path.read_text() for path in ADAPTERS.rglob("*.py"))
    read = set(re.findall(r"""options\.(?:get|require|choice|switch)\(\s*["'](\w+)""", source))
    assert len(read) > 20
    assert read <= set(" ".join(SETTINGS.values()).split())
