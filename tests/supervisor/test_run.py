"""`fissile run`: settings from variables, and components that fail."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import types

import pytest
from pydantic import BaseModel, Field

from fissile.model.errors import Invalid
from fissile.service.backoff import Backoff
from fissile.supervisor import catalog, runner
from fissile.supervisor.restarts import restart_delay
from fissile.supervisor.settings import read_settings
from fissile.testing import Platform
from tests.support.waiting import until


class Storage(BaseModel):
    bucket: str = "none"
    size: int = 1


class Example(BaseModel):
    token: str = Field(min_length=8)
    port: int = 1
    public: bool = False
    limit: int | None = None
    hosts: list[str] = []
    storage: Storage = Storage()


def test_variables_fill_fields_of_every_shape():
    given = {"TOKEN": "12345678", "PORT": "80", "PUBLIC": "true", "LIMIT": ""}
    given |= {"HOSTS": '["a"]', "STORAGE_BUCKET": "[b]"}
    assert read_settings(Example, {f"FISSILE_{k}": v for k, v in given.items()}) == Example(
        token="12345678", port=80, public=True, hosts=["a"], storage=Storage(bucket="[b]")
    )


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "FISSILE_TOKEN is not set"),
        ({"FISSILE_TOKEN": "hush"}, "FISSILE_TOKEN: String should have at least 8"),
        ({"FISSILE_STORAGE_SIZE": "hush"}, "FISSILE_STORAGE_SIZE: Input should be a valid integer"),
        ({"FISSILE_HOSTS": "hush"}, "FISSILE_HOSTS: Input should be a valid list"),
    ],
)
def test_a_bad_variable_is_named_and_its_value_is_not(variables, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        read_settings(Example, variables)
    assert "hush" not in str(refusal.value)


def test_restarts_begin_at_once_then_slow_down_until_a_life_is_long():
    backoff = Backoff(free=1)
    pauses = [restart_delay(backoff, ran=1) for _ in range(9)]
    assert pauses == [0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert [restart_delay(backoff, ran=60), restart_delay(backoff, ran=1)] == [0, 0.1]


async def test_a_failing_component_is_restarted_alone_and_keeps_its_socket(
    nats_server, monkeypatch
):
    class Settings(BaseModel):
        flaky_fd: int | None = None

    ports, steady_lives = [], []

    async def flaky(settings, bus):
        with socket.socket(fileno=settings.flaky_fd) as listener:
            ports.append(listener.getsockname()[1])
            if len(ports) < 3:
                raise RuntimeError("a fault")
            await bus.serve("flaky")
            await asyncio.Future()

    async def steady(settings, bus):
        os.close(settings.flaky_fd)
        steady_lives.append(bus)
        await bus.serve("steady")
        await asyncio.Future()

    for run in (flaky, steady):
        name = run.__name__
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(Settings=Settings, run=run))
        monkeypatch.setitem(catalog.MODULES, name, name)
    ours, theirs = socket.socketpair()
    with socket.create_server(("127.0.0.1", 0)) as listener, ours, theirs:
        monkeypatch.setenv("FISSILE_NATS_URL", nats_server.url)
        monkeypatch.setenv("FISSILE_FLAKY_FD", str(listener.fileno()))
        components = [runner.Component("flaky"), runner.Component("steady")]
        serving = asyncio.create_task(runner.serve(components, theirs.fileno()))
        ours.setblocking(False)
        await asyncio.get_running_loop().sock_recv(ours, 1)
        assert ports == [listener.getsockname()[1]] * 3
        assert len(steady_lives) == 1
        serving.cancel()
        await asyncio.wait([serving])
        assert steady_lives[0].connection.is_closed


async def test_a_component_runs_alone_logs_json_and_leaves_when_told(nats_server, bus, tmp_path):
    variables = {"FISSILE_NATS_URL": nats_server.url, "FISSILE_NAME": "alone"}
    variables |= {"FISSILE_LOG_LEVEL": "info", "FISSILE_LOG_FORMAT": "auto"}
    cli = Platform(tmp_path, env=variables)
    process = await asyncio.create_subprocess_exec(
        *cli.command("run", "timer"), env=cli.env, stderr=subprocess.PIPE
    )
    try:
        line = json.loads(await process.stderr.readline())
        assert (line["level"], line["message"]) == ("info", "the timer is running")
        assert [member.name for member in await until(lambda: bus.members.live("timer"))] == [
            "alone"
        ]
    finally:
        process.terminate()
    assert await process.wait() == 0
    await until(lambda: not bus.members.live("timer"), timeout=5)
