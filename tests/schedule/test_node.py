"""The Node.js SDK, in the real runtime."""

import json
import shutil
import subprocess

import pytest

from tests.conformance.workshop import ROOT, Workshop

# It runs the JavaScript that it is sent.
SCRIPTED = """
const sdk = require("fissile-sdk");
const Script = (async () => {}).constructor;

module.exports = async ({ request }) => {
  const attempt = Number(request.headers["x-fission-invocation-attempt"]);
  const script = new Script("request", "attempt", ...Object.keys(sdk), request.body);
  try {
    return { body: { value: await script(request, attempt, ...Object.values(sdk)) } };
  } catch (error) {
    if (error instanceof sdk.Reject || error instanceof sdk.RetryAfter) throw error;
    return { body: { error: error.message, status: error.status, kind: error.name } };
  }
};
"""


@pytest.fixture(scope="module")
def shop(platform):
    return Workshop(platform)


@pytest.fixture(scope="module")
def node(shop, scripts):
    code = shop.write("js", {"js.js": SCRIPTED})
    shop.deploy("js", "node", "--code", code, "--calls", "*", "--publishes", "js.*", "--state")
    assert shop.call("js", b"", {"Content-Type": "text/plain"}).status == 200
    return lambda script: scripts.run(script, "js")


def test_publish(node, scripts):
    assert node("""
        await publish("js.out", { n: 1 }, { key: "schlüssel ✓", headers: { "X-Own": "1" } });
        await publish("js.out", "later", { delay: "50ms" });
        await publish("js.out", new Uint8Array([0, 255]), { delay: 0.2, id: "bytes" });
        await publish("js.out", "never", { delay: "1h", id: "a/ü" });
        return [await cancelDelayed("js.out", "a/ü"), await cancelDelayed("js.out", "a/ü")];
    """)["value"] == [True, False]
    first, second, third = scripts.client.read("js.out", count=3)
    assert (first.json(), first.key, first.headers["x-own"]) == ({"n": 1}, "schlüssel ✓", "1")
    assert (second.text, third.body, third.id) == ("later", b"\0\xff", "bytes")


def test_call_and_submit_reach_other_languages(node):
    assert node("""
        const later = await submit("two", "pass", { delay: "1d", id: "né" });
        return [
          await call("two", "return 6 * 7"),
          await (await submit("js", "return 'é'")).result(),
          await later.result({ timeout: 0.05 }).catch((error) => error.name),
          await new Handle("né", { function: "two" }).cancel(),
          await new Handle(later.id).cancel(),
          await later.result().catch((error) => error instanceof CallCancelled),
        ];
    """)["value"] == [{"value": 42}, {"value": "é"}, "TimeoutError", True, True, True]


def test_state(node):
    assert node("""
        await state.set("..", { a: [1] });
        await state.set("a/b ü?", null, { ttl: "1h" });
        const append = (n) => state.update("a/list", (old) => [...old, n], { default: [] });
        await Promise.all([1, 2, 3].map(append));
        const seen = [await state.get(".."), await state.get("a/b ü?", 5), await state.list("a/")];
        await state.delete("..");
        await state.add("n");
        const last = [await state.get("..", "gone"), await state.add("n", 1.5)];
        return [...seen, (await state.get("a/list")).sort(), ...last];
    """)["value"] == [{"a": [1]}, None, ["a/b ü?", "a/list"], [1, 2, 3], "gone", 2.5]


def test_a_repeated_event_changes_and_submits_once(node, scripts):
    script = """
        await state.add("once");
        await state.update("twice", (old) => old + 2, { default: 0 });
        const adding = [1, 10, 100].map((n) => submit("js", `await state.add("sum", ${n})`));
        await Promise.all((await Promise.all(adding)).map((handle) => handle.result()));
        if (attempt < 3) throw new RetryAfter(0);
        return Promise.all(["once", "twice", "sum"].map((key) => state.get(key)));
    """
    result = scripts.client.result(scripts.submit(script, "js"), wait=30)
    assert (result.attempts, result.response.json()) == (3, {"value": [1, 2, 111]})


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        ("publish('other', 1)", "PublishError", "add `--publishes other`"),
        ("publish('js.out', NaN)", "TypeError", "NaN has no JSON form"),
        ("publish('js.out', 1, { key: 'a\\r\\nb' })", "PublishError", "Invalid character"),
        ("submit('two', 1, { delay: 'soon' })", "RangeError", "delay cannot be 'soon'"),
        ("call('missing')", "CallError", "no function 'missing'"),
        ("call('two', '1 / 0')", "CallError", "ZeroDivisionError"),
        ("state.set('k', undefined)", "TypeError", "undefined has no JSON form"),
        ("state.set('k', 'x').then(() => state.add('k'))", "StateError", "number"),
    ],
)
def test_what_cannot_work_says_why(node, script, kind, words):
    answer = node(f"await {script}")
    assert (answer["kind"], words in answer["error"]) == (kind, True), answer


def test_reject_makes_a_dead_letter(node, scripts):
    letter = scripts.dead_letter(scripts.submit("throw new Reject('too dear')", "js"))
    assert (letter["attempts"], letter["message"]) == (1, "the function rejected it: too dear")


IMPORT = 'import { Reject, state } from "fissile-sdk";'
REJECT = "throw new Reject(`${first}`)"
FIRST = 'const first = await state.add("loads");'


@pytest.mark.parametrize(
    ("name", "files"),
    {
        "module": {"f.mjs": f"{IMPORT}\n{FIRST}\nexport default () => {{ {REJECT} }}"},
        "typed": {"f.ts": f"{IMPORT}\n{FIRST}\nexport default (): void => {{ {REJECT} }}"},
        "deep": {
            "index.mjs": 'export { default } from "./lib/deep.mjs";',
            "lib/deep.mjs": f"{IMPORT}\n{FIRST}\nexport default () => {{ {REJECT} }}",
        },
        "required": {
            "index.js": 'module.exports = require("./lib/deep");',
            "lib/deep.js": 'const { Reject, state } = require("fissile-sdk");\n'
            f"module.exports = async () => {{ {FIRST} {REJECT} }}",
        },
        "express": {
            "f.mjs": f'{IMPORT}\n{FIRST}\nimport express from "express";\n'
            f"export default express().use(() => {{ {REJECT} }})"
        },
    }.items(),
)
def test_any_kind_of_module_has_it_with_no_install(shop, name, files):
    code = shop.write(name, files)
    shop.deploy(name, "node", "--deploy" if code.is_dir() else "--code", code, "--state")
    answer = shop.call(name)
    assert (answer.status, answer.text.isdigit()) == (422, True), answer.text


def test_the_types_name_what_it_exports_and_catch_a_mistake(tmp_path):
    sdk = shutil.copytree(ROOT / "environments/node/sdk", tmp_path / "types/fissile-sdk")
    listing = ["node", "-p", "JSON.stringify(Object.keys(require('./')))"]
    names = json.loads(subprocess.check_output(listing, cwd=sdk))
    (tmp_path / "use.ts").write_text(f"""
        import * as sdk from "fissile-sdk";
        const all: Record<keyof typeof sdk, 1> = {json.dumps(dict.fromkeys(names, 1))};
        const sum: Promise<number> = sdk.state.update("k", (n) => n + 1, {{ default: 0 }});
        const text: Promise<string> = sdk.submit<string>("f").then((handle) => handle.result());
        // @ts-expect-error
        sdk.publish("t", 1, {{ delay: new Date() }});
    """)
    options = {"strict": True, "noEmit": True, "module": "nodenext", "target": "es2022"}
    options["lib"] = ["es2022"]
    options["paths"] = {"fissile-sdk": ["./types/fissile-sdk/index.d.ts"]}
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    check = ["npx", "--yes", "--prefer-offline", "--package=typescript@5", "tsc"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
