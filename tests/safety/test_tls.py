"""Certificates that are wrong, and a bus that asks for one."""

import asyncio
import shutil
import ssl
from datetime import UTC, datetime

import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.model.errors import Unavailable
from fissile.service.tls import server_context
from fissile.testing import Platform
from tests.support.certificates import Authority
from tests.support.nats import NatsServer
from tests.support.waiting import until


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "tls")


async def connects(server, **settings):
    url = f"tls://127.0.0.1:{server.port}"
    async with Bus.connect(BusSettings(nats_url=url, **settings)) as bus:
        return bus.connection.is_connected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tls-cert one.crt", "both a certificate and its key"),
        ("--tls-cert none.crt --tls-key one.key", "cannot read none.crt"),
        ("--tls-cert one.key --tls-key one.crt", "one.key holds no usable certificate"),
        ("--tls-cert one.crt --tls-key other.key", "give a matching pair"),
        ("--public-host https://one", "with no scheme"),
    ],
)
def test_up_names_the_fault_and_leaves_nothing(authority, tmp_path, flags, cause):
    authority.issue("one")
    authority.issue("other")
    stopped = Platform(tmp_path / "tls")
    assert cause in stopped.cli("up", *flags.split(), check=False).stderr
    assert not stopped.home.exists()


async def test_an_outside_bus_is_verified_and_shown_a_certificate(
    authority, nats_program, tmp_path
):
    certificate, key = authority.issue("127.0.0.1")
    tls = ("--tlsverify", "--tlscert", certificate, "--tlskey", key, "--tlscacert", authority.file)
    server = NatsServer(nats_program, tmp_path / "nats", *tls).start()
    try:
        own = dict(zip(("nats_cert_file", "nats_key_file"), authority.issue("us"), strict=True))
        assert await connects(server, nats_ca_file=authority.file, **own)
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await connects(server, connect_timeout=1, **own)
    finally:
        server.kill()


async def test_a_pin_outlives_its_dates_and_fits_no_sibling(authority, nats_program, tmp_path):
    dates = {"not_before": datetime(2001, 1, 1, tzinfo=UTC)}
    certificate, key = authority.issue("old", not_after=datetime(2002, 1, 1, tzinfo=UTC), **dates)
    tls = ("--tls", "--tlscert", certificate, "--tlskey", key)
    server = NatsServer(nats_program, tmp_path / "nats", *tls).start()
    try:
        assert await connects(server, nats_pinned_cert=certificate)
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await connects(server, nats_pinned_cert=authority.issue("new")[0], connect_timeout=1)
    finally:
        server.kill()


async def test_a_port_shows_a_renewed_pair_only_once_it_is_whole(authority, tmp_path, caplog):
    files = authority.issue("127.0.0.1")
    successor = Authority(tmp_path / "next")
    certificate, key = successor.issue("127.0.0.1")

    async def is_trusted_by(trusted):
        try:
            address = server.sockets[0].getsockname()
            _, writer = await asyncio.open_connection(*address, ssl=trusted.trust())
        except ssl.SSLCertVerificationError:
            return False
        writer.close()
        return True

    context = server_context(*files)
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", ssl=context
    ) as server:
        certificate.replace(files[0])
        assert await is_trusted_by(authority)
        assert "give a matching pair" in caplog.text
        key.replace(files[1])
        assert await is_trusted_by(successor)
        assert not await is_trusted_by(authority)


async def test_the_bus_is_found_again_under_a_new_authority(authority, nats_program, tmp_path):
    certificate, key = authority.issue("127.0.0.1")
    tls = ("--tls", "--tlscert", certificate, "--tlskey", key)
    server = NatsServer(nats_program, tmp_path / "nats", *tls).start()
    settings = BusSettings(nats_url=f"tls://127.0.0.1:{server.port}", nats_ca_file=authority.file)
    try:
        async with Bus.connect(settings) as bus:
            server.kill()
            await until(lambda: not bus.connection.is_connected)
            Authority(tmp_path / "next").issue("127.0.0.1")
            shutil.copytree(tmp_path / "next", tmp_path / "tls", dirs_exist_ok=True)
            server.start()
            await until(lambda: bus.connection.is_connected)
    finally:
        server.kill()
