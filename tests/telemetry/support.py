"""Deploys functions and reads what became of their calls, without a CLI process for each step."""

import http.client
import textwrap
from urllib.parse import urlsplit

from fissile.client import Client
from fissile.client.telemetry import Telemetry
from tests.support.waiting import eventually

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


class Site:
    def __init__(self, platform):
        self.platform = platform
        self.client = Client(platform.api, platform.token)
        self.telemetry = Telemetry(self.client.transport)

    def function(self, name, body, *flags):
        """`body` is that of `main`."""
        code = self.platform.folder / f"{name}.py"
        prelude = "import os, sys, time\nimport requests\nfrom flask import request\n"
        code.write_text(f"{prelude}def main():\n{textwrap.indent(textwrap.dedent(body), '    ')}")
        self.platform.cli("fn", "create", "--name", name, "--env", "python", "--code", code, *flags)

    def create(self, kind, name, function, **spec):
        spec["functionref"] = {"type": "name", "name": function}
        resource = {"apiVersion": "fission.io/v1", "kind": kind, "metadata": {"name": name}}
        self.client.create(resource | {"spec": spec})

    def route(self, name, path=None):
        self.create("HTTPTrigger", name, name, relativeurl=path or f"/{name}", methods=["POST"])

    def trigger(self, name, topic, function=None, **spec):
        spec = {"backoffBase": "10ms", "backoffCap": "20ms", "messageQueueType": "nats"} | spec
        self.create("MessageQueueTrigger", name, function or name, topic=topic, **spec)

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.platform.router).netloc, timeout=60)

    def post(self, path, body=b"", headers=None):
        """The answer, with its body as `text`."""
        connection = self.connect()
        try:
            connection.request("POST", path, body, headers or {})
            answer = connection.getresponse()
            answer.text = answer.read().decode(errors="replace")
            return answer
        finally:
            connection.close()

    def records(self, function, **selection):
        return self.telemetry.invocations(function=function, **{"limit": 10_000} | selection)

    def trace_steps(self, wanted, *states):
        """Its invocations, once they are in these states."""

        def told():
            steps = self.telemetry.trace(wanted)["invocations"]
            return tuple(step["state"] for step in steps) == states and steps

        return eventually(told, timeout=60)

    def row(self, table, name, **fields):
        rows = self.telemetry.stats(window=60)[table]
        return next(row for row in rows if (fields | {"name": name}).items() <= row.items())
