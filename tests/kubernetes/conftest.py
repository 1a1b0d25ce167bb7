"""One cluster for these tests: our own, or the one that FISSILE_TEST_KUBECONFIG names."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.kubernetes.cluster import Cluster
from tests.support.kubernetes.control_plane import ControlPlane
from tests.support.kubernetes.node.handle import Node
from tests.support.kubernetes.programs import Missing

_nodes = []


@contextmanager
def _skipping_what_is_missing():
    try:
        yield
    except Missing as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    if given := os.environ.get("FISSILE_TEST_KUBECONFIG"):
        yield Cluster(Path(given), folder)
        return
    with _skipping_what_is_missing(), ControlPlane(folder) as plane:
        yield plane


@pytest.fixture(scope="package")
def own_control_plane(control_plane):
    """For tests that kill the API server, compact its history, or need the test node."""
    if not isinstance(control_plane, ControlPlane):
        pytest.skip("This test needs our own cluster. Unset FISSILE_TEST_KUBECONFIG to run it.")
    return control_plane


@contextmanager
def running_node(control_plane, nats_program, tmp_path_factory):
    """Runs pods for tests, which are then inside its network. It deletes the namespaces that they
    made."""
    folder = tmp_path_factory.mktemp("node")
    with _skipping_what_is_missing(), Node(control_plane, folder, nats_program) as node:
        _nodes.append(node)
        yield node
        _nodes.remove(node)


@pytest.fixture(scope="module")
def node(own_control_plane, nats_program, tmp_path_factory):
    with running_node(own_control_plane, nats_program, tmp_path_factory) as node:
        yield node


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [(f"Logs in {node.folder}", node.logs()) for node in _nodes]
    return report
