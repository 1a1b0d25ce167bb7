"""Follows docs/tutorial.md block by block."""

import re

from fissile.home import read_server
from fissile.testing import Platform
from tests.support.dev import running_dev
from tests.support.guide import DOCS, shell
from tests.support.waiting import eventually

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / "tutorial.md").read_text(), re.S | re.M)


def pattern_of(line):
    """Times differ from run to run."""
    parts = re.split(r"^\d\d:\d\d:\d\d|(?<= in )[\d.]+", line)
    return "^" + r"[\d:.]+".join(map(re.escape, parts))


def save(folder, code):
    """The first line names the file, and says whether the code is an addition."""
    heading = code.partition("\n")[0]
    with (folder / heading.split()[-1]).open("a" if "Add to" in heading else "w") as file:
        file.write(code)


def type_step(platform, command, expected):
    if command.endswith("/totals"):
        # Events are handled after the request that published them is answered.
        eventually(lambda: shell(platform, command) == expected, timeout=60)
    elif expected.startswith("Error: "):
        assert shell(platform, f"! {command} 2>&1").strip() == expected
    elif command.startswith("pytest"):
        assert re.search(pattern_of(expected), shell(platform, command), re.M)
    else:
        assert shell(platform, command).strip() == expected


def test_the_tutorial_works_as_written(nats_program, tmp_path):
    ports = {f"FISSILE_{name}_PORT": "0" for name in ("ROUTER", "API", "NATS", "INTERNAL")}
    # It is never started: `fissile dev` has to do that.
    platform = Platform(tmp_path, env=ports | {"FISSILE_NATS_SERVER": nats_program})
    (_, first), start, *rest = BLOCKS
    save(tmp_path, first)
    assert start == ("sh", "fissile dev shop.py\n")
    with running_dev(tmp_path, "shop.py", env=platform.env) as dev:
        platform.router = dev.expect(r"router +(\S+)\n")[1]
        dev.expect(" applied ")
        for kind, text in rest:
            if kind == "console":
                for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                    type_step(platform, *map(str.strip, step.split("\n", 1)))
            elif kind == "python":
                save(tmp_path, text)
                if text.startswith("# Add to"):
                    dev.expect(" applied ")
            else:
                dev.expect(*map(pattern_of, text.splitlines()))
        assert dev.interrupt() == 0
    assert read_server(platform.home) is None
    assert {kind for kind, _ in rest} == {"console", "python", "text"}
