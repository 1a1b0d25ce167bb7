"""A JetStream stream that someone else owns. Only a consumer is ever added to it."""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import nats.errors
import orjson
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription as Inbox

from fissile.bus.jetstream import SECOND, TIMEOUT, JetStream, Json, checked
from fissile.bus.reader import Reader
from fissile.bus.wire import delivery_facts
from fissile.bus.writer import headers_size
from fissile.model.envelope import ID, KEY
from fissile.model.errors import Invalid, NotFound, Unavailable
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message, Subscription
from fissile.triggers.brokers.support import Interval
from fissile.triggers.brokers.tls import tls_context

_ACK_WAIT = 5
_PULL_BYTES = 16 << 20
_WINDOW = 250
_CREDENTIALS = re.compile(r"BEGIN (?:NATS USER JWT|USER NKEY SEED)-+\s+(\S+)")
_NOT_IN_A_NAME = frozenset(" \t\r\n.*>/\\")


class OutsideJetStream:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._settings: dict[str, Any] = {
            "servers": [url.strip() for url in options.require("natsServer").split(",")],
            "user": options.get("username", "user") or None,
            "password": options.get("password") or None,
            "token": options.get("token") or None,
            "tls": tls_context(options),
        }
        if credentials := options.get("creds", "credentials"):
            self._settings |= _signed_login(credentials)

    @staticmethod
    def is_ordered(options: Options) -> bool:
        return False

    @asynccontextmanager
    async def source(self, subscription: Subscription) -> AsyncIterator["_Source"]:
        async with self._connect(subscription.topic) as jetstream:
            stream = await self._stream(jetstream, subscription.topic, "stream")
            name = self._name("consumer", "fissionConsumer") or subscription.name
            position = subscription.checkpoint.position_in(*self._settings["servers"], stream, name)
            info = await _consumer(jetstream, stream, name, subscription, position)
            if subscription.ordered and info["num_ack_pending"]:
                # What an earlier reader held is offered again only then, and must come first.
                await asyncio.sleep(info["config"]["ack_wait"] / SECOND + 0.5)
            inbox = await jetstream.connection.subscribe(f"{jetstream.connection.new_inbox()}.*")
            source = _Source(jetstream, stream, name, inbox, subscription, position)
            await source.check_retention()
            yield source

    @asynccontextmanager
    async def sink(self, topic: str) -> AsyncIterator["_Sink"]:
        if {"*", ">"} & set(topic.split(".")):
            raise Invalid(f"cannot publish to {topic!r}; name one subject, without wildcards")
        async with self._connect(topic) as jetstream:
            await self._stream(jetstream, topic)
            inbox = await jetstream.connection.subscribe(f"{jetstream.connection.new_inbox()}.*")
            yield _Sink(jetstream.connection, topic, inbox)

    async def browse(self, topic: str, from_start: bool) -> AsyncGenerator[Message | None]:
        async with self._connect(topic) as jetstream:
            stream = await self._stream(jetstream, topic)
            start = 1 if from_start else await jetstream.last_sequence(stream) + 1
            async with aclosing(Reader(jetstream).read(stream, topic, start)) as reading:
                async for it in reading:
                    yield _message(it.subject, it.sequence, 0, it.headers, it.data) if it else None

    async def unsubscribe(self, subscription: Subscription) -> None:
        async with self._connect(subscription.topic) as jetstream:
            stream = await self._stream(jetstream, subscription.topic, "stream")
            with suppress(NotFound):
                await jetstream.call(f"CONSUMER.DELETE.{stream}.{subscription.name}")

    def _name(self, *keys: str) -> str:
        name = self._options.get(*keys)
        if not _NOT_IN_A_NAME.isdisjoint(name):
            raise Invalid(f"{keys[0]} must be a name without spaces, dots, slashes or wildcards")
        return name

    async def _stream(self, jetstream: JetStream, subject: str, *keys: str) -> str:
        if named := keys and self._name(*keys):
            await jetstream.stream(named)
            return named
        for name in (await jetstream.call("STREAM.NAMES", {"subject": subject}))["streams"] or ():
            return str(name)
        raise NotFound("no stream takes it")

    @asynccontextmanager
    async def _connect(self, subject: str) -> AsyncIterator[JetStream]:
        if subject.split() != [subject] or "" in subject.split("."):
            raise Invalid(f"{subject!r} is not a NATS subject")
        client = Client()
        heard: list[Exception] = []

        async def note(error: Exception) -> None:
            heard[:] = [error]

        async def request(subject: str, body: bytes) -> Json:
            return checked(orjson.loads((await client.request(subject, body, TIMEOUT)).data))

        try:
            # A new connection would go on past whatever the old one lost.
            await client.connect(
                **self._settings,
                name="fissile",
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                error_cb=note,
            )
            yield JetStream(client, 1, request)
        except NotFound as error:
            raise BrokerError(
                "TopicNotFound", f"NATS has no stream for {subject!r}; create it ({error})"
            ) from error
        except (nats.errors.Error, OSError, Unavailable) as error:
            cause = str(heard[0] if heard else error) or "no answer"
            broker = f"NATS at {','.join(self._settings['servers'])}"
            if "violation" in cause.lower() or "authentication" in cause.lower():
                problem = f"{broker} refused access; check the login, token or creds ({cause})"
                raise BrokerError("AccessDenied", problem) from error
            cause = cause.removeprefix("the bus is not available: ")
            problem = f"cannot reach {broker}; check natsServer and the tls settings ({cause})"
            raise BrokerError("BrokerUnreachable", problem) from error
        finally:
            with suppress(Exception):
                async with asyncio.timeout(2):
                    await client.close()


def _signed_login(credentials: str) -> dict[str, Any]:
    """nats-py's own reader of this file fails on CRLF, and loops for ever on other text."""
    try:
        import nkeys
    except ImportError:
        raise Invalid("creds needs nkeys, which is missing: pip install 'fissile[nats]'") from None
    try:
        jwt, seed = _CREDENTIALS.findall(credentials)
        key = nkeys.from_seed(bytearray(seed.encode()))
    except (ValueError, nkeys.NkeysError):
        raise Invalid("creds must be the text of a .creds file, with a JWT and a seed") from None
    return {
        "user_jwt_cb": jwt.encode,
        "signature_cb": lambda nonce: base64.b64encode(key.sign(nonce.encode())),
    }


async def _consumer(
    jetstream: JetStream, stream: str, name: str, wanted: Subscription, position: Json
) -> Json:
    """One that exists is used as it is. One that was removed goes on from `position`."""
    with suppress(NotFound):
        info = await jetstream.call(f"CONSUMER.INFO.{stream}.{name}")
        if info["config"].get("deliver_subject") or info["config"]["ack_policy"] == "none":
            raise Invalid(f"consumer {name!r} must be a pull consumer that takes acknowledgements")
        # What a consumer that we had not met has passed is not ours to miss.
        if not position and info["delivered"]["consumer_seq"]:
            position["sequence"] = info["delivered"]["stream_seq"]
        return info
    described = await jetstream.stream(stream)
    state = described["state"]
    if not position:
        start = state["first_seq"] - 1 if wanted.earliest else state["last_seq"]
        position["sequence"] = max(start, 0)
    elif position.get("created") != described["created"]:
        position["sequence"] = max(state["first_seq"] - 1, 0)
        cause = f"stream {stream!r} was made anew; what was unread in the old one is lost"
        wanted.checkpoint.report_dropped(0, cause)
    position["created"] = described["created"]
    config = {
        "durable_name": name,
        "filter_subject": wanted.topic,
        "ack_policy": "explicit",
        "ack_wait": _ACK_WAIT * SECOND,
        "max_ack_pending": 2000,
    }
    # A work queue allows no other start than its first message.
    if described["config"]["retention"] != "workqueue":
        config |= {"deliver_policy": "by_start_sequence", "opt_start_seq": position["sequence"] + 1}
    request = {"stream_name": stream, "config": config}
    return await jetstream.call(f"CONSUMER.DURABLE.CREATE.{stream}.{name}", request)


class _Source:
    def __init__(
        self,
        jetstream: JetStream,
        stream: str,
        name: str,
        inbox: Inbox,
        subscription: Subscription,
        position: Json,
    ) -> None:
        self._jetstream = jetstream
        self._connection = jetstream.connection
        self._stream = stream
        self._consumer = f"{stream}.{name}"
        self._subscription = subscription
        self._position = position
        self._probe = Interval()
        self._inbox = inbox
        self._pulls = 0

    async def receive(self, most: int) -> list[Message]:
        found = await self._pull({"batch": most, "max_bytes": _PULL_BYTES, "no_wait": True})
        found = found or await self._pull({"batch": 1, "expires": SECOND})
        if not found:
            return await self.idle(most)
        if (first := int(found[0].facts["Sequence"])) > self._position["sequence"] + 1:
            await self.check_retention(first)
        return found

    async def idle(self, room: int) -> list[Message]:
        if self._probe.is_due():
            await self.check_retention()
        return []

    async def check_retention(self, received: int | None = None) -> None:
        """Reports messages after our position that the stream no longer has."""
        described = await self._jetstream.stream(self._stream)
        config, state, position = described["config"], described["state"], self._position
        is_drained = not await self.lag()
        oldest: int = min(state["first_seq"], received) if received else state["first_seq"]
        position["created"] = described["created"]
        missed = oldest - 1 - position.setdefault("sequence", max(oldest - 1, 0))
        # In a stream of another kind, the readers of other subjects remove messages too.
        is_ours = config["retention"] == "limits" or config["subjects"] == [
            self._subscription.topic
        ]
        if missed > 0 and is_ours:
            self._subscription.checkpoint.report_dropped(
                missed,
                f"NATS removed up to {missed} messages of stream {self._stream!r} before they "
                "were read; raise its max_age, max_msgs or max_bytes",
            )
        passed = state["last_seq"] if is_drained else oldest - 1
        position["sequence"] = max(position["sequence"], passed)

    async def settle(self, messages: list[Message]) -> None:
        for message in messages[:-1]:
            await self._connection.publish(message.handle)
        await self._connection.request(messages[-1].handle, timeout=TIMEOUT)
        last = max(int(message.facts["Sequence"]) for message in messages)
        self._position["sequence"] = max(self._position["sequence"], last)

    async def lag(self) -> int | None:
        info = await self._jetstream.call(f"CONSUMER.INFO.{self._consumer}")
        return int(info["num_pending"] + info["num_ack_pending"])

    async def _pull(self, request: Json) -> list[Message]:
        """nats-py's `fetch` would take a message's own `Status` header for the server's."""
        self._pulls += 1
        reply = self._inbox.subject.replace("*", str(self._pulls))
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._consumer}"
        await self._connection.publish(subject, orjson.dumps(request), reply)
        found: list[Message] = []
        while len(found) < request["batch"]:
            raw = await self._inbox.next_msg(TIMEOUT)
            headers = raw.headers or {}
            if raw.reply:
                _, sequence, _, stored = delivery_facts(raw.reply)
                found.append(_message(raw.subject, sequence, stored, headers, raw.data))
                found[-1].handle = raw.reply
            elif raw.subject == reply:
                description = headers.get("Description", "")
                if headers.get("Status") not in ("404", "408") and "Max" not in description:
                    raise Unavailable(description or "the consumer is gone")
                break
        return found


class _Sink:
    def __init__(self, connection: Client, subject: str, inbox: Inbox) -> None:
        self._connection = connection
        self._subject = subject
        self._inbox = inbox

    async def send(self, messages: list[Message]) -> None:
        for start in range(0, len(messages), _WINDOW):
            window = messages[start : start + _WINDOW]
            for message in window:
                await self._publish(message)
            for _ in window:
                self._check(await self._inbox.next_msg(TIMEOUT))

    async def _publish(self, message: Message) -> None:
        headers = {name: str(value) for name, value in message.headers}
        if message.id:
            headers[ID] = message.id
        if message.key and "Key-Base64" not in message.facts:
            headers[KEY] = message.key.decode()
        body = message.body or b""
        # The server hangs up on a client that passes its limit.
        if len(body) + headers_size(headers) > self._connection.max_payload:
            raise self._too_large("the server's max_payload")
        reply = self._inbox.subject.replace("*", "receipt")
        await self._connection.publish(self._subject, body, reply, headers or None)

    def _check(self, receipt: Msg) -> None:
        if receipt.headers:
            raise NotFound("no stream takes it")
        answer = orjson.loads(receipt.data)
        if answer.get("error", {}).get("err_code") == 10054:
            raise self._too_large("the stream's max_msg_size")
        checked(answer)

    def _too_large(self, limit: str) -> BrokerError:
        problem = f"a message is too large for {self._subject!r}; raise {limit}"
        return BrokerError("MessageTooLarge", problem)


def _message(subject: str, sequence: int, stored: int, headers: Json, body: bytes) -> Message:
    key = headers.get(KEY, "")
    return Message(
        body,
        # The time tells it from a message of an earlier stream with this name.
        f"{sequence}:{stored}" if stored else headers.get(ID, ""),
        key.encode() or None,
        [pair for pair in headers.items() if not pair[0].startswith(("Nats-", "Fissile-"))],
        {"Subject": subject, "Sequence": str(sequence)},
        "" if key else subject,
    )
