"""A released commit leaves work unfinished in a data folder, and today's code finishes it.

A clone with no history has only the folders in `stored/`. Add a new release's with
`python -m tests.backup.test_upgrade COMMIT`.
"""

import asyncio
import gzip
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import nats
import psutil
import pytest

from fissile.supervisor import nats_program
from fissile.supervisor.folder import SECRET_FILES
from fissile.testing import Platform
from tests.backup import unfinished
from tests.compatibility import history
from tests.compatibility.surface import releases
from tests.supervisor.support import survivors
from tests.support.waiting import eventually

STORED = Path(__file__).with_name("stored")


class Release(Platform):
    def _run_dir_and_bus_url(self, server):
        if server.run_dir:
            return super()._run_dir_and_bus_url(server)
        # The first release names them only to its components.
        variables = psutil.Process(server.pids["controller"]).environ()
        return variables["FISSILE_RUN_DIR"], variables["FISSILE_NATS_URL"]


def released(commit, folder, nats_server):
    (source := folder / unfinished.RELEASE_FOLDER).mkdir()
    # The call that hangs would hold up a clean stop.
    env = history.unpack(commit, source) | {"FISSILE_ROUTER_GRACE": "1"}
    return Release(folder, "--nats-server", nats_server, env=env)


def kill(platform):
    """Kills all but the instances, and returns those."""
    instances = [psutil.Process(pid) for pid in platform.instance_pids()]
    pids = platform.pids()
    # Stopped first, so that neither can clean up after the other.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(pids["up"], number)
        os.killpg(pids["supervisor"], number)
    platform.process.wait()
    eventually(lambda: not survivors(processes_of(pids)))
    assert survivors(instances)
    return instances


def processes_of(pids):
    for pid in pids.values():
        with suppress(psutil.NoSuchProcess):
            yield psutil.Process(pid)


def cases():
    for commit in releases():
        yield commit, "stored"
        if history.has(commit):
            yield from ((commit, "stopped"), (commit, "killed"))


@pytest.mark.parametrize(("commit", "how"), list(cases()))
def test_todays_code_finishes_the_work_of_a_release(commit, how, nats_program, tmp_path):
    today, instances = Platform(tmp_path, "--nats-server", nats_program), []
    if how == "stored":
        today.cli("restore", STORED / f"{commit}.tar.gz")
        notes = json.loads((STORED / f"{commit}.json").read_text())
    else:
        with released(commit, tmp_path, nats_program) as old:
            notes = unfinished.leave(old, aged=False)
            if how == "killed":
                instances = kill(old)
    with today:
        assert not survivors(instances)
        assert how == "stored" or today.token == old.token
        unfinished.finish(today, notes, aged=how == "stored")
    assert "Traceback" not in today.log()


@pytest.mark.parametrize("commit", releases())
def test_a_stored_folder_names_no_path_of_the_machine_that_made_it(commit):
    content = gzip.decompress((STORED / f"{commit}.tar.gz").read_bytes())
    assert b"FISSILE_WORK" in content
    assert not re.findall(rb"/(?:tmp|home|root|Users|usr|var)/[!-~]*", content)


async def expiring_streams(url):
    async with await nats.connect(url) as connection:
        return [
            it.config.name
            for it in await connection.jetstream().streams_info()
            if it.config.max_age
        ]


def store(commit, folder):
    """Without all that expires, so that the folder is the same at any later date."""
    # A newer nats-server reads an older one's store, and not the other way round.
    with released(commit, folder, nats_program.find_version(nats_program.OLDEST).path) as old:
        expiring = asyncio.run(expiring_streams(old.bus_url))
        notes = unfinished.leave(old, aged=True)
    # The instances' records name sockets on this machine.
    for stream in (*expiring, "KV_fissile_instances"):
        shutil.rmtree(next(old.home.glob(f"bus/jetstream/*/streams/{stream}")))
    for name in SECRET_FILES:
        (old.home / name).unlink()
    old.cli("backup", STORED / f"{commit}.tar.gz")
    (STORED / f"{commit}.json").write_text(json.dumps(notes, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(sys.argv[1], Path(scratch))
