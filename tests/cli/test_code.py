"""How files, URLs and repositories become a package's archive."""

import hashlib
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from fissile.client import Client
from fissile.client.packing import pack
from fissile.model.errors import Invalid

HELLO = "def main():\n    return 'hello'\n"


def write(base, files):
    for name, text in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(text)


def names(patterns, base):
    with pack(patterns, base) as packed, zipfile.ZipFile(packed.file) as archive:
        return archive.namelist()


def digest(base):
    with pack(["app"], base) as packed:
        return packed.sha256


@pytest.fixture
def site(cli):
    """Serves the working folder."""
    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()
    thread.join()


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["app/*.py"], ["[id].py", "a.py"]),
        (["app/a.py", "app/a.*"], ["a.py"]),
        (["app/[id].py"], ["[id].py"]),
        (["app\\lib\\*"], ["b.py"]),
        (["app/lib/"], ["lib/", "lib/b.py"]),
        (["app/*"], [".env", "[id].py", "a.py", "lib/", "lib/b.py"]),
        (["caf\u00e9 x"], ["caf\u00e9 x/", "caf\u00e9 x/c.py"]),
    ],
)
def test_each_match_lands_at_the_root(tmp_path, patterns, expected):
    files = ["app/a.py", "app/[id].py", "app/.env", "app/lib/b.py", "cafe\u0301 x/c.py"]
    write(tmp_path, dict.fromkeys(files, "x"))
    assert names(patterns, tmp_path) == expected


def test_only_content_names_and_the_execute_bit_change_a_zip(tmp_path):
    write(tmp_path / "one", {"app/a.py": "a", "app/b.py": "b"})
    write(tmp_path / "two", {"app/b.py": "b", "app/a.py": "a", "app/__pycache__/a.pyc": "?"})
    changed = tmp_path / "two/app/a.py"
    os.utime(changed, (0, 0))
    changed.chmod(0o600)
    assert digest(tmp_path / "one") == digest(tmp_path / "two")
    changed.chmod(0o700)
    assert digest(tmp_path / "one") != digest(tmp_path / "two")


def test_a_lone_zip_or_tarball_stays_as_it_is(tmp_path):
    write(tmp_path, {"a.py": HELLO})
    with (
        tarfile.open(tmp_path / "a.tgz", "w:gz") as tar,
        zipfile.ZipFile(tmp_path / "a.jar", "w") as jar,
    ):
        tar.add(tmp_path / "a.py", "a.py")
        jar.write(tmp_path / "a.py", "a.py")
    for name in ("a.tgz", "a.jar"):
        with pack([name], tmp_path) as packed:
            assert packed.read() == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("target", "said"),
    [("../../private", "outside the project"), ("absent", "leads nowhere"), (".", "that holds it")],
)
def test_a_link_that_cannot_be_followed_is_refused(tmp_path, target, said):
    write(tmp_path, {"project/app/a.py": "a", "project/common/c.py": "c", "private": "p"})
    (tmp_path / "project/app/common").symlink_to("../common")
    assert "common/c.py" in names(["app/*"], tmp_path / "project")
    (tmp_path / "project/app/link").symlink_to(target)
    with pytest.raises(Invalid, match=said):
        pack(["app/*"], tmp_path / "project")


def test_two_files_for_one_place_are_both_named(tmp_path):
    write(tmp_path, {"a/main.py": "a", "b/main.py": "b"})
    with pytest.raises(Invalid, match=r"a/main\.py and .*b/main\.py"):
        pack(["*/main.py"], tmp_path)


@pytest.mark.parametrize("flags", ["--env python --url /", "--env python --entry broken.main"])
def test_a_refused_large_archive_is_not_left_behind(cli, flags):
    write(Path(), {"app/main.py": HELLO, "app/broken.py": "def ("})
    Path("app/weights").write_bytes(os.urandom(300_000))
    stored = Client.discover().archives.all
    before = {archive["id"] for archive in stored()}
    cli.error(f"fn create a --deploy 'app/*' {flags}")
    assert {archive["id"] for archive in stored()} <= before


def test_a_url_is_pinned_to_its_checksum_and_a_wrong_one_is_refused(cli, site):
    Path("hello.py").write_text(HELLO)
    create = f"fn create a --env python --code {site}/hello.py"
    assert "checksum" in cli.error(f"{create} --deploychecksum {'0' * 64}")
    assert "404" in cli.error(f"{create}.absent")
    assert cli.json("pkg list") == []
    cli(create)
    [package] = cli.json("pkg list")
    assert (
        package["spec"]["deployment"]["checksum"]["sum"]
        == hashlib.sha256(HELLO.encode()).hexdigest()
    )
    assert cli("fn test a").out == "hello"


def test_a_function_moves_between_git_and_a_file(cli):
    write(Path("repository"), {"src/main.py": HELLO})
    for arguments in ("init -q -b trunk", "add .", "-c user.name=a -c user.email=a@b commit -qm a"):
        subprocess.run(["git", *arguments.split()], cwd="repository", check=True)
    git = "--git repository --git-ref trunk --git-subpath src --entry main.main"
    cli(f"fn create a --env python {git}")
    assert cli("fn test a").out == "hello"
    Path("other.py").write_text(HELLO.replace("hello", "other"))
    cli("fn update a --code other.py --entry ''")
    assert cli("fn test a").out == "other"
    assert "--git-ref needs --git" in cli.error("fn update a --git-ref trunk")
