import hashlib
import json
import os
import zipfile
from pathlib import Path

HELLO = "def main():\n    return 'hello'\n"
READER = """\
import os, pathlib

def main():
    folders = [pathlib.Path(os.environ[f"FISSILE_{name}_DIR"]) for name in ("SECRETS", "CONFIGS")]
    files = [file for folder in folders for file in folder.glob("*/*/*")]
    return {file.name: file.read_bytes().hex() for file in files}
"""


def test_a_failed_build_shows_its_log_and_new_source_mends_it(cli):
    Path("main.py").write_text(HELLO)
    Path("build.sh").write_text("#!/bin/sh\necho no compiler here\nexit 1\n")
    failed = cli.run("pkg create p --env python --src '*' --buildcmd ./build.sh --wait")
    assert failed.status == 1
    assert failed.out.startswith("Package 'p' created\n")
    assert "no compiler here" in failed.out
    assert "no compiler here" in cli("pkg info p").out.partition("Build Logs:\n")[2]
    assert cli("pkg list --status failed").out.splitlines()[1].split()[:3] == [
        "p",
        "failed",
        "python",
    ]
    assert cli("pkg rebuild p").out.startswith("Retrying build for pkg p.")
    assert "no compiler here" in cli("pkg logs p --follow").out
    Path("build.sh").write_text('#!/bin/sh\ncp -r "$SRC_PKG" "$DEPLOY_PKG"\n')
    cli("pkg update p --src '*' --wait")
    cli("fn create a --pkg p --entry main.main")
    assert cli("fn test a").out == "hello"
    assert "not in failed state" in cli.error("pkg rebuild p")
    cli("pkg getsrc p -o source.zip")
    assert zipfile.ZipFile("source.zip").namelist() == ["build.sh", "main.py"]


def test_only_unused_packages_are_orphans(cli):
    cli.function("used")
    name = cli("pkg create --env python --code used.py").out.split("'")[1]
    assert name.startswith("used-py-")
    assert cli(f"pkg getdeploy {name}").raw == Path("used.py").read_bytes()
    assert [one["metadata"]["name"] for one in cli.json("pkg list --orphan")] == [name]
    assert cli("pkg delete --orphan").out == "Orphan packages deleted\n"
    [kept] = cli.json("pkg list")
    assert "used by at least one function" in cli.error(f"pkg delete {kept['metadata']['name']}")
    cli(f"pkg delete -f {kept['metadata']['name']}")
    cli("fn update used --code used.py")
    assert cli("fn test used -b back").out == "back"


def test_an_archives_life(cli):
    content = os.urandom(300_000)
    digest = hashlib.sha256(content).hexdigest()
    Path("blob").write_bytes(content)
    assert "checksum" in cli.error(f"archive upload blob --checksum {'0' * 64}")
    assert cli("ar upload --name blob").out == f"File successfully uploaded with ID: {digest}\n"
    assert digest in cli("archive list").out.splitlines()
    assert cli(f"archive get-url --id {digest}").out == f"URL: fissile://archives/{digest}\n"
    cli(f"archive download --id {digest} --output copy")
    assert cli(f"archive delete --id {digest}").out == f"Deleted archive with id: {digest}\n"
    cli.error(f"archive download --id {digest} --output copy")
    assert Path("copy").read_bytes() == content
    assert sorted(path.name for path in Path().iterdir()) == ["blob", "copy"]


def test_entries_reach_a_function_exactly_and_an_update_keeps_the_others(cli):
    def seen():
        files = json.loads(cli("fn test a").out)
        return {name: bytes.fromhex(content) for name, content in files.items()}

    Path("key.der").write_bytes(b"\xff\0\r\n")
    Path("vars").write_bytes("# note\r\nUSER=é\r\n\r\n".encode("utf-16"))
    cli("secret create --name s --from-literal pass=a=b,c --from-file key.der --from-env-file vars")
    cli("configmap create --name c --from-literal empty= --from-file logo=key.der")
    cli.function("a", READER, "--secret s --configmap c")
    same = {"key.der": b"\xff\0\r\n", "empty": b""}
    assert seen() == same | {"pass": b"a=b,c", "USER": "é".encode(), "logo": b"\xff\0\r\n"}
    cli("secret update s --from-literal pass=hunter2 --remove USER")
    cli("cm update c --from-literal logo=text")
    assert seen() == same | {"pass": b"hunter2", "logo": b"text"}
    assert cli("secret list").out.splitlines()[1].split()[:2] == ["s", "key.der,pass"]
    assert cli.json("secret get s")["data"] == {"key.der": None, "pass": None}
    assert "hunter2" not in cli.error("secret update s --from-literal hunter2")
    assert "given twice" in cli.error("secret update s --from-literal a=1 --from-literal a=2")


def test_a_function_from_a_source_waits_for_its_build_or_says_that_it_did_not(cli):
    Path("main.py").write_text(HELLO)
    Path("build.sh").write_text("#!/bin/sh\necho no compiler here\nexit 1\n")
    failed = cli.run("fn create a --env python --src '*' --buildcmd ./build.sh --wait")
    assert (failed.status, "no compiler here" in failed.out) == (1, True)
    Path("build.sh").write_text('#!/bin/sh\ncp -r "$SRC_PKG" "$DEPLOY_PKG"\n')
    assert "--wait tells whether" in cli("fn update a --src '*'").err
