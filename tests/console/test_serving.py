"""The server's side of the console: its files, its guards, sign-in codes, and editing code."""

import asyncio
import io
import re
import tarfile
import zipfile

import pytest

from fissile.components.controller import editing
from fissile.components.controller.console import codes
from fissile.components.controller.console.guards import Guard
from fissile.model.resources.environment import EnvironmentSpec
from tests.controller.harness import TOKEN, controller, environment, function, package, zipped

FILES = "/v2/packages/hello/files"
ANONYMOUS = {"Authorization": ""}


@pytest.fixture
async def api(connect):
    async with controller(connect, console_hosts="ops.example.test, other.example.test") as api:
        yield api


@pytest.mark.parametrize(
    ("host", "known"),
    [
        ("127.0.0.1:8880", True),
        ("[::1]:8880", True),
        ("10.1.2.3", True),
        ("LOCALHOST:1", True),
        ("controller", True),
        ("controller.fissile.svc", True),
        ("controller.fissile.svc.cluster.local.:80", True),
        ("ops.example.test:8443", True),
        ("example.test", False),
        ("x.ops.example.test", False),
        ("localhost.example.test", False),
        ("127.0.0.1.example.test", False),
        ("controller.svc.example.test", False),
        ("example.test@localhost", False),
        ("", False),
    ],
)
def test_only_names_that_no_stranger_can_own_are_known(host, known):
    assert (Guard(["ops.example.test", ""]).refuse_host(host) is None) == known


async def test_the_files_need_no_token_and_nothing_else_is_served(api):
    page = await api.get("/", headers=ANONYMOUS | {"Accept": "text/html"})
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    again = await api.get("/console", headers={"If-None-Match": page.headers["ETag"]})
    assert again.status == 304
    [script] = re.findall(r'<script[^>]* src="([^"]+)"', page.text)
    assert f'rel="modulepreload" href="{script.replace("main", "core/api")}"' in page.text
    for path, keeping in ((script, "immutable"), ("v-0/main.js", "no-cache"), ("", "no-cache")):
        answer = await api.get(f"/console/{path}", headers=ANONYMOUS)
        assert (answer.status, keeping in answer.headers["Cache-Control"]) == (200, True), path
    for path in ("/console/site.py", "/console/..%2Fsite.py", "/console/%2Fetc%2Fpasswd"):
        assert (await api.get(path, headers=ANONYMOUS)).status == 404, path
    assert (await api.get("/console-x", headers=ANONYMOUS)).status == 401


async def test_other_origins_and_unknown_hosts_are_refused_but_no_other_client_is(api):
    async def status(path, host=None, **headers):
        return (await api.get(path, headers=headers | ({"Host": host} if host else {}))).status

    # The second is another port of the same host, such as the router's.
    for origin in ("https://example.test", "http://127.0.0.1:1", "null"):
        refused = await api.post("/v2/environments", environment(), headers={"Origin": origin})
        assert (refused.status, origin in refused.text) == (403, True)
    assert await api.read("/v2/environments") == []
    assert await status("/v2/status", Origin=api.url) == 200

    unknown = await api.get("/console/", headers={"Host": "example.test"})
    assert (unknown.status, "FISSILE_CONSOLE_HOSTS" in unknown.text) == (403, True)
    assert await status("/v2/status", "example.test", Origin="http://example.test") == 403
    assert await status("/v2/status", "example.test") == 200
    assert await status("/console/", "other.example.test") == 200
    assert await status("/v2/status", "ops.example.test", Origin="https://ops.example.test") == 200


async def test_a_code_works_once_at_any_controller_and_not_after_its_time(
    api, connect, monkeypatch
):
    async def issue():
        return (await api.post("/v2/console/codes")).json["code"].encode()

    code = await issue()
    async with controller(connect, "two") as other:
        tries = (it.post("/console/sign-in", data=code, headers=ANONYMOUS) for it in (api, other))
        answers = sorted(await asyncio.gather(*tries), key=lambda it: it.status)
        assert (answers[0].json, answers[1].status) == ({"token": TOKEN}, 403)
        assert (await other.post("/console/sign-in", data=await issue())).status == 200
    monkeypatch.setattr(codes, "LIFETIME", -1)
    for bad in (await issue(), b"", b"\xff.>"):
        assert (await api.post("/console/sign-in", data=bad)).status == 403


async def test_an_edit_changes_one_file_of_an_archive_and_keeps_the_rest(api):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in {"main.py": b"def main(): 1\n", "bin/tool": b"\0\xff"}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755 if "bin" in name else 0o644
            archive.addfile(member, io.BytesIO(data))
        link = tarfile.TarInfo("tool")
        link.type, link.linkname = tarfile.SYMTYPE, "bin/tool"
        archive.addfile(link)
    await api.apply(environment(), package(code=buffer.getvalue()), function())
    read = await api.read(f"{FILES}?path=main.py")
    assert (read["paths"], read["text"]) == (["main.py", "bin/tool"], "def main(): 1\n")
    assert read["functions"] == ["hello"]
    assert (await api.read(f"{FILES}?path=bin/tool"))["text"] is None

    edit = {"version": read["version"], "files": {"main.py": "def main(): 'é'\n"}}
    version = (await api.patch(FILES, edit)).json["version"]
    assert (await api.read("/v2/packages/hello"))["status"]["archive"] == version
    with zipfile.ZipFile(io.BytesIO((await api.get("/v2/packages/hello/deployment")).body)) as it:
        found = {one.filename: (it.read(one), one.external_attr >> 16) for one in it.infolist()}
    assert found == {
        "main.py": ("def main(): 'é'\n".encode(), 0o100644),
        "bin/tool": (b"\0\xff", 0o100755),
        "tool": (b"bin/tool", 0o120644),
    }


async def test_an_edit_that_is_refused_changes_nothing(api):
    await api.apply(environment(), package(code=zipped({"main.py": "def main(): 1"})), function())
    before = await api.read(f"{FILES}?path=main.py")
    for files, status, cause in [
        ({"main.py": "def main(:"}, 400, "main.py"),
        ({"main.py": "#" * (2 << 20)}, 400, "over 1 MiB"),
        ({"../other.py": "1"}, 404, "no file"),
        ({}, 400, "files"),
    ]:
        answer = await api.patch(FILES, {"version": before["version"], "files": files})
        assert (answer.status, cause in answer.text) == (status, True), answer.text
    for change, status, cause in [
        *(
            ({"add": {it: ""}}, 400, "no path")
            for it in ("../a", "/a", "a/", "a\\b", "", "a" * 256)
        ),
        *(({"add": {it: ""}}, 400, "in the way") for it in ("main.py", "main.py/a")),
        ({"add": {"a/b": "", "a": ""}}, 400, "in the way"),
        ({"remove": ["main.py"]}, 400, "every file"),
        ({"remove": ["other.py"]}, 404, "no file"),
    ]:
        answer = await api.patch(FILES, {"version": before["version"], **change})
        assert (answer.status, cause in answer.text) == (status, True), answer.text
    assert await api.read(f"{FILES}?path=main.py") == before

    edits = ({"version": before["version"], "files": {"main.py": f"x = {n}"}} for n in range(4))
    answers = await asyncio.gather(*(api.patch(FILES, edit) for edit in edits))
    assert sorted(it.status for it in answers) == [200, 409, 409, 409]


async def test_an_edit_to_a_source_builds_it_again_and_a_repository_is_not_edited(api):
    source = package()["spec"]["deployment"]
    repository = {"type": "git", "url": "https://git.example.test/app.git"}
    await api.apply(environment(), package(source=source), package("far", source=repository))
    read = await api.read(FILES)
    edit = {"version": read["version"], "files": {read["paths"][0]: "x = 1"}}
    assert (await api.patch(FILES, edit)).status == 200
    assert (await api.get("/v2/packages/hello/source")).text == "x = 1"
    assert (await api.read("/v2/packages/hello"))["status"]["buildstatus"] == "pending"
    far = await api.get("/v2/packages/far/files")
    assert (far.status, "kept elsewhere" in far.text) == (404, True)


@pytest.mark.parametrize(
    ("language", "entrypoint", "lone_name", "entry"),
    [
        ("python", "", "hello.py", "main.py"),
        ("python", "shop.cart.total", "hello.py", "shop/cart.py"),
        ("python", "web:app", "hello.py", "web.py"),
        ("node", "", "hello.mjs", "index.mjs"),
        ("node", "cart.total", "hello.js", "cart.js"),
        ("go", "Total", "cart.go", "cart.go"),
        ("binary", "run.sh", "hello.sh", "run.sh"),
    ],
)
def test_a_single_file_that_gains_company_is_still_where_its_function_starts(
    tmp_path, language, entrypoint, lone_name, entry
):
    spec = EnvironmentSpec.model_validate({"runtime": {"language": language}})
    lone, result = tmp_path / "lone", tmp_path / "result"
    lone.write_text("func Total() {}")
    name = editing.packaged_name(lone_name, spec, entrypoint)
    others = dict.fromkeys(("a.py", "a.js", "a.go"), "func Totals() {}")
    editing.rewrite(lone, name, editing.Edits(added=others), result)
    assert editing.entry_file(result, spec, entrypoint) == entry
    assert editing.read_text(result, entry) == "func Total() {}"


async def test_code_that_gains_a_list_of_dependencies_is_built(api):
    await api.apply(environment(), package(), function())
    edit = {"version": (await api.read(FILES))["version"], "add": {"requirements.txt": "idna"}}
    assert (await api.patch(FILES, edit)).status == 200
    assert (await api.read(FILES))["paths"] == ["main.py", "requirements.txt"]
    assert (await api.read("/v2/packages/hello"))["status"]["buildstatus"] == "pending"
