"""For the whole suite: its order and workers, what also runs on the oldest server, and no skips."""

import gc
from pathlib import Path

import pytest

_ALWAYS_ON_OLDEST = Path(__file__).parents[1] / "bus"
# A worker takes a whole file, or one of these folders, whose servers are then started only once.
_FOLDERS = ("tests/brokers/", "tests/kubernetes/installed/", "tests/kubernetes/pods/")
# A long one at the end would keep the other workers waiting. The rest of the Kubernetes tests come
# next, while workers have their control planes.
_FIRST = (*_FOLDERS, "tests/chaos/", "tests/kubernetes/")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


def pytest_configure(config):
    config.addinivalue_line("markers", "oldest_server: CI also runs it on the oldest nats-server")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return next(filter(nodeid.startswith, _FOLDERS), super()._split_scope(nodeid))

    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # What it imports lives to the end, so the garbage collector would walk it in vain.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(folder) for folder in _FIRST])
    for item in items:
        if item.path.is_relative_to(_ALWAYS_ON_OLDEST) and "nats_program" in item.fixturenames:
            item.add_marker(pytest.mark.oldest_server)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judge((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _judge((yield), collector.config)


def _judge(report, config):
    if report.skipped and config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped here. {report.longrepr[2]}"
    return report
