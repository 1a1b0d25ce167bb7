"""Trace context, quantiles and settings."""

import zlib

import pytest

from fissile.components.controller.telemetry.settings import TelemetrySettings
from fissile.model.errors import Invalid
from fissile.storage.telemetry import context
from fissile.storage.telemetry.counts import CounterKey, Report, Tally
from fissile.supervisor.settings import read_settings
from tests.telemetry.support import PARENT, TRACE, TRACEPARENT


@pytest.mark.parametrize(
    ("text", "sampled"),
    [
        (f" {TRACEPARENT}", True),
        (f"00-{TRACE}-{PARENT}-02", False),
        (f"07-{TRACE}-{PARENT}-03-later", True),
        (f"{TRACEPARENT}-more", None),
        (f"ff-{TRACE}-{PARENT}-01", None),
        (f"00-{'0' * 32}-{PARENT}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (TRACEPARENT.upper(), None),
        ("", None),
    ],
)
def test_only_a_valid_traceparent_is_a_parent(text, sampled):
    expected = None if sampled is None else context.Span(TRACE, PARENT, sampled)
    assert context.in_headers({"TraceParent": text}) == expected
    assert context.in_head(f"GET / HTTP/1.1\r\nTraceParent:{text}\r\n".encode()) == expected


def test_two_parents_start_a_new_trace_without_their_state():
    line = f"traceparent: {TRACEPARENT}\r\n"
    head = f"GET / HTTP/1.1\r\n{line}Tracestate: a=1\r\nHost: x\r\n{line}".encode()
    span = context.begin(context.in_head(head), sampled=True)
    assert span.trace_id != TRACE
    expected = f"GET / HTTP/1.1\r\nHost: x\r\ntraceparent: {span.traceparent}\r\n"
    assert context.head_with(span, head) == expected.encode()


def test_the_attempts_at_an_event_share_a_trace():
    first, second, other = (context.begin(None, True, name) for name in "aab")
    assert first.trace_id == second.trace_id != other.trace_id
    assert first.id != second.id


def test_quantiles_fall_in_the_right_bucket():
    tally = Tally()
    assert tally.quantile(0.5) is None
    for seconds in [0.07] * 80 + [2] * 19 + [1000]:
        tally.observe(seconds)
    assert [tally.quantile(it) for it in (0.4, 0.99, 1)] == pytest.approx([0.075, 2.5, 300])


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("OTLP_ENDPOINT", "collector:4317", "http://HOST:4318"),
        ("OTLP_ENDPOINT", "http://user:hush@collector:port", "http://HOST:4318"),
        ("OTLP_HEADERS", "hush", "NAME=VALUE"),
        ("OTLP_HEADERS", "key=hush%0Aother: 1", "NAME=VALUE"),
        ("METRICS_PORT", "80800", "65535"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(name, value, fix):
    with pytest.raises(Invalid, match=f"FISSILE_{name}: .*{fix}") as refusal:
        read_settings(TelemetrySettings, {f"FISSILE_{name}": value})
    assert "hush" not in str(refusal.value)


def test_counts_that_the_first_release_stored_are_read():
    stored = b'{"span":1,"tallies":[],"happenings":[[["retry","default","f","",""],3]]}'
    assert Report.decode(zlib.compress(stored)).counters == {CounterKey("retry", "default", "f"): 3}
