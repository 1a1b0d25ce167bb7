"""Metrics in a real Prometheus, and spans at a collector, from two routers."""

import base64
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError

import psutil
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.parser import text_string_to_metric_families

from tests.support.flow import open_url
from tests.support.forked_cli import ForkingPlatform
from tests.support.nats import hold_port
from tests.support.prometheus import Prometheus, promtool
from tests.support.waiting import eventually
from tests.telemetry.support import PARENT, TRACE, TRACEPARENT, Site

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
ODD_PATTERN = r'/odd/{name:[^"\d]+}'


class Collector(HTTPServer):
    """Its port refuses connections until it is `listening`. OTLP's own schema reads the spans."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Intake, bind_and_activate=False)
        self.server_bind()
        self.spans, self.statuses = [], [503]

    @contextmanager
    def listening(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()

    def named(self, name, count):
        def found():
            return [span for span in self.spans if span.name == name]

        eventually(lambda: len(found()) >= count, timeout=60)
        return sorted(found(), key=lambda span: span.start_time_unix_nano)


class Intake(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop() if self.server.statuses else 200
        if (status, self.path, self.headers["Api-Key"]) == (200, "/v1/traces", "a b"):
            request = ParseDict(
                json.loads(body, object_hook=as_protobuf), ExportTraceServiceRequest()
            )
            for resource in request.resource_spans:
                self.server.spans += resource.scope_spans[0].spans
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


def as_protobuf(document):
    """OTLP writes ids in hex, where protobuf's JSON has base64."""
    ids = document.keys() & {"traceId", "spanId", "parentSpanId"}
    return document | {key: base64.b64encode(bytes.fromhex(document[key])).decode() for key in ids}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def site(nats_program, tmp_path_factory, collector):
    with hold_port() as held:
        port = held.getsockname()[1]
        env = {
            "FISSILE_METRICS_PORT": str(port),
            "FISSILE_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "FISSILE_OTLP_HEADERS": "api-key=a%20b",
        }
        flags = ("--nats-server", nats_program, "--router-workers", "2")
        with ForkingPlatform(tmp_path_factory.mktemp("platform"), *flags, env=env) as platform:
            platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
            site = Site(platform)
            site.metrics_address = f"127.0.0.1:{port}"
            site.function(
                "judge",
                """
                if request.data == b"exit":
                    os._exit(1)
                router = request.headers["X-Fissile-Publish-Url"].split("/")[2]
                return router, int(request.data)
                """,
                *("--publishes", "unused"),
            )
            site.route("judge", ODD_PATTERN)
            yield site


def scrape(site):
    with open_url(f"http://{site.metrics_address}/metrics", timeout=60) as answer:
        return answer.read().decode()


def total(site, name, **labels):
    families = text_string_to_metric_families(scrape(site))
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(it.value for it in samples if labels.items() <= it.labels.items())


def test_spans_link_http_a_topic_and_an_async_call_and_wait_for_a_collector(site, collector):
    site.function(
        "front",
        """
        requests.post(request.headers["X-Fissile-Publish-Url"] + "/orders", "tea")
        return request.headers["traceparent"] + " " + request.headers.get("tracestate", "-")
        """,
        *("--publishes", "orders", "--async-on-success-topic", "reports"),
    )
    site.function(
        "charge",
        'return "", 500 if request.headers["X-Fission-Invocation-Attempt"] == "1" else 200',
    )
    site.route("front")
    site.trigger("charge", "orders", respTopic="paid")
    context = {"traceparent": TRACEPARENT, "tracestate": "shop=1"}
    seen = site.post("/front", headers=context).text
    site.trace_steps(TRACE, "succeeded", "succeeded")
    eventually(lambda: "the trace collector cannot be reached" in site.platform.log())

    def headers_in(topic):
        with site.client.topics.read(topic, start="start", count=1, follow=True) as reading:
            return next(reading.events)["headers"]

    with collector.listening():
        (front,), (failed, retried) = collector.named("front", 1), collector.named("charge", 2)
        assert {span.trace_id.hex() for span in (front, failed, retried)} == {TRACE}
        assert (front.parent_span_id.hex(), front.kind) == (PARENT, Span.SPAN_KIND_SERVER)
        assert seen == f"00-{TRACE}-{front.span_id.hex()}-01 shop=1"
        assert failed.parent_span_id == retried.parent_span_id == front.span_id
        assert (failed.status.code, retried.status.code) == (Status.STATUS_CODE_ERROR, 0)
        assert failed.start_time_unix_nano < failed.end_time_unix_nano < retried.end_time_unix_nano
        assert headers_in("paid")["traceparent"] == f"00-{TRACE}-{retried.span_id.hex()}-01"

        unsampled = site.post("/front", headers={"traceparent": f"00-{'1' * 32}-{PARENT}-00"}).text
        assert re.fullmatch(f"00-{'1' * 32}-(?!{PARENT}).{{16}}-00 -", unsampled)
        fresh = site.post("/front", headers=context | {"traceparent": "00-nonsense"}).text
        site.post("/front", headers=context | {"X-Fission-Invoke-Mode": "async"})
        _, root, later = collector.named("front", 3)
        assert fresh == f"00-{root.trace_id.hex()}-{root.span_id.hex()}-01 -"
        assert (root.parent_span_id, later.parent_span_id.hex()) == (b"", PARENT)
        report = headers_in("reports")
        assert report["traceparent"] == f"00-{TRACE}-{later.span_id.hex()}-01"
        assert report["tracestate"] == "shop=1"


def test_counts_are_summed_over_routers_and_outlast_restarts(site):
    def counted():
        return total(site, "fission_function_calls_total", function_name="judge", code="201")

    routers = set()
    for other in ("router-0", "router-1"):
        process = psutil.Process(site.platform.pids()[other])
        process.suspend()
        try:
            eventually(lambda process=process: process.status() == psutil.STATUS_STOPPED)
            # The answer names the router that made the call.
            routers |= {site.post("/odd/x", b"201").text for _ in range(3)}
        finally:
            process.resume()
    assert len(routers) == 2
    eventually(lambda: counted() == 6)
    for process in ("router-0", "controller"):
        site.platform.kill(process)
    site.platform.wait_ready()
    site.post("/odd/x", b"201")
    assert counted() == 7


def test_prometheus_reads_the_metrics_and_fills_the_dashboard(site, tmp_path):
    site.trigger("failing", "failing", "judge", maxRetries=1)
    site.trigger("held", "held", "judge", paused=True)
    site.client.topics.publish("failing", b"200\n500", lines=True)
    site.client.topics.publish("held", b"200\n200\n200", lines=True)
    for body in (b"200", b"200", b"404", b"exit"):
        site.post("/odd/x", body)
    site.trace_steps("failing:2", "dead-lettered")

    lint = promtool("check", "metrics", text=scrape(site))
    assert (lint.returncode, lint.stderr) == (0, "")
    with Prometheus(tmp_path, site.metrics_address, [MONITORING / "alerts.yaml"]) as prometheus:
        ((alert, _),) = eventually(lambda: prometheus.query('ALERTS{alertstate="firing"}'), 60)
        assert (alert["alertname"], alert["trigger_name"]) == ("FissileDeadLetters", "failing")
        route = f'function_name="judge", path={json.dumps(ODD_PATTERN)}, method="POST"'
        for expression, value in {
            f'fission_function_calls_total{{{route}, code="200"}}': 2,
            f'fission_function_overhead_seconds_count{{{route}, code="200"}}': 2,
            f"sum(fission_function_errors_total{{{route}}})": 2,
            'fission_function_errors_total{trigger_name="failing"}': 2,
            'fission_invocation_failures_total{component="function", reason="function_error"}': 1,
            'fission_mqt_messages_processed_total{trigger_name="failing"}': 1,
            'fission_mqt_message_lag{trigger_name="held", topic="held"}': 3,
            'fission_function_cold_starts_total{function_name="judge"} > bool 0': 1,
            'fissile_lane_backlog{trigger_name="held"}': 3,
            'fissile_lane_oldest_age_seconds{trigger_name="held"} > bool 0': 1,
            'fissile_lane_retries_total{trigger_name="failing"}': 1,
            "fissile_routers": 2,
        }.items():
            assert [found for _, found in prometheus.query(expression)] == [value], expression

        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        assert len(panels) > 10
        for panel in panels:
            expression = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
            expression = re.sub(r"\$(namespace|function)", ".*", expression)
            eventually(lambda expression=expression: prometheus.query(expression))


def test_the_metrics_port_serves_nothing_else_and_the_api_wants_a_token(site):
    for url, status in (
        (f"http://{site.metrics_address}/v2/stats", 404),
        (f"{site.platform.api}/metrics", 401),
    ):
        with pytest.raises(HTTPError) as refusal:
            open_url(url)
        with refusal.value:
            assert refusal.value.code == status
    with site.client.transport.open("GET", "/metrics") as answer:
        assert b"\nfissile_routers 2.0\n" in answer.read()


def test_the_alerts_fire_when_they_should():
    done = promtool("test", "rules", Path(__file__).with_name("alert_cases.yaml"))
    assert done.returncode == 0, done.stdout + done.stderr
