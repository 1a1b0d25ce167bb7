"""Loops on each broker's own client that answer `count` messages, with no function and no bus.

Each acknowledges a message only after the broker has confirmed its answer, and has `window` of them
under way at once.
"""

import socket

import pika
import redis
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes

from fissile.triggers.brokers.mqtt_client import properties
from tests.brokers.servers import PASSWORD

ANSWER = b"Hello, world!\n"


def rabbitmq(port: int, source: str, sink: str, count: int, window: int) -> None:
    persistent = pika.BasicProperties(delivery_mode=2)
    confirmed: set[int] = set()
    acknowledged = 0

    def opened(channel: pika.channel.Channel) -> None:
        def on_confirm(frame: pika.frame.Method) -> None:
            nonlocal acknowledged
            tag = frame.method.delivery_tag
            confirmed.update(range(acknowledged + 1, tag + 1) if frame.method.multiple else [tag])
            before = acknowledged
            while acknowledged + 1 in confirmed:
                acknowledged += 1
            if acknowledged > before:
                channel.basic_ack(acknowledged, multiple=True)
            if acknowledged == count:
                connection.close()

        channel.confirm_delivery(on_confirm)
        channel.basic_qos(prefetch_count=window)
        channel.basic_consume(
            source, lambda *_: channel.basic_publish("", sink, ANSWER, persistent)
        )

    connection = pika.SelectConnection(
        pika.URLParameters(f"amqp://alice:{PASSWORD}@127.0.0.1:{port}/"),
        lambda connection: connection.channel(on_open_callback=opened),
        on_close_callback=lambda connection, _: connection.ioloop.stop(),
    )
    connection.ioloop.start()


def redis_list(port: int, source: str, sink: str, count: int, window: int) -> None:
    with redis.Redis("127.0.0.1", port, password=PASSWORD) as client:
        while count:
            taking = client.pipeline(transaction=False)
            for _ in range(min(window, count)):
                taking.lmove(source, "processing")
            taken = len(taking.execute())
            client.pipeline().rpush(sink, *[ANSWER] * taken).delete("processing").execute()
            count -= taken


def redis_stream(port: int, source: str, sink: str, count: int, window: int) -> None:
    with redis.Redis("127.0.0.1", port, password=PASSWORD, protocol=2) as client:
        client.xgroup_create(source, "bare", "0")
        while count:
            [(_, entries)] = client.xreadgroup("bare", "loop", {source: ">"}, window)
            answering = client.pipeline()
            for _ in entries:
                answering.xadd(sink, {"body": ANSWER})
            answering.xack(source, "bare", *(entry_id for entry_id, _ in entries)).execute()
            count -= len(entries)


def mqtt(port: int, source: str, sink: str, count: int, window: int) -> None:
    """It resumes the session that is named after `source`."""
    client = paho.Client(CallbackAPIVersion.VERSION2, source, protocol=paho.MQTTv5, manual_ack=True)
    answered: dict[int, int] = {}

    def on_message(_: object, __: object, message: paho.MQTTMessage) -> None:
        answered[client.publish(sink, ANSWER, 1).mid] = message.mid

    def on_publish(_: object, __: object, mid: int, *___: object) -> None:
        nonlocal count
        client.ack(answered.pop(mid), 1)
        count -= 1

    client.on_message, client.on_publish = on_message, on_publish
    client.username_pw_set("alice", PASSWORD)
    wishes = properties(PacketTypes.CONNECT, ReceiveMaximum=window)
    client.connect("127.0.0.1", port, clean_start=False, properties=wishes)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while count:
        client.loop()
    client.disconnect()
