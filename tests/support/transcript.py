"""Follows a guide from top to bottom as its reader would, on a terminal.

| A block | Is |
| Starting with `# NAME.py` or `# NAME.sh`, or followed by "Save them as `NAME`" | Saved |
| `diff` | Applied to the first file |
| `console` | Typed. Each command must print what the page shows, `...` aside |
| `sh`, with `fissile dev` | Started. Later `text` blocks are lines that it must print |
"""

import os
import pty
import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.dev import running_dev
from tests.support.forked_cli import fork
from tests.support.guide import DOCS

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n+(?:Save \w+ as `(\S+)`)?", re.DOTALL | re.MULTILINE)
# These change nothing, so they are repeated until the work that they look at is done.
_LOOKS = re.compile(r"curl http\S+$|fissile (trace|top|[a-z ]+ (list|describe|logs|get))\b")
_ID = r"\b[0-9a-f]{32,}\b"
_TIME = r"(?:\d{4}-\d\d-\d\dT)?\d\d:\d\d:[\d.]+Z?"
_DURATION = r"\b\d[\d.]* ?(?:ms|s|h)\b"
# Times, durations, new ids and the widths of columns differ from run to run.
_VARYING = re.compile(rf"(\.\.\.| +|{_ID}|{_TIME}|{_DURATION})")


class Reader:
    def __init__(self, platform, folder):
        self._folder = folder
        path = f"{Path(sys.executable).parent}:{platform.env['PATH']}"
        self._env = platform.env | {"PATH": path, "no_proxy": "*", "NO_COLOR": "1"}
        self._addresses = {
            "http://127.0.0.1:8888": platform.router,
            "http://127.0.0.1:8880": platform.api,
        }
        # What each of the page's ids is in this run.
        self._ids = {}
        self._files = []

    def follow(self, name):
        (page,) = DOCS.rglob(f"{name}.md")
        text = _replaced(page.read_text(), self._addresses)
        with ExitStack() as stack:
            for kind, block, file in _BLOCK.findall(text):
                if file := file or "".join(re.findall(r"\A# (\S+\.(?:py|sh))\n", block)):
                    self._files.append(self._folder / file)
                    self._files[-1].write_text(block)
                elif kind == "diff":
                    self._edit(block)
                elif kind == "console":
                    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                        self._check(*step.split("\n", 1))
                elif kind == "sh" and block.startswith("fissile dev "):
                    flags = block.split()[2:]
                    dev = stack.enter_context(running_dev(self._folder, *flags, env=self._env))
                else:
                    assert kind == "text", f"No test runs this:\n{block}"
                    dev.expect(*(f"^{pattern_of(line)}" for line in block.splitlines()))

    def _edit(self, diff):
        old, new = (
            "".join(line[1:] for line in diff.splitlines(True) if line[0] != other)
            for other in "+-"
        )
        code = self._files[0].read_text()
        assert code.count(old) == 1
        self._files[0].write_text(code.replace(old, new))

    def _check(self, command, shown):
        command, shown = _replaced(command, self._ids), _replaced(shown, self._ids)
        pattern = re.compile(pattern_of(shown, self._ids.values()))
        deadline = time.monotonic() + (60 if _LOOKS.match(command) else 0)
        while True:
            status, printed = self._type(command)
            if found := pattern.fullmatch(printed and f"{printed}\n"):
                break
            assert time.monotonic() < deadline, f"$ {command}\n{printed}\nThe page has:\n{shown}"
            time.sleep(0.1)
        is_failure = bool(re.search("^(Error|curl): ", shown, re.MULTILINE))
        assert bool(status) == is_failure, f"$ {command}\n{printed}\nIts status is {status}"
        self._ids |= {name[1:]: real for name, real in found.groupdict().items()}

    def _type(self, command):
        if export := re.fullmatch(r"export (\w+)=\$\((.*)\)", command):
            kept = self._folder / export[1]
            outcome = self._type(f"{export[2]} > {kept.name}")
            self._env[export[1]] = kept.read_text().strip()
            return outcome
        screen, terminal = pty.openpty()
        if re.fullmatch(r"fissile ([^|>$']|'[^']*')*", command):
            streams = [os.devnull, *[os.ttyname(terminal)] * 2]
            child = fork(shlex.split(command)[1:], self._env, self._folder, streams)
            is_running, status = child.is_alive, lambda: child.exitcode
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
            child = subprocess.Popen(
                command, shell=True, cwd=self._folder, env=self._env, **streams
            )
            is_running, status = lambda: child.poll() is None, child.poll
        try:
            printed = _read(screen, is_running)
            return status(), printed
        finally:
            child.kill()
            os.close(screen)
            os.close(terminal)


def _read(screen, is_running):
    os.set_blocking(screen, False)
    printed, deadline, has_ended = b"", time.monotonic() + 120, False
    while not has_ended:
        assert time.monotonic() < deadline, printed
        time.sleep(0.01)
        has_ended = not is_running()
        with suppress(BlockingIOError):
            while True:
                printed += os.read(screen, 1 << 16)
    return printed.decode().replace("\r\n", "\n").rstrip()


def _replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def pattern_of(shown, known_ids=()):
    """For text that ends with a line break. A line of `...` stands for any number of lines."""
    return "".join(
        "(?:.*\n)*"
        if line == "..."
        else "".join(_part(it, known_ids) for it in _VARYING.split(line)) + "\n"
        for line in shown.splitlines()
    )


def _part(text, known_ids):
    if text == "...":
        return ".*"
    if re.fullmatch(_ID, text) and text not in known_ids:
        return f"(?P<_{text}>[0-9a-f]+)"
    kinds = (kind for kind in (" +", _TIME, _DURATION) if re.fullmatch(kind, text))
    return next(kinds, re.escape(text))
