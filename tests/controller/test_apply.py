import codecs
import hashlib
import random

from fissile.bus.kv import Bucket
from fissile.model.errors import Full
from fissile.storage.archives import Archives
from tests.controller.harness import (
    HELLO,
    environment,
    footprint,
    function,
    literal,
    manifest,
    package,
    revision,
    route,
    secret,
    subscription,
    timer,
    zipped,
)
from tests.support.waiting import until

CURLY = "def main():\n    return \u201chello\u201d\n".encode()
PROBLEMS = {"Accept": "application/problem+json"}
GIT = {"type": "git", "url": "https://git.example.test/app.git", "subpath": "/"}


def project():
    return [
        subscription(respTopic="words.out"),
        timer(),
        route(),
        function(secrets=["db"]),
        package(),
        secret(password="x"),
        environment(),
    ]


async def test_items_may_come_in_any_order_and_a_repeat_stores_nothing(api, bus):
    assert await api.apply(*project()) == ["created"] * 7
    code = (await revision(bus)).code
    assert b"".join([chunk async for chunk in Archives(bus).read(code.digest)]) == HELLO
    before = await footprint(bus)
    assert await api.apply(*project()) == ["unchanged"] * 7
    assert await footprint(bus) == before

    doomed = [{"kind": it["kind"], "name": it["metadata"]["name"]} for it in project()[::-1]]
    assert await api.apply(delete=doomed) == ["deleted"] * 7
    assert await api.apply(delete=doomed) == ["absent"] * 7
    assert await bus.plans.load(">", type(code)) == {}


async def test_one_bad_item_leaves_nothing_behind(api, bus):
    cases = [
        (route("second", "no-slash"), 400, ["spec", "relativeurl"]),
        (route("second"), 409, []),
        (function("f", "hello", environment="go"), 400, ["spec", "environment", "name"]),
        (subscription("s", functionref="nobody"), 400, ["spec", "functionref", "name"]),
        (subscription("s", "a b"), 400, ["spec", "topic"]),
        (timer("t", cron="61 * * * *"), 400, ["spec", "cron"]),
        (package("p", CURLY), 400, []),
        (package("p", zipped({"../x": b""})), 400, ["spec", "deployment"]),
        (package("p", source={"url": "fissile://archives/" + "0" * 64}), 400, ["spec", "source"]),
        (function(), 400, []),
        (manifest("Pod", "p"), 400, []),
        ({"resource": function("absent", "hello"), "mode": "replace"}, 404, []),
    ]
    before = await footprint(bus)
    for bad, status, path in cases:
        answer = await api.try_apply(*project(), bad, headers=PROBLEMS)
        [problem] = answer.problems
        assert (answer.status, problem["item"], problem["path"]) == (status, 7, path), answer.text
        assert (await api.try_apply(*project(), bad)).text.startswith("items[7]: ")
    assert await footprint(bus) == before


async def test_create_only_and_patch_items(api, bus, hello):
    taken = await api.try_apply(package("new"), {"resource": function(), "mode": "create"})
    assert (taken.status, (await api.get("/v2/packages/new")).status) == (409, 404)

    patches = [
        manifest("Package", "hello", deployment=literal(b"def other(): pass")),
        manifest("Function", "hello", package={"functionName": "other"}),
    ]
    results = await api.apply(*({"resource": it, "mode": "patch"} for it in patches))
    code = (await revision(bus)).code
    assert results == ["updated", "updated"]
    assert code.digest == hashlib.sha256(b"def other(): pass").hexdigest()
    assert code.entrypoint == "other"


async def test_a_route_may_move_to_another_trigger_in_one_request(api, hello):
    await api.apply(route("a", "/one"), route("b", "/two"))
    assert await api.apply(route("a", "/two"), route("b", "/one")) == ["updated", "updated"]
    gone = [{"kind": "HTTPTrigger", "name": "a"}]
    assert await api.apply(route("c", "/two"), delete=gone) == ["created", "deleted"]


async def test_a_write_that_finds_no_room_takes_back_those_before_it(api, hello, monkeypatch):
    swap = Bucket.swap

    async def without_room_for_routes(self, key, value, version):
        if key.startswith("httptriggers."):
            raise Full("the bus has no room")
        return await swap(self, key, value, version)

    monkeypatch.setattr(Bucket, "swap", without_room_for_routes)
    before = await api.read("/v2/functions")
    answer = await api.try_apply(package("new"), function("new"), function(concurrency=2), route())
    assert (answer.status, await api.read("/v2/functions")) == (507, before)
    assert (await api.get("/v2/packages/new")).status == 404


async def test_a_plan_that_finds_no_room_is_written_later(api, bus, hello, monkeypatch):
    async def without_room(key, value, version):
        raise Full("the bus has no room")

    with monkeypatch.context() as patch:
        patch.setattr(api.bus.plans, "swap", without_room)
        [warning] = (await api.try_apply(function("new", "hello"))).warnings
    assert warning.startswith("the change is stored, and takes effect when")
    await until(lambda: revision(bus, "new"))


async def test_mangled_manifests_are_accepted_or_refused_but_break_nothing(api):
    chance = random.Random(7)
    oddities = [
        None,
        "",
        "a b",
        "\u00e9\n",
        -1,
        2**63,
        1.5,
        True,
        [],
        [[]],
        [{}],
        {"": {}},
        {"name": 1},
    ]
    await api.apply(*project())
    statuses = set()
    for _ in range(300):
        document = holder = chance.choice(project())
        key = chance.choice(list(holder))
        while isinstance(holder[key], dict) and chance.random() < 0.8:
            holder = holder[key]
            key = chance.choice(list(holder))
        holder[key] = chance.choice(oddities)
        answer = await api.try_apply(
            {"resource": document, "mode": chance.choice(["apply", "patch"])}
        )
        assert answer.status < 500, document
        statuses.add(answer.status)
    assert statuses >= {200, 400}


async def test_code_that_does_not_compile_is_refused_with_file_and_line(api, bus, hello):
    lone = await api.put("/v2/packages/hello", package(code=CURLY), filename="src/my app.py")
    assert lone.status == 400
    assert lone.text.startswith("src/my app.py, line 2: the code does not compile: invalid char")

    code = zipped({"top/main.py": HELLO, "top/jobs/nightly.py": b"\n\nreturn 1", "top/x.py": b"("})
    assert await api.apply(package(code=code)) == ["updated"]
    entry = await api.try_apply(function(entrypoint="jobs.nightly.run"))
    assert "jobs/nightly.py, line 3: the code does not compile: 'return' outside" in entry.text

    upload = await api.post("/v2/archives", data=zipped({"main.py": CURLY}))
    stored = await api.try_apply(package(deployment={"url": upload.json["url"]}))
    assert "main.py, line 2" in stored.text


async def test_code_that_upsets_the_compiler_is_refused_too(api, hello):
    cases = [b"a\0b", b"(" * 5000, b"x = " + b"-" * 99_999 + b"1", b"'\xe9'"]
    for code in cases:
        assert "does not compile" in (await api.try_apply(package(code=code))).text


async def test_files_as_editors_save_them_compile(api, bus, hello):
    files = [
        codecs.BOM_UTF8 + HELLO,
        HELLO.replace(b"\n", b"\r\n"),
        HELLO.decode().encode("utf-16"),
        b"# -*- coding: latin-1 -*-\nname = '\xe9'\npattern = '\\d'",
    ]
    answer = await api.try_apply(*(package(f"p{n}", code) for n, code in enumerate(files)))
    assert (len(answer.json["items"]), answer.warnings) == (4, [])


async def test_other_languages_are_not_compiled_and_the_file_name_reaches_the_plan(api, bus, hello):
    node = environment("node", runtime={"image": "fission/node-env"})
    assert await api.apply(node, package("js", b"=> {", environment="node")) == ["created"] * 2
    await api.apply({"resource": package(code=b"x = 1"), "filename": "src/hello_world.py"})
    assert (await revision(bus)).code.filename == "hello_world.py"


async def test_the_short_form_gets_a_package_that_lives_as_long_as_it_is_used(api, bus, hello):
    short = manifest("Function", "f" * 63, environment="python", package=GIT)
    assert await api.apply(short) == ["created"]
    assert await api.apply(short) == ["unchanged"]
    [made] = [it for it in await api.read("/v2/packages") if it["metadata"]["name"] != "hello"]
    assert (made["spec"]["source"], made["status"]["buildstatus"]) == (GIT, "pending")
    assert (await revision(bus, "f" * 63)).obstacle.passing

    await api.patch("/v2/functions/" + "f" * 63, {"spec": {"package": {"source": {"ref": "v2"}}}})
    moved = await api.read(f"/v2/packages/{made['metadata']['name']}")
    assert moved["spec"]["source"] == GIT | {"ref": "v2"}

    await api.delete("/v2/functions/" + "f" * 63)
    assert len(await api.read("/v2/packages")) == 1

    await api.apply(package("app-source"))
    clash = await api.try_apply(manifest("Function", "app", environment="python", package=GIT))
    assert (clash.status, "'app-source'" in clash.text) == (409, True)
