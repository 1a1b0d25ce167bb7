import json
import urllib.request

from fissile.client import Client
from fissile.client.logs import read_logs
from fissile.storage.logs.lines import Line
from tests.support.waiting import eventually

# Runs the request's body as Python.
RUNNER = """
import asyncio, os, sys, threading
from flask import current_app, request
print("loading")
def main():
    exec(request.get_data(), globals())
    return "done"
"""

AWKWARD = [
    'say "hi", it\'s a=b',
    "back\\slash\\",
    '\\"',
    "\x1b[2J\x07\x00\u202e",
    "naïve 😀",
    '" 1\rlog,function=other text="forged',
    "",
]


def line(number, text="", function="f", **fields):
    made = Line(number, "default", function, "", "i", "", 0, "", text or str(number), 0)
    return made._replace(**fields)


def deploy(platform, name, code=RUNNER, *flags, env="python"):
    (platform.folder / f"{name}.py").write_text(code)
    where = f"--env={env}", f"--code={name}.py", f"--url=/{name}", "--method=POST"
    platform.cli("fn", "create", f"--name={name}", *where, *flags)


def call(platform, name, body="", request_id="", **headers):
    headers |= {"X-Fission-Request-ID": request_id} if request_id else {}
    request = urllib.request.Request(f"{platform.router}/{name}", body.encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=60) as answer:
            return answer.status
    except urllib.error.HTTPError as error:
        return error.code


def read(platform, name, **query):
    with read_logs(Client(platform.api, platform.token), name, **query) as lines:
        return list(lines)


def texts(lines):
    return [one["text"] for one in lines]


def read_until(platform, name, text, **query):
    """All the lines, once one of them has this text."""
    return eventually(lambda: text in texts(found := read(platform, name, **query)) and found)


def printed_json(done):
    return [json.loads(one) for one in done.stdout.splitlines()]
