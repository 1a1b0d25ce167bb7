"""Backups of a Fissile that is at work."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fissile.backup.snapshot import copy_store
from fissile.testing import Platform
from tests.backup import sample
from tests.support.waiting import eventually


@pytest.mark.oldest_server
def test_everything_moves_even_events_on_their_way(start_platform, nats_program, tmp_path):
    old = start_platform()
    call = sample.fill(old)
    fissile, _ = sample.clients(old)
    trigger = {"functionref": {"name": "answer"}, "topic": "busy", "respTopic": "answered"}
    fissile.apply(sample.resource("MessageQueueTrigger", "busy", spec=trigger))
    old.cli("fn", "update", "answer", "--state-keyspace", "kept")
    old.cli("fn", "state", "set", "--keyspace", "kept", "--key", "k", "--value", "42")
    stop, accepted = threading.Event(), []

    def publish():
        for number in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count()):
            accepted.append(fissile.publish("busy", f"{number:06}"))

    with ThreadPoolExecutor() as threads:
        publishing = threads.submit(publish)
        try:
            fissile.read("answered", count=10)
            before = len(accepted)
            assert "The bus was paused" in old.cli("backup", tmp_path / "all.tar.gz").stderr
            after = len(accepted)
            eventually(lambda: len(accepted) > after or publishing.done())
        finally:
            stop.set()
        publishing.result()
    old.stop()

    new = Platform(tmp_path / "a new place", "--nats-server", nats_program)
    new.cli("restore", tmp_path / "all.tar.gz")
    with new:
        assert new.token == old.token
        sample.verify(new)
        assert sample.clients(new)[0].read("out")[0].text == "sesame 4 done"
        assert new.cli("fn", "state", "get", "--keyspace", "kept", "--key", "k").stdout == "42"
        fissile, _ = sample.clients(new)
        assert fissile.result(call).state == "pending"
        events = [event.text for event in fissile.read("busy")]
        assert len(events) >= before
        assert events == [f"{number:06}" for number in range(len(events))]
        assert sorted(answer.text[-6:] for answer in fissile.read("answered")) == events


MOVER = """\
import itertools, os
for here, there in itertools.cycle(("ab", "ba")):
    for number in range(200):
        os.rename(f"{here}/{number}", f"{there}/{number}")
"""


def test_files_that_move_during_the_copy_are_in_it_exactly_once(tmp_path):
    store, copy = tmp_path / "store", tmp_path / "copy"
    for folder in (store / "a", store / "b", copy):
        folder.mkdir(parents=True)
    for number in range(200):
        (store / f"a/{number}").write_text(str(number))
    with subprocess.Popen([sys.executable, "-c", MOVER], cwd=store) as mover:
        try:
            eventually(lambda: any((store / "b").iterdir()))
            copy_store(store, psutil.Process(mover.pid), copy)
        finally:
            mover.kill()
    assert sorted(int(file.read_text()) for file in copy.glob("*/*")) == list(range(200))


def test_a_backup_that_is_killed_does_not_leave_the_server_paused(nats_server):
    server = psutil.Process(nats_server.process.pid)
    script = (
        "import psutil, sys\n"
        "from fissile.backup.snapshot import _paused\n"
        f"with _paused(psutil.Process({server.pid})): sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as backup:
        eventually(lambda: server.status() == psutil.STATUS_STOPPED)
        backup.kill()
    eventually(lambda: server.status() != psutil.STATUS_STOPPED)
