"""Python code that was written for other platforms, on the real frameworks, through the router."""
# ruff: noqa: E501 - the lines of the code under test

import base64
import json
import subprocess
import sys
from textwrap import dedent

import pytest
import requests
from cloudevents.conversion import to_binary, to_structured
from cloudevents.http import CloudEvent
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.waiting import eventually

FLASK = """
    import time
    from flask import Flask, Response, abort, redirect, render_template, request, url_for
    from flask_sock import Sock
    from fissile_sdk import publish

    GREETING = open("greeting.txt").read()

    def create_app():
        app = Flask(__name__)

        @app.get("/")
        def home():
            return redirect(url_for("user", name="zoë"))

        @app.get("/users/<name>")
        def user(name):
            return render_template("user.html", greeting=GREETING, name=name)

        @app.post("/echo")
        def echo():
            publish("flask.out", request.get_data())
            return Response(bytes([byte]) for byte in request.get_data())

        app.add_url_rule("/pay", "pay", lambda: abort(402))
        app.add_url_rule("/fail", "fail", lambda: 1 / 0)

        @Sock(app).route("/ws")
        def shout(ws):
            ws.send(ws.receive().upper())

        return app
"""
FASTAPI = """
    import asyncio, os
    from contextlib import asynccontextmanager
    from fastapi import BackgroundTasks, FastAPI, Request, WebSocket, WebSocketDisconnect
    from fastapi.responses import StreamingResponse
    from fastapi.staticfiles import StaticFiles

    @asynccontextmanager
    async def lifespan(app):
        yield {"pool": "open"}
        print("the pool is closed")

    app = FastAPI(lifespan=lifespan)
    app.mount("/static", StaticFiles(directory="public"), name="static")
    go_on = asyncio.Event()

    @app.get("/items/")
    def items(request: Request, tasks: BackgroundTasks):
        tasks.add_task(print, "in the background")
        return [request.state.pool, str(request.url_for("static", path="a.css"))]

    @app.post("/size")
    async def size(request: Request):
        return sum([len(chunk) async for chunk in request.stream()])

    @app.get("/events")
    def events():
        async def lines():
            try:
                yield "first\\n"
                await asyncio.Event().wait()
            finally:
                print("the stream is closed")
        return StreamingResponse(lines(), media_type="text/event-stream")

    @app.get("/fail")
    def fail():
        raise KeyError("lost")

    @app.websocket("/ws")
    async def shout(ws: WebSocket):
        await ws.accept("chat")
        try:
            while (text := await ws.receive_text()) != "bye":
                await ws.send_bytes(text.upper().encode())
            await ws.close(4000, "as asked")
        except WebSocketDisconnect as left:
            print("left with", left.code)
"""
DJANGO_URLS = """
from django.http import HttpResponse, JsonResponse
from django.templatetags.static import static
from django.urls import path, reverse
from django.views.decorators.csrf import csrf_exempt

urlpatterns = [
    path("links/", lambda r: JsonResponse([reverse("echo"), static("a.css")], safe=False)),
    path("echo/", csrf_exempt(lambda request: HttpResponse(request.body)), name="echo"),
    path("fail/", lambda request: 1 / 0),
]
"""
DJANGO_SETTINGS = """
DEBUG, ALLOWED_HOSTS = False, ["*"]
STATIC_ROOT, STATIC_URL, WHITENOISE_STATIC_PREFIX = BASE_DIR / "public", "/site/static/", "/static/"
MIDDLEWARE.insert(1, "whitenoise.middleware.WhiteNoiseMiddleware")
"""
POWERTOOLS = """
    from aws_lambda_powertools import Logger
    from aws_lambda_powertools.utilities import batch
    from aws_lambda_powertools.utilities.parser import models, parse
    from fissile_sdk import publish

    processor = batch.BatchProcessor(batch.EventType.SQS, model=models.SqsRecordModel)

    def one(record):
        if record.body == "flaky" and record.attributes.ApproximateReceiveCount == "1":
            raise ValueError("not yet")
        colour = record.messageAttributes["Colour"].stringValue
        seen = f"{record.body} {colour} {record.attributes.ApproximateReceiveCount}"
        publish(record.eventSourceARN.rpartition(":")[2] + ".out", seen, cause=record.messageId)

    processor.raise_on_entire_batch_failure = False

    @Logger().inject_lambda_context
    def lambda_handler(event, context):
        assert context.aws_request_id
        if "Records" in event:
            return batch.process_partial_response(event, one, processor, context)
        if "detail-type" in event:
            return parse(event, models.EventBridgeModel).detail_type
        parse(event, models.APIGatewayProxyEventV2Model)
        return event | {"left": context.get_remaining_time_in_millis()}
"""
GOOGLE = """
    import base64
    import functions_framework, functions_framework.aio
    from fissile_sdk import publish

    @functions_framework.http
    def hello(request):
        return f"{request.method} {request.path} {request.args['name']}", 201

    @functions_framework.aio.http
    async def later(request):
        return await request.json()

    @functions_framework.cloud_event
    def on_event(event):
        data = event.data
        text = base64.b64decode(data["message"]["data"]).decode() if "message" in data else data["n"]
        publish("google.out", f"{event['type']} {text}")

    def bare(request):
        return request.get_json()["a"]
"""


def deploy(shop, name, files, *flags, language="python"):
    files = {path: dedent(text) for path, text in files.items()}
    how = "--code" if len(files) == 1 else "--deploy"
    shop.deploy(name, language, how, shop.write(name, files), *flags)


def test_a_flask_app_from_a_factory_under_a_prefix(shop):
    files = {
        "web.py": FLASK,
        "greeting.txt": "Hello",
        "static/a.css": "p {}",
        "templates/user.html": "{{ greeting }} {{ name }} {{ url_for('static', filename='a.css') }}",
    }
    deploy(shop, "flask", files, "--entrypoint=web:create_app()", "--publishes=flask.out")
    url = shop.route("flask", "--prefix=/shop")
    assert requests.get(url, allow_redirects=False).headers["Location"] == ("/shop/users/zo%C3%AB")
    assert requests.get(f"{url}/").text == "Hello zoë /shop/static/a.css"
    assert requests.get(f"{url}/static/a.css").text == "p {}"
    assert requests.post(f"{url}/echo", iter([b"ab", b"c"])).text == "abc"
    assert shop.read("flask.out") == ["abc"]
    assert requests.get(f"{url}/pay").status_code == 402
    assert "ZeroDivisionError" not in requests.get(f"{url}/fail").text
    assert "ZeroDivisionError" in shop.call("flask", method="GET", subpath="fail").text
    with shop.connect("/shop/ws") as ws:
        assert requests.get(f"{url}/static/a.css").ok
        ws.send("hi")
        assert ws.recv(30) == "HI"
    with pytest.raises(InvalidStatus, match="404"):
        shop.connect("/shop/absent")


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_a_django_project(shop, tmp_path, interface):
    subprocess.run([sys.executable, "-m", "django", "startproject", "mysite", tmp_path], check=True)
    (tmp_path / "mysite/urls.py").write_text(DJANGO_URLS)
    with (tmp_path / "mysite/settings.py").open("a") as settings:
        settings.write(DJANGO_SETTINGS.replace("/site/", f"/{interface}/"))
    (tmp_path / "public").mkdir()
    (tmp_path / "public/a.css").write_text("p {}")
    entry = f"--entrypoint=mysite.{interface}.application"
    shop.deploy(interface, "python", "--deploy", tmp_path, entry)
    url = shop.route(interface, f"--prefix=/{interface}")
    links = requests.get(f"{url}/links")
    assert links.url == f"{url}/links/"
    assert links.json() == [f"/{interface}/echo/", f"/{interface}/static/a.css"]
    assert requests.get(f"{url}/static/a.css").text == "p {}"
    large = b"x" * 300_000
    assert requests.post(f"{url}/echo/", iter([large])).content == large
    assert "ZeroDivisionError" in shop.call(interface, method="GET", subpath="fail/").text


@pytest.mark.parametrize(("language", "calls"), [("python", 1), ("python-fastapi", 4)])
def test_a_fastapi_app_under_a_prefix(shop, language, calls):
    name = f"api-{calls}"
    files = {"main.py": FASTAPI, "public/a.css": "p {}"}
    deploy(shop, name, files, f"--requestsperpod={calls}", "--streaming", language=language)
    url = shop.route(name, f"--prefix=/{name}")
    items = requests.get(f"{url}/items")
    assert (items.url, items.json()) == (f"{url}/items/", ["open", f"{url}/static/a.css"])
    assert requests.get(f"{url}/static/a.css").text == "p {}"
    assert f"'/{name}/openapi.json'" in requests.get(f"{url}/docs").text
    assert requests.get(f"{url}/openapi.json").json()["servers"] == [{"url": f"/{name}"}]
    assert requests.post(f"{url}/size", iter([b"x" * 1_000_000] * 3)).json() == 3_000_000
    assert requests.get(f"{url}/fail").text == "Internal Server Error"
    assert "KeyError: 'lost'" in shop.call(name, method="GET", subpath="fail").text
    with requests.get(f"{url}/events", stream=True) as events:
        assert next(events.iter_content(None)) == b"first\n"

    with shop.connect(f"/{name}/ws", subprotocols=["chat"]) as ws:
        with shop.connect(f"/{name}/ws", subprotocols=["chat"]) as other:
            other.send("hi")
            assert (other.subprotocol, other.recv(30)) == ("chat", b"HI")
            other.close(4001)
        ws.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4000 .* as asked"):
            ws.recv(30)
    with pytest.raises(InvalidStatus, match="403"):
        shop.connect(f"/{name}/absent")
    for line in ("in the background", "the stream is closed", "left with 4001"):
        eventually(lambda line=line: line in shop.log(name))
    before = shop.log().count("the pool is closed")
    shop.cli("fn", "delete", name)
    eventually(lambda: shop.log().count("the pool is closed") > before)


def test_fastapi_fills_in_typed_arguments(shop):
    code = """
        import functools
        from fastapi import Header, Path, Request
        from pydantic import BaseModel

        class Item(BaseModel):
            price: int

        def typed(item: Item):
            return item.price + 1

        async def many(userId: int, request: Request, q: str = "", x_note: str = Header("")):
            return [userId, q, x_note, request.method]

        def declared(userId: int = Path(gt=0)):
            return userId

        def plain(request: Request):
            return request.url.path

        def parsed(function):
            return functools.wraps(function)(lambda request: function(Item(price=1)))

        decorated = parsed(typed)
    """
    for name in ("typed", "many", "declared", "plain", "decorated"):
        deploy(shop, name, {"t.py": code}, f"--entrypoint={name}", language="python-fastapi")
    url = shop.route("typed", "--url=/typed")
    assert requests.post(url, json={"price": 2}).json() == 3
    assert requests.post(url, json={"price": "dear"}).status_code == 422
    shop.route("many", "--url=/many/{userId}")
    reply = requests.get(f"{shop.platform.router}/many/7?q=a", headers={"X-Note": "n"})
    assert reply.json() == [7, "a", "n", "GET"]
    shop.route("declared", "--url=/declared/{userId}")
    assert requests.get(f"{shop.platform.router}/declared/7").json() == 7
    assert requests.get(f"{shop.platform.router}/declared/0").status_code == 422
    assert shop.call("plain", subpath="a").text == '"/a"'
    assert shop.call("decorated").text == "2"


@pytest.fixture(scope="module")
def powertools(shop):
    deploy(shop, "aws", {"aws.py": POWERTOOLS}, "--fntimeout=100", "--publishes=aws.>")
    return "aws"


def test_a_lambda_handler_gets_the_http_apis_event(shop, powertools):
    shop.route(powertools, "--url=/users/{userId}")
    url = f"{shop.platform.router}/users/7?a=1&a=2&b="
    event = requests.post(url, "zoë".encode(), cookies={"c": "1", "d": "2"}).json()
    assert 60_000 < event["left"] <= 100_000
    assert event["requestContext"]["http"]["sourceIp"] == "127.0.0.1"
    wanted = {
        "routeKey": "POST /users/{userId}",
        "rawPath": "/users/7",
        "pathParameters": {"userId": "7"},
        "queryStringParameters": {"a": "1,2", "b": ""},
        "cookies": ["c=1", "d=2"],
        "body": "zoë",
        "isBase64Encoded": False,
    }
    assert {name: event[name] for name in wanted} == wanted
    event = requests.post(shop.route(powertools, "--url=/plain"), b"\xff").json()
    assert (event["routeKey"], base64.b64decode(event["body"])) == ("POST /plain", b"\xff")
    shop.cli("tt", "create", "tick", "--function=aws", "--cron=@yearly", "--resptopic=ticks")
    shop.cli("tt", "run", "tick")
    assert shop.read("ticks") == ["Scheduled Event"]


@pytest.mark.parametrize("size", [1, 2])
def test_only_what_a_lambda_handler_lists_as_failed_is_tried_again(shop, powertools, size):
    topic = f"aws.by{size}"
    for data in ("flaky", "good"):
        shop.cli("topic", "publish", topic, "--data", data, "-H", "Colour:red")
    flags = (f"--topic={topic}", f"--batch-size={size}", "--start=earliest")
    shop.cli("mqt", "create", f"by{size}", "--function=aws", *flags)
    assert sorted(shop.read(f"{topic}.out", 2)) == ["flaky red 2", "good red 1"]


def test_mangum_serves_starlette_from_the_lambda_event(shop):
    code = """
        from mangum import Mangum
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Route

        async def echo(request):
            response = Response(await request.body(), 201, media_type="image/png")
            response.set_cookie("a", request.query_params["q"])
            response.set_cookie("b", request.cookies["c"])
            return response

        app = Starlette(routes=[Route("/echo", echo, methods=["POST"])])
        handler = Mangum(app)
    """
    for entry in ("handler", "app"):
        deploy(shop, entry, {"m.py": code}, f"--entrypoint={entry}", "--requestsperpod=2")
        url = shop.route(entry, f"--prefix=/{entry}")
        reply = requests.post(f"{url}/echo?q=1", b"\x89\xff", cookies={"c": "2"})
        assert (reply.status_code, reply.content) == (201, b"\x89\xff")
        assert dict(reply.cookies) == {"a": "1", "b": "2"}


def test_functions_framework_functions(shop):
    for name in ("hello", "later", "on_event", "bare"):
        flags = (f"--entrypoint={name}", "--publishes=google.out")
        deploy(shop, name.replace("_", "-"), {"main.py": GOOGLE}, *flags)
    reply = requests.put(shop.route("hello", "--prefix=/hello") + "/a?name=b")
    assert (reply.status_code, reply.text) == (201, "PUT /a b")
    as_json = {"Content-Type": "application/json"}
    assert json.loads(shop.call("later", b'{"a": 1}', as_json).body) == {"a": 1}
    assert shop.call("bare", b'{"a": "b"}', as_json).text == "b"

    url = shop.route("on-event", "--url=/on-event")
    for mode in (to_binary, to_structured):
        headers, body = mode(CloudEvent({"type": "made", "source": "me"}, {"n": mode.__name__}))
        assert requests.post(url, body, headers=headers).text == "OK"
    shop.cli("mqt", "create", "--function=on-event", "--topic=google.in")
    shop.cli("topic", "publish", "google.in", "--data=plain")
    assert shop.read("google.out", 3) == [
        "made to_binary",
        "made to_structured",
        "google.cloud.pubsub.topic.v1.messagePublished plain",
    ]


def test_the_setting_says_what_the_parameters_do_not(shop):
    deploy(shop, "unclear", {"u.py": "def main(a, b): return a['version']"})
    refusal = shop.call("unclear")
    assert (refusal.status, "--entrypoint-type" in refusal.text) == (426, True)
    shop.cli("fn", "update", "unclear", "--entrypoint-type=lambda")
    assert shop.call("unclear").text == "2.0"


@pytest.mark.parametrize("others", [{}, {"words.py": "WORD = 3"}], ids=["file", "package"])
def test_streams_and_spawned_workers_act_as_in_plain_python(shop, request, others):
    code = f"""
        import io, multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor
        {"from .words import WORD" if others else "WORD = 3"}

        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
        sys.stderr = io.TextIOWrapper(sys.stderr.buffer, "utf-8", write_through=True)

        def times(n):
            return n * WORD

        def main():
            print(sys.stdout.name, sys.stdout.mode, sys.stdout.seekable(), file=sys.stderr)
            results = []
            for method in ("spawn", "forkserver"):
                with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                    results += pool.map(times, [1, 2])
            return results
    """
    name = f"spawn-{request.node.callspec.id}"
    deploy(shop, name, {"main.py": code, **others})
    assert shop.call(name).text == "[3,6,3,6]\n"
    eventually(lambda: "<stdout> w False" in shop.log(name))
