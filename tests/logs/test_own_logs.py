"""What Fissile's components write to standard error."""

import json
import os
import pty
import subprocess
import sys

MESSAGE = "boom\x1b[2J\n12:00:00 ERROR forged \udcff"
PROGRAM = f"""
import logging
from fissile.supervisor import logs
logs.configure()
try:
    raise ValueError("deep\\x1b[2J")
except ValueError:
    logging.getLogger("fissile.test").exception("%s", {MESSAGE!a})
"""


def log_to(stderr, program=PROGRAM):
    variables = {name: it for name, it in os.environ.items() if not name.startswith("FISSILE_")}
    return subprocess.run([sys.executable, "-c", program], env=variables, stderr=stderr, check=True)


def test_a_terminal_gets_text_that_cannot_steer_it():
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        log_to(stderr)
        first = shown.readline().decode().rstrip()
        last = next(line for line in shown if line.startswith(b"ValueError"))
    assert first.endswith(r" ERROR fissile.test: boom\x1b[2J\n12:00:00 ERROR forged \udcff")
    assert last.rstrip() == rb"ValueError: deep\x1b[2J"


def test_anything_else_gets_a_line_of_json():
    (line,) = log_to(subprocess.PIPE).stderr.splitlines()
    record = json.loads(line)
    assert (record["level"], record["message"]) == ("error", MESSAGE)
    assert record["traceback"].endswith("ValueError: deep\x1b[2J")


ABANDONED = """
import asyncio, gc, socket, uvloop
from fissile.supervisor import logs

async def main():
    # What uvloop leaves when a connection times out during its name lookup, and a real slip.
    for error in socket.gaierror("no such name"), KeyError("a slip"):
        asyncio.get_running_loop().create_future().set_exception(error)
    gc.collect()

logs.configure()
uvloop.run(main())
"""


def test_an_abandoned_name_lookup_is_not_logged_as_a_slip():
    (line,) = log_to(subprocess.PIPE, ABANDONED).stderr.splitlines()
    assert "KeyError('a slip')" in json.loads(line)["message"]
