"""Signs as GitHub does, with its own library."""

import os
import subprocess
from pathlib import Path

import pytest

_FOLDER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "fissile/octokit")
_SIGN = """
import { sign } from "@octokit/webhooks-methods";
process.stdout.write(await sign(...process.argv.slice(1)));
"""


def sign_as_github(key, body):
    if not _FOLDER.is_dir():
        pytest.skip("@octokit/webhooks-methods is not installed; run .ci/install-octokit")
    command = ["node", "--input-type=module", "--eval", _SIGN, key, body]
    return subprocess.check_output(command, cwd=_FOLDER, text=True)
