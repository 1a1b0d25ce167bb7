"""The real images on a real kubelet. The tests share one install, in the order of their files."""

import os
from pathlib import Path

import pytest

from tests.real_node.installation import FEWER, SELDOM, OnNode
from tests.real_node.rig import node as nodes


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    if given := os.environ.get("FISSILE_TEST_NODE"):
        yield nodes.Node(Path(given))
        return
    with nodes.running(tmp_path_factory.mktemp("node")) as node:
        yield node


@pytest.fixture
def fissile(node, tmp_path):
    installation = OnNode(node, tmp_path)
    if installation.is_installed():
        installation.await_serving()
    else:
        installation.install(*SELDOM, *FEWER, "router.replicas=1")
    yield installation
    installation.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (node := getattr(item, "funcargs", {}).get("node")):
        report.sections.append(("Pods", node.kubectl("get", "pods", "--all-namespaces")))
        logs = node.run("tail --lines=15 /var/log/pods/*/*/*.log || true")
        report.sections.append(("Logs", logs))
        # The summary may be an hour away.
        item.config.get_terminal_writer().line(f"\n{report.longreprtext}")
    return report
