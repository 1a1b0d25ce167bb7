"""One Fissile for all of these tests, with two router workers and login on."""

import json
import shutil
import textwrap
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from websockets.sync.client import connect

from tests.support.forked_cli import ForkingPlatform
from tests.support.waiting import eventually

PASSWORD = "correct horse ü"
TIMEOUT = 30

_PRELUDES = {
    "python": """\
import os, time
from flask import Response, request

def mark(name):
    open(os.path.join({folder}, name), "w").close()

def is_marked(name):
    return os.path.exists(os.path.join({folder}, name))

def wait_for(name):
    while not is_marked(name):
        time.sleep(0.01)

""",
    "node": """\
const fs = require("node:fs");
const {{ setTimeout: sleep }} = require("node:timers/promises");
const mark = (name) => fs.writeFileSync({folder} + "/" + name, "");
const waitFor = async (name) => {{
  while (!fs.existsSync({folder} + "/" + name)) await sleep(10);
}};
""",
}


class Site:
    def __init__(self, platform):
        self.platform = platform
        self.cli = platform.cli
        self._environments = set()

    def deploy(self, name, code, *flags, language="python", verb="create"):
        if language not in self._environments:
            if language == "node" and not shutil.which("node"):
                pytest.skip("install Node.js")
            image = f"--image=fission/{language}-env"
            # A busy machine must not make a client look as if it had stopped reading.
            long_stall = "--runtime-env=RUNTIME_STALL_SECONDS=60"
            self.cli("env", "create", "--name", language, image, long_stall)
            self._environments.add(language)
        path = self.platform.folder / f"{name}.{'py' if language == 'python' else 'js'}"
        prelude = _PRELUDES[language].format(folder=json.dumps(str(self.platform.folder)))
        path.write_text(prelude + textwrap.dedent(code))
        flags += ("--env", language) if verb == "create" else ()
        self.cli("fn", verb, "--name", name, "--code", path, *flags)

    def serve(self, name, code, *flags, language="python"):
        """At /NAME, with no login."""
        self.deploy(name, code, *flags, language=language)
        self.route(name, name, "--prefix", f"/{name}", "--skip-login")

    def route(self, name, function, *flags):
        self.cli("route", "create", "--name", name, "--function", function, *flags)

    def open(self, path, method="GET", headers=None, body=None, port=None):
        """The answer, once its head has come. Closing it closes its connection."""
        address = urlsplit(port or self.platform.router).netloc
        connection = HTTPConnection(address, timeout=TIMEOUT)
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def ask(self, *args, **options):
        with closing(self.open(*args, **options)) as answer:
            answer.text = answer.read().decode()
            return answer

    def socket(self, path, **options):
        url = self.platform.router.replace("http", "ws", 1) + path
        return connect(url, proxy=None, open_timeout=TIMEOUT, close_timeout=1, **options)

    def mark(self, name):
        (self.platform.folder / name).touch()

    def is_marked(self, name):
        return (self.platform.folder / name).exists()

    def wait_for(self, name):
        eventually(lambda: self.is_marked(name))


@pytest.fixture(scope="package")
def site(nats_program, tmp_path_factory):
    flags = ("--nats-server", nats_program, "--router-workers=2", "--auth")
    folder = tmp_path_factory.mktemp("streaming")
    with ForkingPlatform(folder, *flags, env={"FISSILE_AUTH_PASSWORD": PASSWORD}) as platform:
        yield Site(platform)
