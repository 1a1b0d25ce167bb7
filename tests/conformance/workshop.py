"""Deploys and calls functions of any language."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from websockets.sync.client import connect

from fissile.cli import run
from fissile.client import Client
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
# Enough for a first Go build, with an empty cache, on a busy machine.
PATIENCE = 170

_PROGRAMS = {"node": "node", "go": "go", "wasm": "go", "binary": "curl", "perl": "perl"}


@dataclass
class Reply:
    status: int
    body: bytes
    header: object

    @property
    def text(self):
        return self.body.decode()


def need_toolchain(language):
    if (program := _PROGRAMS.get(language)) and not shutil.which(program):
        pytest.skip(f"install {program}")


class Workshop:
    def __init__(self, platform):
        self.platform = platform
        self.client = Client(platform.api, platform.token)
        self._environments = {"python"}

    def cli(self, *arguments, check=True):
        """In this process, which is many times quicker than starting one."""
        with patch.dict(os.environ, self.platform.env, clear=True):
            status = run([str(argument) for argument in arguments])
        assert not (check and status), arguments

    def environment(self, language, *flags):
        if language not in self._environments:
            need_toolchain(language)
            flags = flags or ("--image", f"fission/{language}-env")
            self.cli("env", "create", "--name", language, "--poolsize", 1, *flags)
            self._environments.add(language)
        return language

    def write(self, name, files):
        folder = self.platform.folder / name
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(content)
        return folder / next(iter(files)) if len(files) == 1 else folder

    def deploy(self, name, language, *flags, expect="succeeded"):
        """Returns the function's package, once it is built."""
        environment = self.environment(language)
        self.cli("fn", "create", "--name", name, "--env", environment, *flags, check=False)
        package = self.client.get("Function", name)["spec"]["package"]["packageref"]["name"]

        def finished():
            status = self.client.get("Package", package)["status"]
            return status["buildstatus"] not in ("pending", "running") and status

        if not finished():
            # Following the log leaves the processor to the build, as polling would not.
            b"".join(self.client.build_log(package, follow=True))
        status = eventually(finished, PATIENCE)
        assert status["buildstatus"] in ("none", expect), status.get("buildlog")
        return package

    def failed_build(self, name, language, *flags):
        package = self.deploy(name, language, *flags, expect="failed")
        return self.client.get("Package", package)["status"]["buildlog"]

    def call(self, name, body=b"", headers=None, **options):
        """As the function's owner, who is shown why a call failed."""
        options = {"method": "POST", "timeout": PATIENCE, **options}
        headers = list((headers or {}).items())
        with self.client.invoke(name, body=body, headers=headers, **options) as answer:
            return Reply(answer.status, answer.read(), answer.header)

    def route(self, function, path):
        """Returns its URL. `path` is a --url or a --prefix flag."""
        methods = [f"--method={method}" for method in ("GET", "POST", "PUT")]
        self.cli("route", "create", "--function", function, path, *methods)
        return self.platform.router + path.partition("=")[2]

    def connect(self, path, **options):
        url = self.platform.router.replace("http", "ws", 1) + path
        return connect(url, open_timeout=PATIENCE, proxy=None, **options)

    def read(self, topic, count=1):
        reading = ("topic", "read", topic, "--from-start", f"--count={count}", "--timeout=60s")
        return self.platform.cli(*reading).stdout.splitlines()

    def log(self, name=None):
        pods = [pod["id"] for pod in self.client.pods("Function", name)] if name else ["*"]
        files = (f for pod in pods for f in self.platform.home.glob(f"*/logs/instance-{pod}.log"))
        return "".join(file.read_text(errors="replace") for file in files)
