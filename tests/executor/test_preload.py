"""A function with `preload`: its code is imported once, and its instances are forks of that."""

import asyncio
import ctypes.util
import json
import os
import signal
import socket
import sys
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from fissile.api import Fissile
from fissile.executor.backends.process import parents
from fissile.model.plans import Mount
from tests.executor.processes import call, is_dead
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux preloads")

WHO = """
import os, pathlib, random, tempfile, time
from flask import request
IMPORTER = os.getpid()
def main():
    if request.data == b"exit":
        os._exit(7)
    if request.data == b"grow":
        held = b"x" * (300 << 20)
        time.sleep(60)
    secrets = pathlib.Path(os.environ["FISSILE_SECRETS_DIR"])
    return {
        "importer": IMPORTER,
        "pid": os.getpid(),
        "random": random.random(),
        "temporary": tempfile.mkstemp()[1],
        "secrets": [it.read_text() for it in secrets.glob("*/*/*")],
    }
"""


async def answers(instances):
    return [json.loads((await call(it.address)).text) for it in instances]


async def with_secret(stage, value=b"one", **settings):
    await stage.secret("vault", key=value)
    mounts = (Mount(kind="secret", name="vault"),)
    return await stage.function(code=WHO, preload=True, mounts=mounts, **settings)


@pytest.mark.parametrize("image", ["fission/python-env", "fission/python-fastapi-env"])
@pytest.mark.parametrize("pool", [0, 2])
async def test_instances_that_start_together_or_later_share_one_import(running, image, pool):
    await running.environment(pool, image)
    code = "import os\nONCE = os.getpid()\ndef main(): return [ONCE, os.getpid()]"
    revision = await running.function(code=code, preload=True)
    await running.want(revision, 2)
    importers, pids = zip(*await answers(await running.want(revision, 4)), strict=True)
    assert len(set(importers)) == 1
    assert len({*pids, *importers}) == 5


async def test_each_instance_has_the_secrets_and_its_own_randomness_and_temporary_folder(running):
    instances = await running.want(await with_secret(running), 2)
    first, second = await answers(instances)
    assert first["secrets"] == second["secrets"] == ["one"]
    assert first["random"] != second["random"]
    with pytest.raises((ConnectionError, EOFError)):
        await call(instances[0].address, "/", "POST", body=b"exit")
    assert await running.end_of(instances[0]) == "it exited with status 7"
    left = [str(it) for it in running.run_dir.glob("i/*/tmp*/*")]
    assert left == [second["temporary"]]


async def test_a_new_revision_has_a_new_parent_and_the_old_one_ends_with_its_secrets(
    running, monkeypatch
):
    monkeypatch.setattr(parents, "_LINGER", 0)
    (old,) = await answers(await running.want(await with_secret(running)))
    (new,) = await answers(await running.want(await with_secret(running, b"two", timeout=9)))
    assert (old["secrets"], new["secrets"]) == (["one"], ["two"])
    await until(lambda: is_dead(old["importer"]))
    await until(lambda: len(list(running.run_dir.glob("i/*/secrets/*/*/*"))) == 1)
    assert not is_dead(new["importer"])


async def test_a_function_that_is_idle_keeps_no_process(running):
    (seen,) = await answers(await running.want(await with_secret(running, idle_timeout=0)))
    await until(lambda: is_dead(seen["pid"]) and is_dead(seen["importer"]))
    await until(lambda: not any((running.run_dir / "i").iterdir()))


async def test_the_only_instance_is_replaced_without_an_import(running):
    revision = await with_secret(running)
    (before,) = await answers(instances := await running.want(revision))
    os.kill(before["pid"], signal.SIGKILL)
    assert await running.end_of(instances[0]) == "it was killed by SIGKILL"
    (after,) = await answers(await running.want(revision))
    assert after["importer"] == before["importer"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_instances_outlive_a_parent_that_dies_or_hangs(running, monkeypatch, fault):
    monkeypatch.setattr(parents, "_FORK_TIMEOUT", 2)
    revision = await with_secret(running)
    (before,) = await answers(old := await running.want(revision))
    os.kill(before["importer"], fault)
    seen = {it["pid"]: it for it in await answers(await running.want(revision, 2))}
    assert seen.pop(before["pid"])["secrets"] == ["one"]
    assert seen.popitem()[1]["importer"] != before["importer"]
    assert is_dead(before["importer"])
    os.kill(before["pid"], signal.SIGKILL)
    assert await running.end_of(old[0]) == "it was killed by SIGKILL"
    await until(lambda: not Path(before["temporary"]).parents[1].exists())


async def test_the_fork_that_is_kept_ready_is_replaced_if_it_dies_and_ends_with_its_parent(running):
    revision = await with_secret(running)
    (first,) = await answers(await running.want(revision))
    parent, known = psutil.Process(first["importer"]), {first["pid"]}

    def new_forks():
        return {it.pid for it in parent.children()} - known

    known.add(killed := (await until(new_forks)).pop())
    os.kill(killed, signal.SIGKILL)
    known |= await until(new_forks)
    assert {it["pid"] for it in await answers(await running.want(revision, 2))} == known - {killed}
    (spare,) = await until(new_forks)
    parent.kill()
    await until(lambda: is_dead(spare))


async def test_the_next_executor_forks_from_the_same_parent(stage):
    async with stage.executor():
        revision = await with_secret(stage)
        (before,) = await answers(await stage.want(revision))
    async with stage.executor("next"):
        after = await answers(await stage.want(revision, 2))
    assert {it["importer"] for it in after} == {before["importer"]}
    assert before["pid"] in [it["pid"] for it in after]


async def test_a_memory_limit_is_for_each_instance(running):
    code = f"MODEL = b'x' * (60 << 20)\n{WHO}"
    revision = await running.function(code=code, preload=True, memory_limit=128 << 20)
    hungry, *others = await running.want(revision, 3)
    before = await answers(others)
    with pytest.raises((ConnectionError, EOFError)):
        await call(hungry.address, "/", "POST", body=b"grow")
    assert "ran out of memory" in await running.end_of(hungry)
    assert [it["pid"] for it in await answers(others)] == [it["pid"] for it in before]
    assert not is_dead(before[0]["importer"])


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import os; os._exit(3)", "exited with status 3 while it loaded"),
        ("import time; time.sleep(600)", "did not load within 3 s"),
        (
            "import concurrent.futures as c; pool = c.ThreadPoolExecutor(1, 'mine')\n"
            "pool.submit(int).result()",
            "left the thread 'mine_0' running",
        ),
        (
            "import sqlite3, tempfile; db = sqlite3.connect(tempfile.mkdtemp() + '/db')\n"
            "db.executescript('pragma journal_mode=wal; create table t(a)')",
            "holds a lock on",
        ),
    ],
)
async def test_a_failed_import_is_explained_and_leaves_nothing(running, code, cause):
    code += "\ndef main(): pass"
    revision = await running.function(code=code, preload=True, specialization_timeout=3)
    assert cause in (await running.refusal(revision)).message
    await until(lambda: not any((running.run_dir / "i").iterdir()))


async def test_forks_share_no_file_position_connection_or_event_loop(running):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""
            import asyncio, atexit, os, socket, tempfile, threading, time
            file = tempfile.TemporaryFile(buffering=0)
            file.write(b"abc"), file.seek(1)
            folder = tempfile.TemporaryDirectory()
            output, dice = open(folder.name + "/out", "w"), __import__("random").Random()
            connection = socket.create_connection({server.getsockname()})
            loop = asyncio.new_event_loop()
            threading.Thread(target=time.sleep, args=(600,), name="mine", daemon=True).start()
            def main():
                loop.run_until_complete(loop.run_in_executor(None, time.sleep, 0.01))
                wakeup = os.fstat(loop._ssock.fileno()).st_ino
                read = file.read(1) + connection.recv(1)
                return [read.decode(), os.path.isdir(folder.name), wakeup, os.getpid()]
        """
        instances = await running.want(await running.function(code=code, preload=True), 2)
        (first,) = await answers(instances[:1])
        os.kill(first[3], signal.SIGTERM)
        assert await running.end_of(instances[0]) == "it exited with status 0"
        (second,) = await answers(instances[1:])
        port = server.getsockname()[1]
    assert first[:2] == second[:2] == ["b", True]
    assert first[2] != second[2]
    logged = "".join(it.read_text() for it in running.data_dir.glob("logs/instance-*"))
    assert f"connection to 127.0.0.1:{port} was closed" in logged
    assert "instances lack the thread 'mine'" in logged
    assert logged.count("overwrite each other's output") == 1
    assert logged.count("the same numbers") == logged.count("'dice' in") == 1


async def test_onnx_runtime_is_told_before_the_import_to_open_no_database(running):
    code = "import os\nSEEN = os.environ['ORT_DISABLE_TELEMETRY']\ndef main(): return SEEN"
    assert await running.answer(await running.function(code=code, preload=True)) == "1"


async def test_a_fork_runs_several_calls_at_once(running):
    code = "import threading\nboth = threading.Barrier(2)\ndef main(): return str(both.wait(20))"
    revision = await running.function(code=code, preload=True, calls_per_instance=2)
    (instance,) = await running.want(revision)
    both = await asyncio.gather(call(instance.address), call(instance.address))
    assert {it.text for it in both} == {"0", "1"}


def test_the_flag_gives_each_call_a_new_process_and_one_import_and_both_log(platform, tmp_path):
    (code := tmp_path / "once.py").write_text(
        "import os\nprint('importing')\ndef main():\n    print('called')\n    return [os.getpid()]"
    )
    flags = ("--env", "python", "--code", code, "--preload", "--onceonly")
    platform.cli("fn", "create", "--name", "once", *flags)
    assert len({platform.cli("fn", "test", "--name", "once").stdout for _ in range(3)}) == 3

    def log():
        return platform.cli("fn", "log", "--name", "once").stdout

    eventually(lambda: log().count("called") == 3)
    assert log().count("importing") == 1


def test_an_app_starts_up_in_each_instance(platform, tmp_path):
    code = """
        import os
        from fissile_sdk import App
        app = App("heavy", preload=True)
        pids = {"import": os.getpid()}

        @app.startup
        def connect():
            pids["startup"] = os.getpid()

        @app.function
        def who():
            return pids | {"call": os.getpid()}
    """
    (path := tmp_path / "heavy.py").write_text(dedent(code))
    client = Fissile(platform.api, platform.token)
    client.deploy(path)
    pids = client.invoke("heavy-who").json()
    assert pids["import"] != pids["startup"] == pids["call"]


def test_another_language_is_told_that_it_has_no_effect(platform, tmp_path):
    platform.cli("env", "create", "--name", "shell", "--image", "fission/binary-env")
    (code := tmp_path / "hello.sh").write_text("#!/bin/sh\necho hello")
    made = platform.cli(
        "fn", "create", "--name", "script", "--env", "shell", "--code", code, "--preload"
    )
    assert "environment 'shell' is not Python" in made.stderr
    assert platform.cli("fn", "test", "--name", "script").stdout.strip() == "hello"


async def test_openmp_works_in_a_fork_after_the_import_has_used_it(running):
    code = """
        import ctypes, threading
        def main():
            threads = set()
            work = ctypes.CFUNCTYPE(None)(lambda: threads.add(threading.get_ident()))
            ctypes.CDLL("libgomp.so.1").GOMP_parallel(work, None, 3, 0)
            return str(len(threads))
        main()
    """
    if not ctypes.util.find_library("gomp"):
        pytest.skip("install libgomp1")
    assert await running.answer(await running.function(code=code, preload=True)) == "3"
