"""Follows docs/guides/existing-apps.md block by block."""

import re

from tests.conformance.workshop import need_toolchain
from tests.support.guide import DOCS, shell

PAGE = (DOCS / "guides/existing-apps.md").read_text()


def test_the_guide_works_as_written(start_platform):
    need_toolchain("node")
    platform = start_platform()
    answers = 0
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if kind == "sh":
            shell(platform, f"set -e\n{text}")
        elif kind == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, expected = step.split("\n", 1)
                printed = shell(platform, command)
                if expected:
                    assert printed == expected.strip()
                    answers += 1
        else:
            file = platform.folder / text.split()[1]
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
    assert answers == 3
    assert "'/shop/openapi.json'" in shell(platform, "curl -s http://127.0.0.1:8888/shop/docs")
