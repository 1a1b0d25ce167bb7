"""A syntax error is refused if an entry point can reach it, and only then."""

import io
import shutil
import tarfile

import pytest

from tests.controller.harness import environment, function, literal, package, zipped

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="install Node.js")

BAD = "\nlet = = 1\n"
ESM = "export default () => 1;"


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def write(api, files, part="deployment", pack=zipped, entrypoint="", spec=None, **query):
    language = "python" if any(name.endswith(".py") for name in files) else "node"
    images = {
        "runtime": {"image": f"fission/{language}-env"},
        "builder": {"image": f"fission/{language}-builder"},
    }
    code = package(**{part: literal(pack(files))}, **spec or {})
    return api.try_apply(environment(**images), code, function(entrypoint=entrypoint), **query)


REACHED = [
    ("helper.py", "", {"main.py": "import os, helper"}),
    ("helper.py", "", {"main.py": "def main():\n  if 1:\n    from helper import x"}),
    ("a/c.py", "a.b.run", {"a/b.py": "from . import c", "README": ""}),
    ("a/__init__.py", "a.b.run", {"a/b.py": "", "README": ""}),
    ("a/c.py", "", {"main.py": "import a.b.d", "a/b/d.py": "import main\nfrom ..c import *"}),
    ("index.js", "", {"other.js": ""}),
    ("lib/a.js", "", {"index.js": "module.exports = () => require('./lib/a');"}),
    ("b.mjs", "app.run", {"app.js": "import './a.mjs';", "a.mjs": "export * from './b.mjs';"}),
    ("a/index.js", "", {"package.json": '{"main": "x/y.js"}', "x/y.js": "require('../a')"}),
]


@pytest.mark.parametrize("part", ["deployment", "source"])
async def test_an_error_that_imports_reach_is_refused_with_file_and_line(api, part):
    for broken, entrypoint, files in REACHED:
        files = files | {broken: BAD}
        wrapped = {f"top/{name}": text for name, text in files.items()}
        for pack, content in ((zipped, files), (tarred, wrapped)):
            answer = await write(api, content, part, pack, entrypoint)
            assert answer.status == 400, files
            assert f"{broken}, line 2: the code does not compile" in answer.text
    assert await api.read("/v2/packages") == []


async def test_a_modules_error_is_not_taken_for_its_import_statement(api):
    answer = await write(api, {"index.js": ESM + BAD})
    assert "index.js, line 2: the code does not compile: Unexpected" in answer.text


async def test_what_may_run_all_the_same_is_accepted(api):
    for files in [
        {"main.py": "'''\nimport old\n'''", "old.py": BAD},
        {"main.py": "import sys\nif sys.argv: import old", "old.py": BAD},
        {"main.py": "def f():\n  if six.PY2: import old", "old.py": BAD},
        {"main.py": "try: import old\nexcept SyntaxError: pass", "old.py": BAD},
        {"main.py": "import json", "json.py": BAD},
        {"main.py": "import old", "old.py": BAD, "old-1.dist-info/RECORD": "old.py,,\n"},
        {"index.js": "// require('./a')\n`import './a.js'`", "a.js": BAD},
        {"index.js": "require('@babel/register'); require('./a')", "a.js": "<p/>"},
        {"index.js": "\ufeff#!/usr/bin/env node\nreturn"},
        {"index.js": f"await 1; import.meta.url; {ESM}"},
        {"index.ts": "let a: number = 1"},
    ]:
        answer = await write(api, files, dryRun="true")
        assert (answer.status, "not checked" in answer.text) == (200, False), files


async def test_a_source_that_its_build_or_its_python_may_accept_is_accepted(api):
    newer = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.99"'
    for files, spec in [
        ({"main.py": BAD, "build.sh": ""}, {"buildcmd": "./build.sh"}),
        ({"main.py": BAD, "pyproject.toml": newer}, {}),
        ({"index.js": "<p/>", "package.json": '{"scripts": {"build": "babel"}}'}, {}),
    ]:
        assert (await write(api, files, "source", spec=spec, dryRun="true")).status == 200, files


async def test_no_check_skips_it(api):
    assert (await write(api, {"main.py": BAD}, noCheck="true")).status == 200
