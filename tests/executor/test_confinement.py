"""What holds for an instance and a build on one machine: memory, and what they see and leave."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from fissile.executor.backends.process.memory import MemoryLimits
from fissile.model.resources.pods import memory_limit
from fissile.service import mounts
from fissile.service.cgroups import delegated_cgroup
from fissile.supervisor.folder import DataFolder
from fissile.supervisor.sweep import alive
from tests.support.flow import Flow
from tests.support.waiting import eventually

GROW = """
import subprocess, sys
hold = "import time; held = b'x' * (90 << 20); time.sleep(60)"
if text() == "itself":
    held = b"x" * (500 << 20)
    wait_for("never")
if text() == "children":
    command = f'{sys.executable} -c "{hold}"'
    subprocess.run(f"(setsid {command} &); {command}", shell=True)
if text() == "forks":
    held = b"x" * (60 << 20)
    forks = [os.fork() or time.sleep(0.5) or os._exit(0) for _ in range(4)]
    for pid in forks:
        os.waitpid(pid, 0)
if text() == "exit":
    os._exit(3)
return "within"
"""
LITTER = """
import subprocess, tempfile
daemon = subprocess.check_output("setsid env -i sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
child = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
return {"pids": [os.getpid(), int(daemon), child], "file": tempfile.mkstemp()[1]}
"""


@pytest.fixture(scope="module")
def private():
    if reason := mounts.refusal(mounts.enter_namespace):
        pytest.skip(f"allow user namespaces: {reason}")


def condition_of(flow):
    status = json.loads(flow.api("GET", f"/v2/functions/{flow.name}"))["status"]
    return next((it for it in status["conditions"] if it["type"] == "WithinMemory"), {})


def test_an_instance_past_its_memory_is_ended_and_the_call_the_log_and_the_status_say_so(flow):
    cli, said = flow.platform.cli, "out of memory (its limit is 128 MiB"
    flow.function(GROW, "--maxmemory", 128)
    assert flow.call("forks") == (200, "within")
    (pod,) = json.loads(flow.api("GET", f"/v2/functions/{flow.name}/pods"))
    assert 1 << 20 < pod["memory"] < 128 << 20
    assert "Mi" in cli("fn", "pods", "--name", flow.name).stdout.split()[-1]
    (row,) = (it for it in cli("top").stdout.splitlines() if it.startswith(f"{flow.name} "))
    assert row.endswith("Mi")
    for body in ("exit", "itself", "children"):
        tested = cli("fn", "test", "--name", flow.name, "--body", body, check=False)
        assert tested.returncode
        assert (said in tested.stderr) == (body != "exit"), tested.stderr
    assert flow.call() == (200, "within")
    eventually(lambda: cli("fn", "log", "--name", flow.name).stdout.count(said) == 2)
    assert said in eventually(lambda: condition_of(flow))["message"]
    cli("fn", "update", "--name", flow.name, "--maxmemory", 1024)
    eventually(lambda: condition_of(flow)["status"] == "True")


def test_a_delegated_cgroup_gets_the_limit_and_the_processes_and_tells_the_cause(tmp_path):
    """A folder stands in for the cgroup."""
    limits = MemoryLimits(tmp_path, lambda _: [os.getpid()], kill=pytest.fail)
    for workload, kills in (("a", 0), ("b", 1)):
        limits.limit(workload, 4096)
        folder = tmp_path / f"instance-{workload}"
        assert (folder / "memory.max").read_text() == "4096"
        assert (folder / "cgroup.procs").read_text() == str(os.getpid())
        assert not limits.deadlines()
        (folder / "memory.events").write_text(f"max 7\noom 1\noom_kill {kills}\n")
        assert limits.release(workload) == 4096 * kills


def test_memory_is_watched_if_the_cgroup_refuses(tmp_path):
    killed = []
    limits = MemoryLimits(tmp_path / "missing", lambda _: [os.getpid()], killed.append)
    limits.limit("a", 4096)
    limits.attend(1)
    assert (killed, limits.release("a")) == (["a"], 4096)


def test_only_a_cgroup_that_is_marked_as_delegated_is_used(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu memory pids\n")
    assert delegated_cgroup(tmp_path / "main") is None
    os.setxattr(tmp_path, "user.delegate", b"1")
    assert delegated_cgroup(tmp_path / "main") == tmp_path


@pytest.mark.parametrize(
    ("quantity", "size"),
    [("128Mi", 128 << 20), ("1.5Gi", 3 << 29), ("2M", 2e6), ("1e3", 1000), (7, 7), ("2000m", 2)],
)
def test_a_memory_limit_is_a_kubernetes_quantity(quantity, size):
    assert memory_limit({"limits": {"memory": quantity}}) == size


def test_an_instance_s_children_and_temporary_files_end_with_it_and_no_other_s(flow):
    other = Flow(flow.platform, f"{flow.name}-other").function(LITTER)
    ours, theirs = (json.loads(it.call()[1]) for it in (flow.function(LITTER), other))
    processes, others = ([psutil.Process(pid) for pid in it["pids"]] for it in (ours, theirs))
    assert Path(ours["file"]).exists()
    processes[0].kill()
    eventually(lambda: not any(map(alive, processes)) and not Path(ours["file"]).exists())
    assert all(map(alive, others))
    # Also when their zygote is what dies.
    others[0].parent().kill()
    eventually(lambda: not any(map(alive, others)) and not Path(theirs["file"]).exists())


def test_an_instance_and_a_build_see_nothing_of_the_platform_s_or_another_s(flow, private):
    platform = flow.platform
    platform.cli("secret", "create", "--name", flow.name, "--from-literal", "key=value")
    other = Flow(platform, f"{flow.name}-other")
    other.function("return os.path.dirname(os.getcwd())", "--secret", flow.name)
    folder = Path(other.call()[1])
    token, zygote = platform.home / "token", psutil.Process(platform.instance_pids()[0]).ppid()
    secret = folder / f"secrets/default/{flow.name}/key"
    hidden = [token, platform.home / "bus", platform.home / "work/logs", secret, folder / "s"]
    hidden += [Path(f"/proc/{pid}/root{token}") for pid in (zygote, platform.pids()["executor"])]
    visible = flow.folder / "journal"
    assert all(path.exists() for path in hidden)
    paths = [str(path) for path in (*hidden, visible)]

    flow.function(f"return [path for path in {paths} if os.path.exists(path)]")
    assert json.loads(flow.call()[1]) == [str(visible)]

    with zipfile.ZipFile(source := flow.folder / "source.zip", "w") as archive:
        archive.writestr("main.py", "")
        listing = f"ls -d {' '.join(paths)} >> {visible} 2>/dev/null"
        archive.writestr("build.sh", f'{listing}\ncp -r "$SRC_PKG" "$DEPLOY_PKG"\n')
    build = ("--env", "python", "--src", source, "--buildcmd", "./build.sh")
    platform.cli("pkg", "create", "--name", f"{flow.name}-built", *build)
    assert eventually(visible.read_text, timeout=60).split() == [str(visible)]
    assert "private mounts hide the data folder" in platform.cli("check", check=False).stdout


def test_a_data_folder_that_holds_other_things_hides_only_its_own(tmp_path):
    folder = DataFolder(tmp_path)
    folder.claim()
    folder.close()
    assert folder.private_paths() == [tmp_path]
    (tmp_path / "notes.txt").touch()
    assert {tmp_path / "token", tmp_path / "bus"} < set(folder.private_paths())
    assert not {tmp_path, tmp_path / "notes.txt"} & set(folder.private_paths())


def test_folders_are_hidden_from_a_user_other_than_root_too(private, run_dir):
    for name in ("own", "other"):
        (run_dir / name).mkdir()
    run_dir.chmod(0o755)
    program = f"""
import os
from fissile.service import mounts
if os.geteuid() == 0:
    os.setgid(65534), os.setuid(65534), mounts.prctl(4, 1)
mounts.enter_namespace()
mounts.copy_namespace()
mounts.hide(["{run_dir}"], ["{run_dir}/own"])
mounts.drop_privileges()
print(os.listdir("{run_dir}"), mounts.libc.umount2(b"{run_dir}", 2), os.geteuid() != 0)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"['own'] -1 True\n"
