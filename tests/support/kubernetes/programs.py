"""Finding the test cluster's programs, and starting them so that none outlives the test run."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from fissile.home import cache

# The parent-death signal and the network namespace both follow the thread that starts a process.
# This thread lives as long as the run, and never leaves the machine's own network.
_starter = ThreadPoolExecutor(1, "starter")
_starter.submit(int).result()


class Missing(Exception):
    """This machine cannot run the test cluster. The message says what it lacks."""


def find(name):
    folders = [str(cache() / "kubernetes" / "bin"), os.environ["PATH"], "/usr/sbin", "/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    package = {"ip": "iproute2", "tini": "tini"}
    package |= dict.fromkeys(["setpriv", "unshare", "nsenter"], "util-linux")
    fix = f"Install {package[name]}" if name in package else "Run .ci/install-kubernetes"
    raise Missing(f"{name} is not installed. {fix}.")


def start(command, log, **options):
    tied = [find("setpriv"), "--pdeathsig", "KILL", *map(str, command)]
    with log.open("ab") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
        return _starter.submit(subprocess.Popen, tied, **options).result()


def run(command, **options):
    """What a command prints. It runs in the machine's own network, wherever the caller is."""
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    return _starter.submit(subprocess.run, list(map(str, command)), **options).result()
