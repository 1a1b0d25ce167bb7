import psutil

from fissile.supervisor.sweep import alive
from tests.support.flow import Flow
from tests.support.waiting import eventually


def test_a_process_that_hangs_is_reported_and_replaced_and_no_other_is(start_platform):
    platform = start_platform(env={"FISSILE_HANG_TIMEOUT": "6"})
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "parent").function("return str(os.getppid())")
    before = platform.pids() | {"zygote": int(flow.call()[1])}

    def hang(*names):
        processes = [psutil.Process(before[name]) for name in names]
        for process in processes:
            process.suspend()
        eventually(lambda: not platform._server().ready)
        assert alive(processes[0])
        eventually(lambda: not any(map(alive, processes)), timeout=60)
        platform.wait_ready()

    (instance,) = map(psutil.Process, platform.instance_pids("parent"))
    hang("router-0", "zygote")
    eventually(lambda: not alive(instance))
    served = eventually(lambda: (answer := flow.call())[0] == 200 and answer)
    assert platform.pids()["executor"] == before["executor"]
    hang("executor", "nats")
    eventually(lambda: flow.call() == served)
    assert platform.pids()["controller"] == before["controller"]
    assert platform.log().count("has hung for 6 s") == 3
    assert platform.log().count("hangs; replacing it") == 1
