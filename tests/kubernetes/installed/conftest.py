"""The chart, end to end. These tests share one install, and run in the order of their files."""

import pytest

from tests.kubernetes.conftest import running_node
from tests.kubernetes.installed.support import KINDS
from tests.support.kubernetes.control_plane import ControlPlane
from tests.support.kubernetes.installation import Installation


@pytest.fixture(scope="package")
def node(own_control_plane, nats_program, tmp_path_factory):
    with running_node(own_control_plane, nats_program, tmp_path_factory) as node:
        yield node


@pytest.fixture(scope="package")
def fissile(control_plane, request, tmp_path_factory):
    if isinstance(control_plane, ControlPlane):
        request.getfixturevalue("node")
    installation = Installation(control_plane, tmp_path_factory.mktemp("project"))
    try:
        yield installation.install()
    finally:
        installation.uninstall()
        control_plane.kubectl(
            "delete", "--namespace=default", "--all", ",".join(KINDS), check=False
        )


@pytest.fixture
def with_python(fissile):
    """For a test that is run without the walk-through."""
    if "python" not in fissile.cli("env", "list").stdout.split():
        fissile.cli("env", "create", "--name=python", "--image=fission/python-env")
    return fissile
