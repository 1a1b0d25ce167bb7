"""As much of Service Bus as its SDK needs: `python amqp_broker.py PORT JOURNAL`.

Any entity exists unless `missing` is in its name, has sessions if `sessions` is, and refuses
batches if `partitioned` is. What it is sent goes to a journal, so it can be killed. A topic has one
subscription, under any name.
"""

import base64
import hashlib
import hmac
import json
import sys
import time
import uuid
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qs, quote_plus, urlsplit

from proton import (
    UNDESCRIBED,
    Array,
    Condition,
    Data,
    Delivery,
    Handler,
    Message,
    int32,
    symbol,
    timestamp,
)
from proton.reactor import Container

KEY = "bG9jYWwgdGVzdCBrZXk="
IDENTITY_TOKEN = "token-of-the-test-identity"
DISTINCT_IDS = (
    "A partitioned entity with duplicate detection takes no distinct MessageId in a batch."
)
LARGEST = 256 << 10
SESSION = symbol("com.microsoft:session-filter")


def lock_seconds(entity):
    return 3 if "brief" in entity else 60


def entity_of(address):
    return (
        urlsplit(address).path.lstrip("/").partition("/Subscriptions/")[0]
        if "://" in address
        else address
    )


def is_genuine(token):
    if not token.startswith("SharedAccessSignature "):
        return token == IDENTITY_TOKEN
    parts = {name: value for name, [value] in parse_qs(token.partition(" ")[2]).items()}
    signed = f"{quote_plus(parts['sr'])}\n{parts['se']}".encode()
    return (
        parts["sig"] == base64.b64encode(hmac.digest(KEY.encode(), signed, hashlib.sha256)).decode()
    )


def decoded(raw):
    message = Message()
    message.decode(raw)
    return message


def batched(raw):
    """Each data section of a batch is a whole message."""
    while raw:
        section = Data()
        raw = raw[section.decode(raw) :]
        section.rewind()
        section.next()
        described = section.get_object()
        if described.descriptor == 0x75:
            yield bytes(described.value)


class Entry:
    def __init__(self, sequence, enqueued, raw):
        self.sequence, self.enqueued, self.raw = sequence, enqueued, raw
        self.session = decoded(raw).group_id
        self.link = self.token = None
        self.until = 0

    def encode(self):
        message = decoded(self.raw)
        message.annotations = {
            symbol("x-opt-sequence-number"): self.sequence,
            symbol("x-opt-enqueued-time"): timestamp(self.enqueued),
            symbol("x-opt-locked-until"): timestamp(self.until * 1000),
        }
        return message.encode()


class Broker(Handler):
    def __init__(self, port, journal):
        self.port = port
        self.entities = defaultdict(dict)
        self.sequence = 0
        self.readers = []
        self.repliers = []
        journal.touch()
        for line in journal.read_text().split("\n")[:-1]:
            self.apply(*json.loads(line))
        self.journal = journal.open("a", buffering=1)

    def apply(self, entity, sequence, enqueued=None, raw=None):
        self.sequence = max(self.sequence, sequence)
        if raw is None:
            self.entities[entity].pop(sequence, None)
        else:
            self.entities[entity][sequence] = Entry(sequence, enqueued, base64.b64decode(raw))

    def record(self, *change):
        self.journal.write(json.dumps(change) + "\n")
        self.apply(*change)

    def on_reactor_init(self, event):
        event.container.listen(f"127.0.0.1:{self.port}")

    def on_connection_remote_open(self, event):
        event.connection.container = "broker"
        event.connection.open()

    def on_session_remote_open(self, event):
        event.session.open()

    def on_link_remote_open(self, event):
        link = event.link
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        link.rcv_settle_mode = link.remote_rcv_settle_mode
        link.max_message_size = LARGEST
        link.address = (link.source if link.is_sender else link.target).address or ""
        link.entity, link.held_session, link.buffer = entity_of(link.address), None, b""
        if "missing" in link.entity:
            self.refuse(link, "amqp:not-found", "The messaging entity could not be found.")
        elif link.is_receiver:
            link.open()
            link.flow(1000)
        elif link.address.endswith(("$cbs", "$management")):
            self.repliers.append(link)
            link.open()
        elif "sessions" not in link.entity or self.take_session(link):
            self.readers.append(link)
            link.open()
        else:
            self.refuse(link, "com.microsoft:timeout", "No session is available.")

    def take_session(self, link):
        taken = {each.held_session for each in self.readers if each.entity == link.entity}
        waiting = (entry.session for entry in self.entities[link.entity].values())
        link.held_session = next((each for each in waiting if each not in taken), None)
        if link.held_session:
            link.source.filter.clear()
            link.source.filter.put_dict({SESSION: link.held_session})
            ticks = int((time.time() + 60) * 1e7) + 621355968000000000
            link.properties = {symbol("com.microsoft:locked-until-utc"): ticks}
        return link.held_session

    def refuse(self, link, name, description):
        link.source.type = link.target.type = link.source.UNSPECIFIED
        link.open()
        link.condition = Condition(name, description)
        link.close()

    def on_link_remote_close(self, event):
        self.drop(lambda link: link == event.link)
        event.link.close()

    def on_session_remote_close(self, event):
        event.session.close()

    def on_connection_remote_close(self, event):
        event.connection.close()

    def on_transport_closed(self, event):
        self.drop(lambda link: link.connection == event.connection)

    def drop(self, is_gone):
        for link in filter(is_gone, self.readers):
            for entry in self.entities[link.entity].values():
                if entry.link == link:
                    entry.link, entry.until = None, 0
        self.readers = [link for link in self.readers if not is_gone(link)]
        self.repliers = [link for link in self.repliers if not is_gone(link)]
        self.deliver()

    def on_link_flow(self, event):
        self.deliver()
        if event.link.is_sender and event.link.drain_mode:
            event.link.drained()

    def deliver(self):
        now = time.time()
        for link in self.readers:
            for entry in self.entities[link.entity].values():
                if not link.credit:
                    break
                if entry.until < now and link.held_session in (None, entry.session):
                    entry.link, entry.token = link, uuid.uuid4()
                    entry.until = now + lock_seconds(link.entity)
                    link.delivery(entry.token.bytes_le).lock = (entry, entry.token)
                    link.stream(entry.encode())
                    link.advance()

    def on_delivery(self, event):
        link, delivery = event.link, event.delivery
        if link.is_sender:
            self.settle(link, delivery)
            return
        if not delivery.readable:
            return
        link.buffer += link.recv(delivery.pending) or b""
        if delivery.partial:
            return
        raw, link.buffer = link.buffer, b""
        link.advance()
        link.flow(1)
        outcome = Delivery.ACCEPTED
        if link.address.endswith(("$cbs", "$management")):
            self.answer(link, decoded(raw))
        elif len(raw) > LARGEST:
            outcome = Delivery.REJECTED
            delivery.local.condition = Condition("amqp:link:message-size-exceeded", "Too large.")
        else:
            sections = list(batched(raw))
            is_batch = sections and all(each.startswith(b"\x00S") for each in sections)
            if is_batch and len(sections) > 1 and "partitioned" in link.entity:
                sections, outcome = [], Delivery.REJECTED
                delivery.local.condition = Condition(
                    "amqp:not-allowed", DISTINCT_IDS, {symbol("TrackingId"): "1"}
                )
            for each in sections if is_batch else [raw]:
                text = base64.b64encode(each).decode()
                self.record(link.entity, self.sequence + 1, int(time.time() * 1000), text)
            self.deliver()
        delivery.update(outcome)
        delivery.settle()

    def settle(self, link, delivery):
        if not delivery.remote_state:
            return
        outcome = delivery.remote_state
        if lock := getattr(delivery, "lock", None):
            entry, token = lock
            if entry.token != token or entry.until < time.time():
                outcome = Delivery.REJECTED
                delivery.local.condition = Condition("com.microsoft:message-lock-lost", "Lost.")
            elif outcome == Delivery.ACCEPTED:
                self.record(link.entity, entry.sequence)
            else:
                entry.link, entry.until = None, 0
        delivery.update(outcome)
        delivery.settle()

    def answer(self, link, request):
        operation, body = request.properties["operation"], None
        entity = link.entity.removesuffix("/$management").partition("/Subscriptions/")[0]
        entries = self.entities[entity].values()
        if operation == "put-token":
            token = request.body if isinstance(request.body, str) else bytes(request.body).decode()
            status = 202 if is_genuine(token) else 401
        elif operation == "com.microsoft:peek-message":
            start, count = request.body["from-sequence-number"], request.body["message-count"]
            found = [entry for entry in entries if entry.sequence >= start][:count]
            status = 200 if found else 204
            body = {"messages": [{"message": entry.encode()} for entry in found]}
        else:
            assert operation == "com.microsoft:renew-lock", operation
            tokens, now = list(request.body["lock-tokens"]), time.time()
            locked = [entry for entry in entries if entry.token in tokens and entry.until > now]
            for entry in locked:
                entry.until = now + lock_seconds(entity)
            status = 200 if locked else 410
            ends = (timestamp(entry.until * 1000) for entry in locked)
            body = {"expirations": Array(UNDESCRIBED, Data.TIMESTAMP, *ends)}
        properties = {"status-code": int32(status), "status-description": str(status)}
        properties |= {"statusCode": int32(status), "statusDescription": str(status)}
        if status == 401:
            properties["error-condition"] = symbol("amqp:unauthorized-access")
        reply = Message(body=body, correlation_id=request.id, properties=properties)
        for replier in self.repliers:
            if replier.session == link.session and replier.address == link.address:
                replier.send(reply)


if __name__ == "__main__":
    Container(Broker(int(sys.argv[1]), Path(sys.argv[2]))).run()
