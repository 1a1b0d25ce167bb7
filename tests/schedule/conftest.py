import json
import textwrap

import pytest

from fissile.api import Fissile
from tests.support.forked_cli import ForkingPlatform
from tests.support.waiting import eventually

# It runs the Python that it is sent, so that one function serves many tests.
_SCRIPTED = """\
import asyncio, json, os, time
from flask import request
import fissile_sdk
from fissile_sdk import *

async def main():
    attempt = int(request.headers.get("X-Fission-Invocation-Attempt", 0))
    scope = globals() | {"attempt": attempt}
    lines = request.get_data(as_text=True).replace("\\n", "\\n ")
    exec(f"async def script():\\n {lines}", scope)
    try:
        return {"value": await scope["script"]()}
    except (SessionError, TimeoutError) as error:
        kind, status = type(error).__name__, getattr(error, "status", None)
        return {"error": str(error), "status": status, "kind": kind}
"""


class Scripts:
    def __init__(self, platform):
        self.platform = platform
        self.client = Fissile(platform.api, platform.token)
        (platform.folder / "scripted.py").write_text(_SCRIPTED)

    def create(self, name, *flags):
        self.platform.cli(
            "fn", "create", "--name", name, "--env", "python", "--code", "scripted.py", *flags
        )

    def run(self, script, function="one"):
        answer = self.client.invoke(function, textwrap.dedent(script))
        assert answer.ok, answer.text
        return answer.json()

    def value(self, script, function="one"):
        answer = self.run(script, function)
        assert "value" in answer, answer
        return answer["value"]

    def submit(self, script, function="one"):
        return self.client.submit(function, textwrap.dedent(script))

    def json(self, *args):
        return json.loads(self.platform.cli(*args, "-o", "json").stdout)

    def dead_letter(self, call_id):
        eventually(lambda: self.client.result(call_id, wait=5).state == "failed")
        return self.json("fn", "dlq", "show", call_id)


@pytest.fixture(scope="package")
def platform(nats_program, tmp_path_factory):
    """One for all of this folder."""
    with ForkingPlatform(
        tmp_path_factory.mktemp("platform"), "--nats-server", nats_program
    ) as platform:
        platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
        yield platform


@pytest.fixture(scope="package")
def scripts(platform):
    scripts = Scripts(platform)
    scripts.create("one", "--calls", "*", "--publishes", "later.>")
    scripts.create("two", "--calls", "one", "--publishes", "later.>")
    scripts.create("single", "--calls", "*", "--concurrency", "1", "--fntimeout", "3")
    return scripts
