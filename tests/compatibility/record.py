"""`python -m tests.compatibility.record COMMIT` records what a release offers."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility import history
from tests.compatibility.surface import RECORDS

HEADER = """\
# What commit {commit} offers. Written by `python -m tests.compatibility.record {commit}`.
# Never edit it: mend the code instead. surface.py says how it is read.
"""


def record(commit):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | history.unpack(commit, Path(folder))
        command = [sys.executable, "-P", "-m", "tests.compatibility.describe"]
        text = subprocess.check_output(command, env=env, encoding="utf-8")
    (RECORDS / f"{commit}.yaml").write_text(HEADER.format(commit=commit) + text, encoding="utf-8")


if __name__ == "__main__":
    record(sys.argv[1])
