"""What is particular to each language, and what each says about bad input."""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from fissile.executor.backends.process.runtimes import runtime_for
from fissile.executor.backends.protocol import Template
from fissile.model.errors import Invalid
from tests.conformance.registry import private_registry
from tests.conformance.workshop import PATIENCE, ROOT, need_toolchain

TOKEN = "npm-sesame"
GO_HANDLERS = """package main

import (
	"context"
	"net/http"

	"example.com/old/words"
	"lib.invalid/mark"
)

var Mux = http.NewServeMux()
var Count = 3

func init() {
	Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { w.Write([]byte("mux")) })
}

func WithContext(_ context.Context, w http.ResponseWriter, _ *http.Request) {
	w.Write(append(words.Hello, mark.End))
}

func main() { panic("a main of the package's own must not run") }
"""
WASI = """(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "fissile" "fetch" (func $fetch (param i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (global $calls (mut i32) (i32.const 0))
  (data (i32.const 100) "{text}")
  (func (export "_start") {body}))
"""


@pytest.fixture
def lone(shop, request):
    """Deploys one file, and returns the function's name."""
    made = []

    def deploy(language, filename, code, *flags):
        made.append(name := f"f{abs(hash(request.node.name))}-{len(made)}")
        shop.deploy(name, language, "--code", shop.write(name, {filename: code}), *flags)
        return name

    return deploy


@pytest.mark.parametrize("language", ["node", "go", "fastapi", "binary", "wasm", "perl"])
def test_the_examples_script_serves_a_word_counter(shop, language, tmp_path):
    need_toolchain(language)
    examples = shutil.copytree(ROOT / "examples/languages", tmp_path / "the examples")
    env = shop.platform.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([examples / "deploy.sh", language], env=env, check=True)
    url = f"{shop.platform.router}/words/{language}"
    request = Request(url, b"one two\nthree", {"Content-Type": "text/plain"})
    with urlopen(request, timeout=PATIENCE) as reply:
        assert json.load(reply) == {"words": 3}


@pytest.mark.parametrize(
    ("template", "named"),
    [
        (Template("", "node", (("PATH", "/nowhere"),)), "'node' .* install Node.js"),
        (Template("", "go", (("PATH", "/nowhere"),)), "'go' .* install Go"),
        (Template("", "", command=("no-such-program",)), "'no-such-program' is not on this"),
    ],
)
def test_a_missing_toolchain_is_named(template, named):
    with pytest.raises(Invalid, match=named):
        runtime_for(template)


def test_a_command_that_is_missing_or_does_not_listen_fails_the_call_with_why(shop, lone):
    shop.environment("missing", "--runtime-command", "no-such-program")
    assert "'no-such-program' is not on this machine" in shop.call(lone("missing", "a", "a")).text
    shop.environment("quitter", "--runtime-command", "sh -c 'sleep 0.1; exit 7'")
    assert "exited with status 7" in shop.call(lone("quitter", "a", "a")).text


def test_node_answers_in_every_style_and_survives_a_late_throw(shop, lone):
    code = """
        const { Readable } = require("node:stream");
        const styles = {
          bare: () => "text",
          nostatus: () => ({ body: { a: 1 } }),
          value: () => ({ a: 1 }),
          nothing: () => {},
          express: ({ response }) => void response.status(201).json([1]),
          later: ({ response }) => (setTimeout(() => response.send("later"), 5), {}),
          stream: () => ({ status: 200, body: Readable.from(["a", "b"]) }),
          generator: async function* () { yield "c"; yield "d"; },
          parsed: ({ request }) => ({ status: 200, body: request.body }),
          late: () => new Promise(() => setTimeout(() => { throw new Error("too late"); }, 5)),
          loose: () => new Promise(() => Promise.reject(new Error("let loose"))),
          pid: () => String(process.pid),
        };
        module.exports = (context) => styles[context.request.path.slice(1)](context);
    """
    name = lone("node", "styles.js", code)

    def call(style, body=b"", content_type="text/plain"):
        reply = shop.call(name, body, {"Content-Type": content_type}, subpath=style)
        return reply.status, reply.text.partition("\n")[0]

    pid = call("pid")
    assert call("bare") == (200, "text")
    assert call("nostatus") == call("value") == (200, '{"a":1}')
    assert call("nothing") == (204, "")
    assert call("express") == (201, "[1]")
    assert call("later") == (200, "later")
    assert (call("stream"), call("generator")) == ((200, "ab"), (200, "cd"))
    assert call("parsed", b'{"a": "b"}', "application/json") == (200, '{"a":"b"}')
    assert call("parsed", b"a=b", "application/x-www-form-urlencoded") == (200, '{"a":"b"}')
    assert call("parsed", b"{", "application/json")[0] == 400
    assert call("late") == (500, "Error: too late")
    assert call("loose") == (500, "Error: let loose")
    assert call("pid") == pid


def test_node_loads_a_lone_es_module_with_a_callback(shop, lone):
    code = """
        import express from "express";
        await 0;
        export const other = (context, callback) => callback(202, typeof express, { A: "b" });
    """
    reply = shop.call(lone("node", "plain", code, "--entrypoint", "x.other"))
    assert (reply.status, reply.text, reply.header("A")) == (202, "function", "b")


def test_node_builds_from_a_private_registry_and_names_a_wrong_entry_point(shop, tmp_path):
    with private_registry("dep", "module.exports = 'dep'", TOKEN) as registry:
        login = (f"--builder-env=NPM_TOKEN={TOKEN}", f"--builder-env=NPM_REGISTRY={registry}")
        cache = f"--builder-env=npm_config_cache={tmp_path}"
        shop.environment("private", "--runtime", "node", *login, cache)
        files = {
            ".npmrc": f"registry={registry}\n",
            "package.json": '{"type": "module", "dependencies": {"dep": "1.0.0"}}',
            "app.js": "import dep from 'dep'; export const run = () => ({status: 200, body: dep});",
        }
        source = ("--src", shop.write("npm", files))
        package = shop.deploy("npm", "private", *source, "--entrypoint", "app.run")
    assert shop.call("npm").text == "dep"
    with zipfile.ZipFile(io.BytesIO(b"".join(shop.client.code(package, "deployment")))) as built:
        kept = b"".join(map(built.read, built.namelist()))
    assert TOKEN.encode() not in kept + b"".join(shop.client.build_log(package))
    shop.deploy("npm-export", "private", "--pkg", package, "--entrypoint", "app.walk")
    assert "exports no function 'walk' (it exports: run)" in shop.call("npm-export").text
    shop.deploy("npm-file", "private", "--pkg", package, "--entrypoint", "ap")
    assert (
        "has no ap.js, .mjs, .cjs or .ts (it holds: .npmrc, app.js," in shop.call("npm-file").text
    )


@pytest.mark.parametrize("first_line", ["module.exports = () => 1;", "export default () => 1;"])
def test_node_shows_where_a_syntax_error_is(shop, lone, first_line):
    name = lone("node", "bad.js", f"{first_line}\nlet = = 1;\n", "--no-check")
    assert "bad.js:2" in shop.call(name).text


@pytest.mark.parametrize(
    ("language", "filename", "code", "place"),
    [
        ("go", "a.go", "package main\n\nvar A int = missing\n", "a.go:3:13: undefined: missing"),
        ("go", "a.go", "package main\n\nfunc (\n", "a.go:3:"),
        ("wasm", "a.go", "package main\n\nfunc main() { b() }\n", "a.go:3:15: undefined: b"),
        ("node", "a.js", "\nlet = = 1;\n", "a.js:2"),
    ],
    ids=["go-types", "go-syntax", "wasm", "node"],
)
def test_a_compile_error_is_in_the_build_log(shop, request, language, filename, code, place):
    name = f"broken-{request.node.callspec.id}"
    source = shop.write(name, {filename: code, "README": "notes"})
    assert place in shop.failed_build(name, language, "--src", source, "--no-check")


def test_go_serves_each_kind_of_handler_from_an_old_module_with_vendored_code(shop):
    files = {
        "go.mod": "module example.com/old\n\ngo 1.14\n\nrequire lib.invalid/mark v1.0.0\n",
        "vendor/modules.txt": "# lib.invalid/mark v1.0.0\n## explicit\nlib.invalid/mark\n",
        "vendor/lib.invalid/mark/mark.go": "package mark\n\nconst End = '!'\n",
        "main.go": GO_HANDLERS,
        "words/words.go": 'package words\n\nvar Hello = []byte("hello")\n',
    }
    package = shop.deploy("mux", "go", "--src", shop.write("old", files), "--entrypoint", "Mux")
    assert shop.call("mux").text == "mux"
    shop.deploy("context", "go", "--pkg", package, "--entrypoint", "WithContext")
    assert shop.call("context").text == "hello!"
    shop.deploy("count", "go", "--pkg", package, "--entrypoint", "Count")
    assert "(it exports: Mux, WithContext)" in shop.call("count").text


def test_go_source_that_was_not_built_says_so(shop, lone):
    assert "give its source with --src" in shop.call(lone("go", "a.go", "package main\n")).text


def test_fastapi_results_are_fastapis(shop, lone):
    code = """
from fastapi import HTTPException
from fastapi.responses import StreamingResponse

async def parts():
    yield "a"
    yield "b"

def main(request):
    if request.url.path == "/refuse":
        raise HTTPException(409, "taken")
    results = {"/text": "hi", "/none": None, "/pair": ("a", 201)}
    return results.get(request.url.path, StreamingResponse(parts()))
"""
    name = lone("fastapi", "a.py", code)
    replies = [shop.call(name, subpath=path) for path in ("text", "none", "pair", "refuse", "docs")]
    assert [(reply.status, reply.text) for reply in replies] == [
        (200, '"hi"'),
        (200, "null"),
        (200, '["a",201]'),
        (409, '{"detail":"taken"}'),
        (200, "ab"),
    ]


def test_binary_builds_and_runs_programs_and_scripts(shop):
    files = {
        "build.sh": f"cp {shutil.which('printenv')} program\n",
        "other.pl": "#!/usr/bin/env perl\nprint 6 * 7;\n",
    }
    source = shop.write("programs", files)
    package = shop.deploy("program", "binary", "--src", source, "--entrypoint", "program")
    headers = {"Proxy": "forged", "X_Fission_Params_Id": "forged", "X-Kept": "yes"}
    variables = shop.call("program", b"abc", headers).text.split("\n")
    assert {"CONTENT_LENGTH=3", "HTTP_X-KEPT=yes", "HTTP_X_KEPT=yes"} <= set(variables)
    assert not [line for line in variables if "forged" in line]
    shop.deploy("other", "binary", "--pkg", package, "--entrypoint", "other.pl")
    assert shop.call("other").text == "42"
    shop.deploy("absent", "binary", "--pkg", package, "--entrypoint", "run.sh")
    assert (
        "has no file 'run.sh' (it holds: build.sh, other.pl, program)" in shop.call("absent").text
    )


@pytest.fixture
def wasi(lone):
    def deploy(body, text="", **variables):
        flags = (f"--env-var={name}={value}" for name, value in variables.items())
        return lone("wasm", "a.wat", WASI.format(body=body, text=text), *flags)

    return deploy


def test_wasm_has_a_fresh_instance_for_each_call_and_is_compiled_once(shop, wasi):
    body = "(call $exit (global.get $calls) (global.set $calls (i32.const 1)))"

    def stored():
        return {path: path.stat().st_mtime_ns for path in shop.platform.home.rglob("*.cwasm")}

    before, name = stored(), wasi(body)
    assert [shop.call(name).status for _ in range(2)] == [200, 200]
    after = stored()
    assert len(after) == len(before) + 1
    assert shop.call(wasi(body)).status == 200
    assert stored() == after


def test_wasm_is_held_to_its_memory_and_time(shop, wasi):
    grow = "(call $exit (i32.lt_s (memory.grow (i32.const 64)) (i32.const 0)))"
    assert shop.call(wasi(grow)).status == 200
    assert "exited with status 1" in shop.call(wasi(grow, WASM_MEMORY_MB=2)).text
    spin = wasi("(loop $again (br $again))", WASM_TIMEOUT=0.05)
    assert all("ran for more than 0.05 s" in shop.call(spin).text for _ in range(2))
    assert "WASM_MEMORY_MB is 'lots'" in shop.call(wasi("", WASM_MEMORY_MB="lots")).text


def test_wasm_writes_only_where_it_is_granted(shop, wasi, tmp_path):
    # Descriptors 3 and 4 are /secrets and /configs, so 5 is the first grant.
    create = """(call $exit (call $open (i32.const 5) (i32.const 0) (i32.const 100) (i32.const 4)
        (i32.const 1) (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 0)))"""
    assert "exited with status 8" in shop.call(wasi(create, "made")).text
    assert "exited with status" in shop.call(wasi(create, "made", WASM_DIRS=tmp_path)).text
    assert not list(tmp_path.iterdir())
    assert shop.call(wasi(create, "made", WASM_DIRS=f"{tmp_path}:/data:rw")).status == 200
    assert (tmp_path / "made").exists()


def test_wasm_reaches_only_the_hosts_that_it_is_granted(shop, wasi, tmp_path):
    (tmp_path / "page").write_text("reached")

    def handler(*arguments):
        return SimpleHTTPRequestHandler(*arguments, directory=tmp_path)

    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        url = f"http://{host}/page"
        body = f"""(i32.store (i32.const 0) (i32.const 500))
            (drop (call $fetch (i32.const 100) (i32.const 3) (i32.const 103) (i32.const {len(url)})
              (i32.const 0) (i32.const 0) (i32.const 500) (i32.const 200) (i32.const 4)))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))"""
        refused, granted = (wasi(body, f"GET{url}", WASM_HOSTS=each) for each in ("other", host))
        assert shop.call(refused).text == f"add {host!r} to WASM_HOSTS to reach it"
        assert shop.call(granted).text == "reached"
        server.shutdown()


def test_wasm_names_what_is_wrong_with_a_module(shop, lone):
    assert "not a WASI preview 1 module" in shop.call(lone("wasm", "a.wasm", "nonsense")).text
    library = lone("wasm", "a.wat", '(module (func (export "add")))')
    assert "exports no _start (it exports: add)" in shop.call(library).text


# With an empty cache, Go compiles its standard library again for a plugin.
@pytest.mark.timeout(900)
def test_go_loads_a_plugin_as_fissions_builder_makes_it(shop, tmp_path):
    shop.environment("go")
    plugin = tmp_path / "words.so"
    subprocess.run([ROOT / "tests/conformance/probes/build-plugin.sh", plugin], check=True)
    shop.deploy("plugin", "go", "--code", plugin, "--entrypoint", "Handler")
    assert json.loads(shop.call("plugin", b"a b").body) == {"words": 2}
