"""The README's walk-through, for anything with a `folder`, an `env` and a `router`."""

import re
from pathlib import Path

from tests.support.guide import shell
from tests.support.waiting import eventually

README = (Path(__file__).parents[2] / "README.md").read_text()


def save_files(folder):
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", README, re.DOTALL):
        (folder / name).write_text(code)


def steps():
    """Each command, and what it prints."""
    session = re.search(r"```console\n(.*?)```", README, re.DOTALL)[1]
    return [step.split("\n", 1) for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]


def run_step(platform, command, expected):
    assert shell(platform, command) == expected


def run_app(platform):
    *commands, asking = re.search(r"```sh\n(fissile deploy .*?)```", README, re.S)[1].splitlines()
    shell(platform, " && ".join(commands))
    eventually(lambda: shell(platform, asking) == asking.partition("# ")[2])
