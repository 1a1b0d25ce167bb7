"""From a project's files to manifests, with no server."""

import base64
import io
import re
import textwrap
import zipfile

import pytest

from fissile.apps.compiling import compiled
from fissile.apps.project import find
from fissile.model.errors import FissileError, Invalid

HEAD = "from fissile_sdk import App\napp = App('shop')\n"
HELLO = HEAD + "@app.get('/hello')\ndef hello(): ...\n"

EVERYTHING = """
from datetime import timedelta
from fissile_sdk import App

app = App("shop", secrets=["db"], env={"A": "1"}, timeout=5, cors=["https://a.example"], max_keys=7)
placed = app.topic("orders.placed", dict[str, int])
done = app.topic("done")

@app.get("/")
@app.post(
    "/hooks/{rest:path}", background=True, delay=90, deduplicate="header:X-Id", retries=0,
    signature="github:hook", secrets=["bank"], env={"B": "2"}, timeout="1.5m", memory=256,
    min_instances=1, max_instances=3, calls_per_instance=4, spec={"calls": ["other"]},
    files={"words.txt": "data/words.txt"},
)
def take_hook(rest: str = ""): ...

@app.cron("0 2 * * *", zone="Europe/Oslo", reply_to=done)
@app.on("more.>")
@app.on(
    placed, key="data.user", ordered=True, filter="data.n > 1", retries=8, rate="10/s",
    rate_per_key=1, concurrency=5, debounce=timedelta(seconds=2), reply_to=done, errors_to="bad",
)
def tally(order: dict | None = None): ...

@app.watch("pod", selector="a=b", events=["deleted"], name="gone")
def _watcher(pod: dict): ...

@app.function(retries=8, rate="10/s", concurrency=2, max_depth=100)
def charge(cents: int): ...

@app.tool
def look_up(order_id: str, copy: bool = False):
    "Finds an order."
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def manifests_of(path, stage=""):
    with compiled(find(path), stage or "default", stage, print) as app:
        assert app.manifests.warnings == []
        return {(key.kind, key.name): it.resource for key, it in app.manifests.resources.items()}


def shipped(path):
    with find(path).pack() as packed:
        return sorted(name for name in zipfile.ZipFile(packed.file).namelist() if name[-1] != "/")


def has(found, wanted):
    if isinstance(wanted, dict):
        return all(has(found.get(key, {}), value) for key, value in wanted.items())
    assert found == wanted
    return True


def test_each_option_becomes_a_field_and_a_stage_moves_topics_and_paths(tmp_path):
    write(tmp_path, {"shop.py": EVERYTHING, "data/words.txt": "words"})
    found = manifests_of(tmp_path / "shop.py", stage="test")
    hook = {
        "package": {"packageref": {"name": "shop"}, "functionName": "shop.app#take_hook"},
        "functionTimeout": 90,
        "resources": {"limits": {"memory": "256Mi"}},
        "concurrency": 3,
        "requestsPerPod": 4,
        "provisionedConcurrency": {"target": 1},
        "invocation": {"retry": {"maxAttempts": 1}},
        "state": {"keyspace": "shop", "maxKeys": 7},
        "publishes": ["test.orders.placed", "test.done"],
        "calls": ["shop-charge", "other"],
    }
    wanted = {
        ("Environment", "python-apps"): {"runtime": {"language": "python"}},
        ("Package", "shop"): {"environment": {"name": "python-apps"}},
        ("Function", "shop-take-hook"): hook,
        ("Function", "shop-tally"): {"functionTimeout": 5},
        ("Function", "shop-gone"): {},
        ("Function", "shop-openapi"): {},
        ("Function", "shop-charge"): {
            "invocation": {"retry": {"maxAttempts": 9}, "rate": 10, "concurrency": 2},
            "maxDepth": 100,
            "concurrency": 2,
        },
        ("Function", "shop-look-up"): {
            "tool": {"description": "Finds an order.", "inputSchema": {"required": ["order_id"]}}
        },
        ("TopicSchema", "shop-orders-placed"): {
            "topic": "test.orders.placed",
            "schema": {"additionalProperties": {"type": "integer"}},
        },
        ("HTTPTrigger", "shop-take-hook"): {
            "relativeurl": "/test/hooks/{rest:.*}",
            "invocationMode": "async",
            "delay": "90s",
            "deduplicate": {"header": "X-Id"},
            "signature": {"type": "github", "secret": "hook"},
            "corsConfig": {"allowOrigins": ["https://a.example"]},
        },
        ("HTTPTrigger", "shop-take-hook-get"): {"relativeurl": "/test/", "methods": ["GET"]},
        ("HTTPTrigger", "shop-openapi"): {"relativeurl": "/test/shop/openapi.json"},
        ("MessageQueueTrigger", "shop-tally"): {
            "topic": "test.orders.placed",
            "key": "data.user",
            "ordered": True,
            "filter": "data.n > 1",
            "maxRetries": 8,
            "rate": 10,
            "ratePerKey": 1,
            "maxConcurrency": 5,
            "debounce": "2s",
            "respTopic": "test.done",
            "errorTopic": "test.bad",
        },
        ("MessageQueueTrigger", "shop-tally-more"): {"topic": "test.more.>"},
        ("TimeTrigger", "shop-tally"): {"timezone": "Europe/Oslo", "respTopic": "test.done"},
        ("KubernetesWatchTrigger", "shop-gone"): {"selector": "a=b", "events": ["DELETED"]},
    }
    specs = {
        (kind, re.sub("-[0-9a-f]{8}$", "", name)): it["spec"] for (kind, name), it in found.items()
    }
    assert specs.keys() == wanted.keys()
    assert has(specs, wanted)

    spec = specs["Function", "shop-take-hook"]
    assert [it["name"] for it in spec["secrets"]] == ["db", "bank"]
    assert [it["secretRef"]["name"] for it in spec["envFrom"]] == ["db", "bank"]
    assert {it["name"]: it["value"] for it in spec["env"]} == {
        "FISSILE_STAGE": "test",
        "A": "1",
        "B": "2",
    }
    assert base64.b64decode(spec["files"][0]["literal"]) == b"words"
    code = base64.b64decode(specs["Package", "shop"]["deployment"]["literal"])
    assert "data/words.txt" not in zipfile.ZipFile(io.BytesIO(code)).namelist()
    labels = {"fissile.io/app": "shop", "fissile.io/stage": "test"}
    assert {it["metadata"]["namespace"] for it in found.values()} == {"test"}
    assert [key for key, it in found.items() if it["metadata"].get("labels") != labels] == [
        ("Environment", "python-apps")
    ]


# The line to blame ends in a `#`.
REFUSED = {
    "No module named 'nowhere'": "import nowhere  #",
    "SyntaxError": "def broken(:  #",
    "read them in a handler": "import os\nos.environ['NOT_SET_HERE']  #",
    r"two handlers have the name shop-a-b.*shop.py:3": """
        @app.get('/a')
        def a_b(): ...
        @app.on('b')  #
        def A_B(): ...""",
    "parameter 'to' has the type socket, which has no JSON form": """
        import socket
        @app.function  #
        def send(to: socket.socket): ...""",
    "its data has the type .*Callable.*no JSON form": """
        from typing import Callable
        app.topic('a', Callable[[], int])  #
        @app.function
        def f(): ...""",
    "timeout cannot be '3 days'": """
        @app.get('/a', timeout='3 days')  #
        @app.get('/b')
        def f(): ...""",
    "invalid topic 'a b'": "app.topic('a b')  #\n@app.function\ndef f(): ...",
    "add background=True": "@app.get('/a', rate='1/s')  #\ndef f(): ...",
    "did you mean retries=": "@app.on('a', retrys=3)  #\ndef f(): ...",
    "spec.cron": "@app.get('/a')\n@app.cron('61 * * * *')  #\ndef f(): ...",
    "an event fills one parameter": "@app.on('a')  #\ndef f(a: int, b: int): ...",
    "parameter 'user' has FastAPI's Depends": """
        import fastapi, typing
        @app.get('/a')  #
        def f(user: typing.Annotated[str, fastapi.Depends(str)]): ...""",
    "parameter 'token' has FastAPI's Security": """
        import fastapi
        @app.get('/a')  #
        def f(token: str = fastapi.Security(str)): ...""",
    "'tags' would come from the body": "@app.get('/a')  #\ndef f(tags: list[str] = []): ...",
    "in the path, not <int:id>": "@app.get('/a/<int:id>')  #\ndef f(id: int): ...",
    "in the path, not :id": "@app.get('/a/:id')  #\ndef f(id: int): ...",
    "which no parameter takes; give 'idd'": "@app.get('/a/{id}')  #\ndef f(idd: int): ...",
    "the route GET /a is also at shop.py:3": """
        @app.get('/a')
        def f(): ...
        @app.get('/a')  #
        def g(): ...""",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_app_is_refused_with_its_file_and_line(cause, tmp_path, monkeypatch):
    text = HEAD + textwrap.dedent(REFUSED[cause]).lstrip() + "\n"
    [line] = [number for number, it in enumerate(text.split("\n"), 1) if it.endswith("#")]
    write(tmp_path, {"shop.py": text})
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Invalid, match=f"(?s)^shop.py:{line}: .*{cause}"):
        manifests_of(tmp_path / "shop.py")


def test_a_file_ships_with_what_it_imports_or_names_and_a_folder_ships_whole(tmp_path):
    code = (
        "import helper\nHERE / 'pages'\ndef later():\n    from lib.a import b\n    open('p.json')"
    )
    needed = {
        "shop.py": HELLO + code,
        "helper.py": "import generated",
        "generated.py": "",
        "lib/__init__.py": "",
        "lib/a.py": "",
        "lib/words.txt": "",
        "p.json": "",
        "pages/a.html": "",
        "requirements.txt": "-r more/base.txt",
        "more/base.txt": "",
    }
    others = {"other.py": "", "notes/a.md": "", "more/dev.txt": "", "dist/a.js": ""}
    never = (".env", "dev.log", "tests/test_a.py", "venv/pyvenv.cfg", "big.bin", "lib/c.log")
    ignoring = {".gitignore": "*.bin\ndist/\ngenerated.py", ".fissileignore": "!dist/"}
    write(tmp_path, needed | others | ignoring | dict.fromkeys(never, ""))
    assert shipped(tmp_path / "shop.py") == sorted(needed)
    assert shipped(tmp_path) == sorted(needed | others)


def test_a_package_is_entered_by_the_module_that_imports_its_handlers(tmp_path):
    routes = "from .core import app\n@app.get('/a')\ndef a(): ...\n"
    # With a byte order mark and Windows' line ends, as an editor may save it.
    core = b"\xef\xbb\xbf" + HEAD.replace("\n", "\r\n").encode()
    package = {"__init__.py": "", "core.py": core, "routes.py": routes, "requirements.txt": "# no"}
    write(tmp_path / "shop", package | {"main.py": "from . import routes\nfrom .core import app"})
    write(tmp_path, {"unrelated.py": ""})
    found = manifests_of(tmp_path / "shop")
    assert found["Function", "shop-a"]["spec"]["package"]["functionName"] == "shop.main.app#a"
    assert {"requirements.txt", "shop/core.py"} < set(shipped(tmp_path / "shop"))
    assert "unrelated.py" not in shipped(tmp_path / "shop")

    write(tmp_path / "shop", {"forgotten.py": routes.replace("a(", "b(")})
    with pytest.raises(Invalid, match=r"forgotten\.py declares handlers, and .*main\.py does not"):
        manifests_of(tmp_path / "shop")


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ({}, "shop.py", "no file or folder"),
        ({"a.yaml": ""}, "a.yaml", "fissile apply -f"),
        ({"a.py": ""}, ".", "no line such as"),
        ({"a.py": HELLO, "b.py": HELLO}, ".", r"several apps \(a.py, b.py\)"),
        ({"shop.v2.py": HELLO}, "shop.v2.py", "cannot import"),
    ],
)
def test_a_path_that_leads_to_no_one_app_is_refused(files, given, cause, tmp_path):
    write(tmp_path, files)
    with pytest.raises(FissileError, match=cause):
        find(tmp_path / given)


PUBLISHERS = """
import functools
import events
from events import app, paid
from fissile_sdk import publish
from flask import request

def logged(fn):
    @functools.wraps(fn)
    def wrapper():
        return fn()
    return wrapper

def tell(times):
    return [paid.publish(1) for _ in range(times)] or tell(1)

@app.post("/place", spec={"publishes": ["audit"]})
def place(): events.placed.publish(1)

@app.post("/pay")
@logged
def pay(): tell(1)

@app.post("/both")
def both(): publish("placed", 1), paid.publish(1)

@app.on(paid)
def read(): return request.paid
"""


def test_each_function_says_which_of_the_apps_topics_its_code_uses(tmp_path):
    topics = HEAD + "placed, paid = app.topic('placed'), app.topic('paid')\n"
    write(tmp_path, {"shop.py": PUBLISHERS, "events.py": topics})
    found = manifests_of(tmp_path / "shop.py", stage="test")
    assert {
        name: it["metadata"].get("annotations", {}).get("fissile.io/publishes")
        for (kind, name), it in found.items()
        if kind == "Function"
    } == {
        "shop-place": "test.placed,audit",
        "shop-pay": "test.paid",
        "shop-both": None,
        "shop-read": "",
        "shop-openapi": "",
    }
