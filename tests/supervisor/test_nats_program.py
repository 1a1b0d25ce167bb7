"""Finding nats-server. The programs here are scripts that only state a version."""

import functools
import hashlib
import io
import shutil
import subprocess
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from fissile.model.errors import Invalid, NotFound
from fissile.supervisor.nats_program import OLDEST, PINNED, dotted, find, find_version
from fissile.supervisor.nats_sources import release_name

VERSION = dotted(PINNED)
COPY = shutil.which("cp")


def server_script(version):
    return f"#!/bin/sh\necho 'nats-server: v{version}'\n"


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def releases(tmp_path):
    folder = tmp_path / "releases"
    (folder / f"v{VERSION}").mkdir(parents=True)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder / f"v{VERSION}", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch, releases):
    """Nothing on PATH, nothing in the cache, and a release page with no files."""
    monkeypatch.delenv("FISSILE_NATS_SERVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    monkeypatch.setenv("FISSILE_NATS_RELEASES", releases[1])
    monkeypatch.setenv("no_proxy", "*")


def publish_release(folder, inside=None):
    name, content = release_name(VERSION), server_script(VERSION).encode()
    archive = folder / f"{name}.tar.gz"
    with tarfile.open(archive, "w:gz") as files:
        member = tarfile.TarInfo(inside or f"{name}/nats-server")
        member.size = len(content)
        files.addfile(member, io.BytesIO(content))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  other.zip\n{digest}  {archive.name}\n")
    return archive


def test_the_setting_comes_before_path(tmp_path, monkeypatch):
    on_path = program(tmp_path / "bin/nats-server", server_script("2.10.0"))
    assert find().path == str(on_path)
    monkeypatch.setenv("FISSILE_NATS_SERVER", str(program(tmp_path / "s", server_script("2.9.10"))))
    assert find().version == OLDEST


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (server_script("2.9.9"), "needs 2.9.10 or later"),
        ("#!/bin/sh\necho hello\n", "is not nats-server"),
        ("no program", "does not run"),
    ],
)
def test_a_bad_setting_is_refused_and_not_replaced(tmp_path, releases, text, cause):
    publish_release(releases[0])
    with pytest.raises(Invalid, match=f"{cause}.*FISSILE_NATS_SERVER"):
        find(str(program(tmp_path / "chosen", text)))


def test_a_release_replaces_an_old_one_on_path_and_is_fetched_once(tmp_path, releases):
    program(tmp_path / "bin/nats-server", server_script("2.8.4"))
    archive = publish_release(releases[0])
    found = find()
    assert found.version == PINNED
    assert Path(found.path).is_relative_to(tmp_path / "a cache")
    archive.unlink()
    assert find() == found


def test_go_comes_before_the_release(tmp_path, releases):
    publish_release(releases[0])
    built = program(tmp_path / "built", server_script(VERSION) + "# from go\n")
    program(
        tmp_path / "bin/go",
        f'#!/bin/sh\n[ "$*" = "install github.com/nats-io/nats-server/v2@v{VERSION}" ] && '
        f'{COPY} "{built}" "$GOBIN/nats-server"\n',
    )
    assert "from go" in Path(find().path).read_text()


def test_a_release_that_differs_from_its_checksum_is_not_kept(tmp_path, releases):
    archive = publish_release(releases[0])
    archive.write_bytes(archive.read_bytes() + b"\0")
    with pytest.raises(NotFound, match="does not match its published SHA-256"):
        find()
    assert not list((tmp_path / "a cache/fissile").iterdir())


def test_only_the_program_is_taken_from_a_release(tmp_path, releases):
    publish_release(releases[0], inside="../nats-server")
    with pytest.raises(NotFound, match="holds no nats-server"):
        find()
    assert not list(tmp_path.rglob("nats-server"))


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="install dpkg")
def test_debians_package_is_the_last_resort(tmp_path):
    dpkg = shutil.which("dpkg-deb", path="/usr/bin:/usr/local/bin:/opt/homebrew/bin")
    program(tmp_path / "package/usr/sbin/nats-server", server_script("2.9.15"))
    program(
        tmp_path / "package/DEBIAN/control",
        "Package: nats-server\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n",
    ).parent.chmod(0o755)
    tools = {"PATH": "/usr/bin:/bin"}
    subprocess.run([dpkg, "--build", "package", "p.deb"], cwd=tmp_path, env=tools, check=True)
    program(tmp_path / "bin/apt-get", f'#!/bin/sh\n{COPY} "{tmp_path}/p.deb" .\n')
    program(tmp_path / "bin/dpkg-deb", f'#!/bin/sh\nPATH={tools["PATH"]} exec {dpkg} "$@"\n')
    with pytest.raises(NotFound, match=r"it has version 2\.9\.15"):
        find_version(OLDEST)
    found = find()
    assert found.version == (2, 9, 15)
    (tmp_path / "p.deb").unlink()
    assert find() == found


def test_when_every_source_fails_each_cause_is_named():
    with pytest.raises(NotFound) as refusal:
        find()
    for words in ("FISSILE_NATS_SERVER", "go is not installed", "404", "apt-get is not installed"):
        assert words in str(refusal.value)
