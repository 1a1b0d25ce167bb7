"""The kubewatcher with no cluster, and with a server that fails on demand."""

import json
import subprocess
import sys
import time
from itertools import pairwise

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from fissile.triggers.kubewatcher import component
from tests.kubernetes.kubeconfigs import kubeconfig
from tests.kubernetes.watching import Space
from tests.support.waiting import until
from tests.triggers.support import running
from tests.watches.support import controller

__all__ = ["controller"]

MAPS = {"name": "configmaps", "kind": "ConfigMap", "namespaced": True, "shortNames": ["cm"]}


class Failing:
    """Answers discovery and lists, and gives every request of one sort to `failure`."""

    def __init__(self, sort, failure):
        self.times = []
        self._sort, self._failure = sort, failure

    async def answer(self, request):
        sort = "watch" if "watch" in request.query else "list" if request.query else "discovery"
        if sort == self._sort:
            self.times.append(time.monotonic())
            return self._failure()
        return web.json_response(
            {"groups": [], "resources": [MAPS], "metadata": {"resourceVersion": "7"}}
        )

    def server(self):
        app = web.Application()
        app.router.add_get("/{path:.*}", self.answer)
        return Server(app, host="127.0.0.1")


def expired():
    status = {"code": 410, "reason": "Expired", "message": "too old resource version: 7 (9)"}
    return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")


@pytest.mark.parametrize(
    ("sort", "failure", "least_pauses", "shown"),
    [
        ("discovery", lambda: web.Response(status=503, text="down"), [0.18, 0.37], "down"),
        ("list", lambda: web.Response(status=429, headers={"Retry-After": "1"}), [1], "429"),
        ("watch", lambda: web.Response(status=500, text="broken"), [0.07, 0.14, 0.29], "broken"),
        ("watch", expired, [0.18, 0.37], None),
    ],
)
async def test_a_failing_server_gets_growing_pauses(
    connect, bus, controller, tmp_path, sort, failure, least_pauses, shown
):
    failing = Failing(sort, failure)
    async with (
        failing.server() as server,
        running(connect, bus, component, kubeconfig=kubeconfig(tmp_path, server)),
    ):
        trigger = await controller.write(Space(None, "default").trigger())
        await until(lambda: len(failing.times) > len(least_pauses))
        if shown:
            assert shown in await controller.problem(trigger)
    for (earlier, later), least in zip(pairwise(failing.times), least_pauses, strict=False):
        assert later - earlier >= least


async def test_a_compacted_version_is_skipped_for_the_latest(connect, bus, controller, tmp_path):
    asked = []

    class Compacted(Failing):
        async def answer(self, request):
            if request.query.get("limit") not in (None, "1"):
                asked.append(request.query.get("resourceVersion"))
            if "resourceVersionMatch" in request.query:
                return web.Response(status=410)
            return await super().answer(request)

    async with (
        Compacted("watch", expired).server() as server,
        running(connect, bus, component, kubeconfig=kubeconfig(tmp_path, server)),
    ):
        await controller.write(Space(None, "default").trigger())
        await until(lambda: len(asked) >= 3)
    assert asked[:3] == [None, "9", None]


async def test_another_cluster_is_not_taken_for_the_one_that_was_followed(
    connect, bus, controller, tmp_path
):
    trigger, idle = Space(None, "default").trigger(), Failing("watch", web.Response)
    async with idle.server() as first, idle.server() as second:
        async with running(connect, bus, component, kubeconfig=kubeconfig(tmp_path, first)):
            await controller.start(trigger)
        async with running(connect, bus, component, kubeconfig=kubeconfig(tmp_path, second)):
            assert f"this watch follows {first.make_url('')}" in await controller.problem(trigger)


async def test_only_a_cluster_that_was_named_is_contacted_and_only_for_a_trigger(
    connect, bus, controller, tmp_path, monkeypatch
):
    failing = Failing("discovery", web.Response)
    async with failing.server() as server:
        monkeypatch.setenv("KUBECONFIG", path := kubeconfig(tmp_path, server))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        async with running(connect, bus, component, kubeconfig=path):
            await controller.delete(Space(None, "default").trigger())
        async with running(connect, bus, component):
            trigger = await controller.write(Space(None, "default").trigger())
            assert "fissile up --kubeconfig" in await controller.problem(trigger)
    assert not failing.times


def test_the_component_alone_loads_no_client():
    code = f"import sys, {component.__name__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert component.__name__ in loaded
    assert not {"kubernetes", "fissile.kube.client"} & set(loaded)
