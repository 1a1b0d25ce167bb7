"""Every small parser, on good samples with random damage: it gives a value or a clean refusal.

Requests, archives and manifests are damaged beside their own tests.
"""

import contextlib
import json
import math
import random
import re
from datetime import UTC, datetime

import orjson
import pytest

from fissile.bus.wire import read_headers
from fissile.cli import flags
from fissile.client.transport import Address
from fissile.components.logger.container import ContainerLog
from fissile.fetcher.normalize import normalize
from fissile.model.envelope import FACTS, Envelope
from fissile.model.errors import Invalid
from fissile.model.resources import selectors
from fissile.model.resources.cron import Schedule
from fissile.model.resources.durations import parse_duration, parse_rate, parse_size
from fissile.model.resources.filters import FieldPath, parse_filter
from fissile.model.resources.patterns import Pattern
from fissile.model.signer import Signer
from fissile.router.proxy.frames import Frames
from fissile.specs import documents, text
from fissile.storage.logs.lines import Origin
from fissile.storage.logs.marks import Splitter
from fissile.supervisor import outside_bus
from tests.safety.properties import FUZZ

NOW = datetime(2026, 3, 28, 12, tzinfo=UTC)
EVENT = {"total": 1e308, "tags": ["a", None, 2**63], "items": [{"sku": "é"}], "deep": [[{}]]}
# What a keyboard, a paste or a command line in another encoding can bring.
ODD = [
    *"\0\t\n\r \x1e\x7f\x85\xa0é²٣İ\u017f\u2028\ufeff\uffff😀\udcff",
    *"\\'\"%*?-/,.:=!&|<>@#{}[]()^$~",
]
ODD += [
    "0",
    "-1",
    "60",
    "1e999",
    "nan",
    "9" * 20,
    "9" * 400,
    "(" * 200,
    "\\u",
    "\\ud800",
    "%ff",
    "..",
]


def cron(written):
    schedule = Schedule.parse(written)
    tick = schedule.next_after(NOW, NOW)
    assert tick is None or tick > NOW


def route(written):
    pattern = Pattern.parse(written)
    for path in ("/", "/users/7/a%2Fb", "/users/%ff/\udcff", "/files/a/b.txt"):
        found = pattern.match(path)
        assert found is None or tuple(found) == pattern.names
        pattern.match_prefix(path)


def event_filter(written):
    accepted = parse_filter(written)
    for body in (json.dumps(EVENT).encode(), b"\xff", b"", b"[" * 2000):
        assert accepted.matches({"x-count": "9" * 5000, "x-kind": "é"}, body) in (True, False)


def finite(parse):
    def check(written):
        assert math.isfinite(parse(written))

    return check


def address(written):
    parsed = Address.parse(written)
    assert Address.parse(str(parsed)) == parsed


def spec_file(written):
    decoded = text.decode(written.encode(errors="surrogateescape"), "a.yaml", len)
    for document in documents.parse_documents(decoded, "a.yaml", len):
        orjson.dumps(document.content)


def source_file(written):
    for encoding in ("utf-8", "utf-16"):
        content = written.encode(encoding, "surrogatepass")
        normalize("build.sh", content)
        assert normalize("data.bin", b"data" + content) == b"data" + content


def output(written):
    data, whole, cut = written.encode(errors="surrogateescape") + b"\n", Splitter(), Splitter()
    middle = len(data) // 2
    assert whole.feed(data, 0) == cut.feed(data[:middle], 0) + cut.feed(data[middle:], 0)


def container_log(written):
    log = ContainerLog(Origin("default", "f", "", "pod"), rate=2**20, stored_until=0)
    lines = log.add(written.encode(errors="surrogateescape").split(b"\n")) + log.end(2**62)
    orjson.dumps([line.to_json() for line in lines])


def bus_headers(written):
    _, headers = read_headers(written.encode(errors="surrogateescape"))
    kept = Envelope.unpack("topics.a", headers, b"", Signer(b"key")).headers
    assert not re.search("[\0\r\n]", "".join([*kept, *kept.values()]))
    assert not [name for name in kept if name.lower().startswith(("nats-", "fissile-"))]


def websocket_frames(written):
    data, whole, cut = written.encode("latin-1", "replace"), Frames(), Frames()
    whole.follow(data)
    for byte in data:
        cut.follow(bytes([byte]))
    assert whole.close_frame(1001, "") == cut.close_frame(1001, "")


PARSERS = {
    "container log": (
        container_log,
        [
            "2026-03-28T12:00:00.123456789Z stdout P \x1e[id] one\n"
            "2026-03-28T12:00:01+01:00 stdout F two"
        ],
    ),
    "bus headers": (
        bus_headers,
        [f"NATS/1.0\r\nX-A: b\r\nNats-Msg-Id: 1\r\n{FACTS}: 0.{{}}\r\n\r\n"],
    ),
    "websocket frames": (websocket_frames, ["\x81\x02hi\x82\x7e\0\x03abc\x89\0"]),
    "cron": (
        cron,
        ["*/5 1-4,7 ? jan-jun/2 mon", "CRON_TZ=Europe/Berlin 0 30 2 29 2 *", "@every 1h30m"],
    ),
    "route": (route, ["/users/{id}/{rest:.+}", r"/files/{name:[a-z/]{1,9}}.{kind:(txt|\d)}"]),
    "filter": (
        event_filter,
        [
            "data.total >= 1.5 && !(headers.x-count in [1, 'a', null]) || has(data.deep[0])",
            'data.items[0].sku.matches("^\\u00e9+") && headers["x-kind"] < data.tags[2]',
        ],
    ),
    "field path": (lambda it: FieldPath.parse(it).find(EVENT), ['$.items[0]["sku"]', "tags[2]"]),
    "duration": (finite(parse_duration), ["1h30m", "1.5s", "250ms", "7d"]),
    "size": (finite(parse_size), ["512Mi", "1.5GB", "1000"]),
    "rate": (finite(parse_rate), ["10/s", "0.5/m"]),
    "labels": (selectors.parse_labels, ["a.io/app=shop,tier notin (a,b),!old"]),
    "fields": (selectors.parse_fields, [r"status.phase=Running,metadata.name!=a\,b"]),
    "address": (address, ["https://functions.test:8880/api", "[::1]:80"]),
    "bus address": (outside_bus._address, ["nats://user:word@bus.test:4222", "tls://[::1]"]),
    "header flag": (flags.HEADER.parse, ["X-Kind: a b"]),
    "number flag": (flags.COUNT.parse, ["12"]),
    "spec file": (
        spec_file,
        [
            "kind: &k Function\nspec: &s\n  a: [1, 0o7, 1.5, ~, *k]\n---\nb: &b {x: !!str 1}\n"
            'c:\n  <<: [*b]\n  ? d\n  : |-\n    text\n  e: "\\u00e9"\n',
            '{"a": "\\ud83d\\ude00", "b": [1, {"c": null}]}',
        ],
    ),
    "source file": (source_file, ["#!/bin/sh\r\n# coding: utf-16\r\necho é\r\n"]),
    "output": (
        output,
        ["\x1e[id attempt=1 dropped=2] one\x1e[] two\r\nthree", "\x1e[id] dropped=2] is text"],
    ),
}


def damaged(sample, chance):
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randint(0, len(sample)), chance.randint(0, len(sample))
        piece = chance.choice(["", chance.choice(ODD), sample[other : other + 8]])
        sample = sample[:at] + piece + sample[at + chance.choice([0, 0, 1, 3]) :]
    return sample


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_text_is_read_or_refused_cleanly(name):
    read, samples = PARSERS[name]
    for sample in samples:
        read(sample)
    chance = random.Random(None if FUZZ else 1)
    for _ in range(500 * (FUZZ or 1)):
        written = damaged(chance.choice(samples), chance)
        try:
            with contextlib.suppress(Invalid):
                read(written)
        except Exception as error:
            error.add_note(f"while reading {written!r}")
            raise
