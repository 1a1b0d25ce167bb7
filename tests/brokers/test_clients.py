"""What the adapters assume of their client libraries and of Python, with no broker."""

import ast
import asyncio
import importlib
import re
import ssl
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from fissile.model.errors import Invalid
from fissile.model.resources.mqtt_topics import check_mqtt_topic, mqtt_matches
from fissile.service.tls import client_context, server_context
from fissile.storage.lanes.bridges import adapters
from fissile.triggers.bridge.config import BrokerConfig
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.tls import tls_context
from tests.triggers.support import mqt

ROOT = Path(__file__).parents[2]
# For each adapter's file: its library, and where each private name that it uses is defined.
PRIVATE_NAMES = {
    "kafka": (
        "aiokafka",
        {
            "_client": "aiokafka.consumer.consumer",
            "_coordinator": "aiokafka.consumer.consumer",
            "_contains_abort_marker": "aiokafka.consumer.fetcher",
            "_sender": "aiokafka.producer.producer",
        },
    ),
    "service_bus": (
        "azure-servicebus",
        {"_max_message_size_on_link": "azure.servicebus.aio._servicebus_sender_async"},
    ),
    "rabbitmq": ("pika", {"_rpc": "pika.channel", "_consumers": "pika.channel"}),
    "mqtt_client": (
        "paho-mqtt",
        {"_send_pingreq": "paho.mqtt.client", "_sock_close": "paho.mqtt.client"},
    ),
}
QUICK = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.mark.parametrize(
    "file", sorted((ROOT / "triggers/brokers").glob("[a-z]*.py")), ids=lambda it: it.stem
)
def test_each_private_name_of_a_library_exists_and_the_library_is_bounded(file):
    library, listed = PRIVATE_NAMES.get(file.stem, ("", {}))
    used = {
        node.attr
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute)
        and re.match("_[a-z]", node.attr)
        and ast.unparse(node.value) not in ("self", "other")
    }
    assert used == listed.keys()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    wanted = [each for extra in extras.values() for each in extra if each.startswith(library)]
    for name, module in listed.items():
        assert re.search(
            rf"self\.{name}\b", Path(importlib.import_module(module).__file__).read_text()
        )
        assert wanted
        assert all("<" in each for each in wanted)


async def test_a_plain_openssl_authority_is_trusted_under_the_defaults_of_python_3_13(
    tmp_path, monkeypatch
):
    script = """
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
        openssl req -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem |
            openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out cert.pem
    """
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    await asyncio.to_thread(
        subprocess.run, script, shell=True, cwd=tmp_path, check=True, capture_output=True
    )
    serving = server_context(tmp_path / "cert.pem", tmp_path / "key.pem")
    default = ssl.create_default_context

    def strict(**settings):
        context = default(**settings)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    authority = tmp_path / "ca.pem"
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", ssl=serving
    ) as server:
        address = server.sockets[0].getsockname()
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection(*address, ssl=strict(cafile=authority))
        as_saved_on_windows = "\ufeff" + authority.read_text().replace("\n", "\r\n")
        options = Options({}, {"ca": as_saved_on_windows.encode()})
        for context in (client_context(authority), tls_context(options)):
            (await asyncio.open_connection(*address, ssl=context))[1].close()


@QUICK
@given(st.text("a+#/$", min_size=1, max_size=6), st.text("ab/$", min_size=1, max_size=6))
def test_mqtt_filters_match_as_the_client_library_says(pattern, topic):
    try:
        check_mqtt_topic(pattern, wildcards=True)
    except Invalid:
        return
    assert mqtt_matches(pattern, topic) == topic_matches_sub(pattern, topic)


@QUICK
@given(
    st.sampled_from(["rabbitmq", "redis", "redis-streams", "mqtt"]),
    st.sampled_from(["", "amqp://", "redis://", "mqtt://", "http://"]),
    st.text("a1:@/[]%#?. é", max_size=12),
)
def test_any_address_is_taken_or_refused_and_its_password_stays_hidden(kind, scheme, rest):
    options = Options({}, {"host": f"{scheme}me:hunter22@{rest}".encode()})
    try:
        adapters()[kind].load()(options)
    except Invalid as error:
        assert "hunter22" not in BrokerConfig(kind, options).explain(error).message  # noqa: PT017


@pytest.mark.parametrize(
    ("topic", "spec", "problem"),
    [
        ("a/#", {"messageQueueType": "mqtt", "respTopic": "a/out"}, "feed itself"),
        ("a/#/b", {"messageQueueType": "mqtt"}, "not an MQTT filter"),
        ("in", {"respTopic": "mqtt:out/+"}, "without \\+ or #"),
        (
            "in",
            {"messageQueueType": "redis", "respTopic": "a", "metadata": {"listName": "a"}},
            "itself",
        ),
    ],
)
def test_names_that_cannot_work_at_the_broker_are_refused(topic, spec, problem):
    with pytest.raises(Invalid, match=problem):
        mqt("t", topic, **spec).check_names_at_broker()
