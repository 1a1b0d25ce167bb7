"""A page of the docs, whose commands a test types."""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
_COMMAND = re.compile(r"^(?:\$ )?((?:[A-Z_]+=\S+ )*(?:fissile|curl|export) .*)", re.MULTILINE)


class Guide:
    """Leaving it fails if the page has a command that the test did not take."""

    def __init__(self, name):
        (page,) = DOCS.rglob(f"{name}.md")
        text = page.read_text().replace("\\\n", "")
        self._blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        shell = (block for kind, block in self._blocks if kind in ("", "sh", "console"))
        self._commands = _COMMAND.findall("".join(shell))
        self._left = set(self._commands)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        assert failure or not self._left, f"No test runs these: {self._left}"

    def block(self, part):
        (found,) = (block for _, block in self._blocks if part in block)
        return found

    def command(self, part):
        (found,) = (command for command in self._commands if part in command)
        self._left.discard(found)
        return found

    def run(self, platform, part):
        return shell(platform, self.command(part))


def shell(platform, script):
    """What it prints, where `fissile` and the docs' router are those of the platform."""
    path = f"{Path(sys.executable).parent}:{platform.env['PATH']}"
    done = subprocess.run(
        script.replace("http://127.0.0.1:8888", platform.router),
        shell=True,
        cwd=platform.folder,
        env=platform.env | {"PATH": path, "no_proxy": "*"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
    return done.stdout
