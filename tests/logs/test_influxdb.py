import random
import subprocess
import time
from contextlib import closing, suppress

import pytest

from fissile.model.errors import Invalid, Unavailable
from fissile.storage.logs.influxdb import InfluxDB, InfluxSettings
from fissile.storage.logs.lines import Selection
from fissile.supervisor.settings import read_settings
from tests.logs.support import AWKWARD, call, deploy, line, read, read_until, texts
from tests.support.influxdb import InfluxServer
from tests.support.waiting import eventually

PASSWORD = 'it\'s \\ "odd"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(InfluxServer(tmp_path_factory.mktemp("influxdb"))) as server:
        yield server.start()


@pytest.fixture
def variables(server):
    return {
        "FISSILE_INFLUXDB_URL": server.url,
        "FISSILE_INFLUXDB_USERNAME": "fissile",
        "FISSILE_INFLUXDB_PASSWORD": PASSWORD,
        "FISSILE_INFLUXDB_CREATE_ADMIN": "true",
    }


async def test_any_text_comes_back_as_it_was_written_and_only_once(variables):
    chance, now = random.Random(1), time.time_ns()
    soup = [
        "".join(chance.choices("\\\"' ,=#\r\t\0aé", k=chance.randrange(8))) for _ in range(6000)
    ]
    ids = ["' OR ''='", '\\"', "a,b=c\\"]
    lines = [
        line(now + n, function="texts", request_id=ids[n % 3])._replace(text=text)
        for n, text in enumerate(AWKWARD + soup)
    ]
    lines.insert(1, lines[0]._replace(instance="in the same nanosecond"))
    async with InfluxDB.connect(read_settings(InfluxSettings, variables)) as influxdb:
        await influxdb.write(lines)
        await influxdb.write(lines[:100])
        assert sorted(await influxdb.recent(Selection("default", "texts"), 10_000)) == lines
        for wanted in (*(Selection(request_id=it) for it in ids), Selection(grep='\\"')):
            assert await influxdb.recent(wanted, 20) == list(filter(wanted.matches, lines))[-20:]
        with pytest.raises(Invalid, match="retention"):
            await influxdb.write([line(1)])

    wrong = read_settings(InfluxSettings, variables | {"FISSILE_INFLUXDB_PASSWORD": "wrong"})
    async with InfluxDB.connect(wrong) as influxdb:
        with pytest.raises(Unavailable, match="FISSILE_INFLUXDB_PASSWORD"):
            await influxdb.recent(Selection(), 1)


@pytest.mark.parametrize("url", ["influxdb:8086", "http://me:hunter2@influxdb", "http://a:port"])
def test_a_wrong_url_is_refused_and_not_shown(url):
    with pytest.raises(Invalid, match="FISSILE_INFLUXDB_URL") as refusal:
        read_settings(InfluxSettings, {"FISSILE_INFLUXDB_URL": url})
    assert "hunter2" not in str(refusal.value)


def test_functions_run_on_through_an_outage_and_logs_catch_up(start_platform, server, variables):
    platform = start_platform(env=variables)
    platform.cli("env", "create", "--name=python", "--image=fission/python-env", "--poolsize=1")
    deploy(platform, "steady")

    def copied():
        with suppress(Unavailable):
            return texts(read(platform, "steady", dbtype="influxdb"))
        return None

    call(platform, "steady", "print('before')")
    eventually(lambda: copied() == ["loading", "before"])

    server.kill()
    assert call(platform, "steady", "print('during')") == 200
    on_the_bus = read_until(platform, "steady", "during")
    refused = platform.cli("fn", "logs", "steady", "--dbtype=influxdb", check=False)
    assert f"cannot reach InfluxDB at {server.url}" in refused.stderr
    eventually(lambda: "logs wait on the bus" in platform.log())
    platform.kill("logger")
    platform.wait_ready()
    server.start()
    eventually(lambda: copied() == ["loading", "before", "during"])
    assert read(platform, "steady", dbtype="influxdb") == on_the_bus

    command = platform.command("fn", "logs", "steady", "--dbtype=influxdb", "-f", "--recordcount=1")
    with subprocess.Popen(command, env=platform.env, stdout=subprocess.PIPE, text=True) as cli:
        try:
            assert cli.stdout.readline() == "during\n"
            call(platform, "steady", "print('after')")
            assert cli.stdout.readline() == "after\n"
        finally:
            cli.kill()
    assert PASSWORD not in platform.log()
