"""Takes a released commit from Git, to run beside today's code."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def has(commit):
    """False in a shallow clone or an unpacked archive."""
    probe = ["git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}"]
    return bool(shutil.which("git")) and not subprocess.run(probe, capture_output=True).returncode


def unpack(commit, folder):
    """Returns the variables under which `python -P` has that commit's `fissile` and our tests."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    shutil.rmtree(folder / "tests")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
