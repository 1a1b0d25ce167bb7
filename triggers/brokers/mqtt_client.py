"""One MQTT 5 connection: paho, driven by the event loop."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError
from fissile.triggers.brokers.support import TIMEOUT, Waiter, parse_url
from fissile.triggers.brokers.tls import tls_context

_PORTS = {"mqtt": 1883, "mqtts": 8883, "tcp": 1883, "ssl": 8883}
_KEEP_ALIVE = 60
_PING_EVERY = 5.0
_PACKETS_AT_ONCE = 200
# MQTT 5's reason codes.
_DENIED = (0x85, 0x86, 0x87, 0x8A, 0x8C)
_TOO_LARGE = 0x95
_QUOTA_EXCEEDED = 0x97


def properties(packet: int, **values: Any) -> Any:
    made = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(made, name, value)
    return made


class MqttServer:
    def __init__(self, options: Options) -> None:
        url, self._host, self._port = parse_url("url", options.require("url", "host"), _PORTS)
        self.address = f"{self._host}:{self._port}"
        self._context = tls_context(options, url.scheme in ("mqtts", "ssl"))
        self._username = options.get("username") or unquote(url.username or "")
        self._password = options.get("password") or unquote(url.password or "")

    @asynccontextmanager
    async def connect(
        self,
        client_id: str,
        on_message: Callable[[Any], None] = lambda _: None,
        *,
        clean: bool = True,
        **settings: int,
    ) -> AsyncIterator["MqttConnection"]:
        """A session that is resumed delivers at once, so `on_message` comes first."""
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=paho.MQTTv5,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout = TIMEOUT
        client.max_inflight_messages = 0
        if self._context:
            client.tls_set_context(self._context)
        if self._username or self._password:
            client.username_pw_set(self._username, self._password or None)
        connection = MqttConnection(client, self.address, on_message)
        wishes = properties(PacketTypes.CONNECT, **settings)
        try:
            await connection.open(self._host, self._port, clean, wishes)
            yield connection
        except OSError as error:
            broker = f"the MQTT broker at {self.address}"
            problem = f"cannot reach {broker}; check url and the tls settings"
            # Mosquitto gives no reason to a client whose session another has taken over.
            if connection.limits and not clean:
                problem = (
                    f"lost the connection to {broker}; check that it runs, and that no other "
                    "client has the trigger's clientId"
                )
            cause = str(error) or "no answer"
            raise BrokerError("BrokerUnreachable", f"{problem} ({cause})") from error
        finally:
            connection.close()


class MqttConnection(Waiter):
    def __init__(self, client: Any, address: str, on_message: Callable[[Any], None]) -> None:
        super().__init__()
        self.client = client
        self.session_present = False
        # The properties of the broker's CONNACK, which state its limits.
        self.limits: Any = None
        self.unconfirmed = 0
        # What a refused publish is called.
        self.publishes = "a message"
        self.is_reading = False
        self._broker = f"the MQTT broker at {address}"
        self._on_message = on_message
        self._loop = asyncio.get_running_loop()
        self._socket: Any = None
        self._ping: asyncio.TimerHandle | None = None
        self._last_read = time.monotonic()
        self._packets = 0
        self._granted: list[Any] = []

    async def open(self, host: str, port: int, clean: bool, wishes: Any) -> None:
        client, loop = self.client, self._loop
        # The name lookup and the TLS handshake block.
        async with asyncio.timeout(TIMEOUT):
            await asyncio.to_thread(
                client.connect, host, port, _KEEP_ALIVE, clean_start=clean, properties=wishes
            )
        self._socket = client.socket()
        if self._socket is None:
            raise ConnectionError("it closed the connection")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_message, client.on_publish = self._received, self._confirmed
        client.on_subscribe = self._subscribed
        client.on_socket_register_write = lambda *_: loop.add_writer(self._socket, self._write)
        client.on_socket_unregister_write = lambda *_: loop.remove_writer(self._socket)
        client.on_socket_close = lambda *_: self.set_reading(False)
        self.set_reading(True)
        await self.until(lambda: self.limits)
        self._keep_alive()

    def close(self) -> None:
        if self._ping:
            self._ping.cancel()
        if self._socket and self.client.socket():
            self.client.disconnect()
            with suppress(OSError):
                self.client.loop_write()
            self.client._sock_close()

    async def subscribe(self, topic: str, qos: int, retained: int) -> int:
        """The QoS that the broker grants."""
        self.check()
        self._granted = []
        self.client.subscribe(topic, options=SubscribeOptions(qos, retainHandling=retained))
        await self.until(lambda: self._granted)
        if self._granted[0].is_failure:
            raise self._refusal(self._granted[0], f"the subscription to {topic!r}")
        return int(self._granted[0].value)

    def set_reading(self, reading: bool) -> None:
        if reading and not self.is_reading and self.client.socket():
            self.is_reading, self._last_read = True, time.monotonic()
            self._loop.add_reader(self._socket, self._read)
            self._loop.call_soon(self._read)
        elif self.is_reading and not reading:
            self.is_reading = False
            self._loop.remove_reader(self._socket)

    def _read(self) -> None:
        self._last_read = time.monotonic()
        for _ in range(_PACKETS_AT_ONCE):
            before = self._packets
            if not self.is_reading:
                return
            try:
                self.client.loop_read()
            except Exception as error:
                self.fail(error)
                self.set_reading(False)
            if self._packets == before:
                break
        # What TLS has already decrypted does not make the socket readable.
        if self.is_reading and isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._read)

    def _write(self) -> None:
        self.client.loop_write()
        self.wake()

    def _keep_alive(self) -> None:
        """paho's own would hang up while we are not reading, for want of an answer."""
        if self.is_reading and time.monotonic() > self._last_read + 2 * TIMEOUT:
            self.fail(ConnectionError("no answer"))
        elif self.client.socket():
            self.client._send_pingreq()
            self._ping = self._loop.call_later(_PING_EVERY, self._keep_alive)

    def _connected(self, _: Any, __: Any, flags: Any, reason: Any, limits: Any) -> None:
        if reason.is_failure:
            self.fail(self._refusal(reason, "the connection"))
        self.session_present, self.limits = flags.session_present, limits
        self.wake()

    def _disconnected(self, _: Any, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self.fail(self._refusal(reason, "the connection"))
        self.fail(ConnectionError("it closed the connection"))

    def _received(self, _: Any, __: Any, message: Any) -> None:
        self._packets += 1
        self._on_message(message)
        self.wake()

    def _confirmed(self, _: Any, __: Any, ___: int, reason: Any, ____: Any) -> None:
        self._packets += 1
        self.unconfirmed -= 1
        if reason.is_failure:
            self.fail(self._refusal(reason, self.publishes))
        self.wake()

    def _subscribed(self, _: Any, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        self._granted = reasons
        self.wake()

    def _refusal(self, reason: Any, what: str) -> Exception:
        if reason.value in _DENIED:
            return BrokerError(
                "AccessDenied",
                f"{self._broker} refused access for {what}; check username, password and their "
                f"ACL ({reason})",
            )
        if reason.value == _TOO_LARGE:
            return self.too_large()
        if reason.value == _QUOTA_EXCEEDED:
            return BrokerError("BrokerFull", f"{self._broker} refused {what}; raise its quota")
        return ConnectionError(f"it refused {what}: {reason}")

    def too_large(self) -> BrokerError:
        problem = f"a message is too large for {self._broker}; raise its max_packet_size"
        return BrokerError("MessageTooLarge", problem)
