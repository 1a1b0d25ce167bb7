"""Node.js code that was written for other platforms, on the real frameworks, through the router."""
# ruff: noqa: E501 - the lines of the code under test

import json

import pytest
import requests
from aws_lambda_powertools.utilities.parser import models, parse

# One install for all the tests, since that is the slow part.
PROJECT = {
    "package.json": json.dumps(
        {
            "type": "module",
            "main": "dist/server.js",
            "scripts": {"build": "tsc"},
            "dependencies": {
                "@google-cloud/functions-framework": "5",
                "express": "4",
                "hono": "4",
                "ws": "8",
            },
            "devDependencies": {"typescript": "5"},
        }
    ),
    "tsconfig.json": json.dumps(
        {
            "compilerOptions": {
                "module": "nodenext",
                "outDir": "dist",
                "rootDir": "src",
                "noCheck": True,
                "paths": {"@/*": ["./src/*"]},
            }
        }
    ),
    "public/docs/index.html": "the docs",
    "src/words.ts": "export enum Word { Hello = 'hello' }",
    "src/server.ts": """
        import express from "express";
        import { readFileSync } from "node:fs";
        import { WebSocketServer } from "ws";
        import { Word } from "./words.js";

        const docs: string = readFileSync("public/docs/index.html", "utf8");
        const app = express();
        app.use(express.static("public"), express.json());
        app.post("/echo", (req, res) => res.json([Word.Hello, docs, req.body, req.baseUrl]));
        app.get("/fail", () => { throw new Error("a secret"); });
        setTimeout(() => {
          const server = app.listen(3000, () => console.log(server.address().port));
          new WebSocketServer({ server }).on("connection", (ws) => ws.send("welcome"));
        }, 20);
    """,
    "src/hono.ts": """
        import { Hono } from "hono";
        import { stream } from "hono/streaming";
        import { Word } from "@/words";

        export default new Hono()
          .post("/users/:id", async (c) => c.json([Word.Hello, c.req.param("id"), await c.req.text()]))
          .get("/stream", (c) => stream(c, async (out) => { await out.write("a"); await out.write("b"); }));
    """,
    "src/google.ts": """
        import functions from "@google-cloud/functions-framework";
        functions.http("hello", (req, res) => res.send(`hello ${req.body.name}`));
    """,
}
BODIES = """
    const { text } = require("node:stream/consumers");
    module.exports = async ({ request }) => ({
      status: 200,
      body: [request.body, request.rawBody?.toString(), request.query.read && (await text(request))],
    });
"""
LAMBDA = """
    export const handler = async (event, context) => {
      if (!event.Records) {
        const body = JSON.stringify({ ...event, name: context.functionName });
        return { statusCode: 201, cookies: ["a=1", "b=2"], body };
      }
      if (!context.awsRequestId) throw new Error("no request id");
      const fresh = event.Records.filter((it) => it.attributes.ApproximateReceiveCount === "1");
      if (fresh.length) return { batchItemFailures: fresh.map((it) => ({ itemIdentifier: it.messageId })) };
      return event;
    };
"""


def lone(shop, name, filename, code, *flags, how="--code"):
    shop.deploy(name, "node", how, shop.write(name, {filename: code}), *flags)
    return name


@pytest.fixture(scope="module")
def project(shop):
    return shop.deploy("express", "node", "--src", shop.write("project", PROJECT))


def test_an_express_app_that_a_script_builds_and_that_listens_by_itself(shop, project):
    url = shop.route("express", "--prefix=/web")
    assert requests.post(f"{url}/echo", json=[1]).json() == ["hello", "the docs", [1], "/web"]
    docs = requests.get(f"{url}/docs")
    assert (docs.url, docs.text) == (f"{url}/docs/", "the docs")
    assert requests.get(f"{url}/absent").status_code == 404
    assert requests.get(f"{url}/fail").text == "Internal server error"
    assert "a secret" in shop.call("express", method="GET", subpath="fail").text
    with shop.connect("/web/ws") as ws:
        assert ws.recv(30) == "welcome"
    with pytest.raises(requests.ConnectionError):
        requests.get("http://127.0.0.1:3000/docs/")


def test_a_hono_app_runs_from_its_typescript_source(shop, project):
    shop.deploy("hono", "node", "--pkg", project, "--entrypoint=src/hono.ts")
    url = shop.route("hono", "--prefix=/hono")
    assert requests.post(f"{url}/users/7", "zoë".encode()).json() == ["hello", "7", "zoë"]
    assert requests.get(f"{url}/stream").text == "ab"


def test_a_function_that_is_registered_with_googles_framework(shop, project):
    shop.deploy("google", "node", "--pkg", project, "--entrypoint=dist/google.hello")
    assert requests.post(shop.route("google", "--url=/g"), json={"name": "a"}).text == "hello a"


def test_a_build_script_that_fails_fails_the_build(shop):
    files = {"package.json": '{"scripts": {"build": "echo no luck; exit 3"}}', "index.js": ""}
    assert "no luck" in shop.failed_build("unbuilt", "node", "--src", shop.write("unbuilt", files))


@pytest.mark.parametrize(
    ("name", "filename", "how", "code"),
    [
        ("ts", "a.ts", "--code", "enum A { B = 'ok' }\nexport default (): string => A.B;"),
        ("ts-cjs", "a.ts", "--code", "const a: string = 'ok';\nmodule.exports = () => a;"),
        ("ts-built", "a.ts", "--src", "export default (): string => 'ok';"),
        ("worker", "a.js", "--code", "export default { fetch: () => new Response('ok') };"),
        ("fetch", "a.js", "--code", "export default (request) => new Response('ok');"),
        ("pair", "a.js", "--code", "module.exports = (req, res) => res.send(req.body.a);"),
        ("back", "a.js", "--code", "module.exports = (req, res) => res(200, 'ok');"),
        (
            "event",
            "a.js",
            "--code",
            "module.exports = (event) => /* Records */ event.request.body.a;",
        ),
        ("code", "a.js", "--code", "module.exports = ({ statusCode }) => statusCode ?? 'ok';"),
        (
            "exported",
            "a.js",
            "--code",
            "module.exports = require('express')().use((_, res) => res.send('ok'));",
        ),
    ],
)
def test_a_single_file_is_called_as_what_it_is(shop, name, filename, how, code):
    lone(shop, name, filename, code, how=how)
    assert shop.call(name, b'{"a": "ok"}', {"Content-Type": "application/json"}).text == "ok"


def test_a_failure_in_typescript_names_its_line(shop):
    code = "type A = 1;\n\nexport default (): A => {\n  throw new Error('no');\n};"
    assert "a.ts:4" in shop.call(lone(shop, "throws", "a.ts", code)).text
    assert "a.ts:2" in shop.call(lone(shop, "broken", "a.ts", "type A = 1;\nlet = = 1;")).text


def test_a_wrong_type_names_the_setting(shop):
    code = "export default { fetch() {} };"
    lone(shop, "wrong", "a.js", code, "--entrypoint-type=lambda")
    assert "its type is fetch, not lambda; set --entrypoint-type" in shop.call("wrong").text


def test_a_plain_function_keeps_the_server_that_it_starts(shop, unused_tcp_port):
    code = f"""
        require("node:http").createServer((_, res) => res.end("own")).listen({unused_tcp_port}, "127.0.0.1");
        module.exports = async () => (await fetch("http://127.0.0.1:{unused_tcp_port}")).text();
    """
    assert shop.call(lone(shop, "own", "a.js", code)).text == "own"


def test_a_lambda_handler_on_a_route_and_on_a_topic(shop):
    lone(shop, "aws", "index.mjs", LAMBDA)
    shop.route("aws", "--url=/users/{userId}")
    reply = requests.post(f"{shop.platform.router}/users/7?a=1&a=2", b"\xff")
    assert (reply.status_code, dict(reply.cookies)) == (201, {"a": "1", "b": "2"})
    event = parse(reply.json(), models.APIGatewayProxyEventV2Model)
    assert (event.routeKey, event.pathParameters) == ("POST /users/{userId}", {"userId": "7"})
    assert (event.queryStringParameters, event.body) == ({"a": "1,2"}, "/w==")
    assert reply.json()["name"] == "aws"
    for size in (1, 2):
        topics = (f"--topic=in{size}", f"--resptopic=out{size}")
        shop.cli("mqt", "create", f"by{size}", "--function=aws", *topics, f"--batch-size={size}")
        shop.cli("topic", "publish", f"in{size}", "--data=hello")
        (record,) = parse(json.loads(shop.read(f"out{size}")[0]), models.SqsModel).Records
        assert (record.body, record.attributes.ApproximateReceiveCount) == ("hello", "2")


def test_a_body_keeps_its_bytes_and_an_event_is_never_refused_for_its_type(shop):
    lone(shop, "bodies", "a.js", BODIES)
    url = shop.route("bodies", "--url=/bodies")

    def post(content_type, body, read=""):
        return requests.post(f"{url}?read={read}", body, headers={"Content-Type": content_type})

    signed = '{ "a":  1 }'
    assert post("application/json", signed).json() == [{"a": 1}, signed, ""]
    assert post("application/json", "hello").status_code == 400
    assert post("application/cloudevents+json", signed, 1).json() == [{"a": 1}, signed, signed]
    assert post("application/ld+json", "{", 1).json() == ["{"] * 3
    for family in ("application/xml", "application/soap+xml; charset=utf-8"):
        assert post(family, iter([b"<a", b"/>"]), 1).json() == ["<a/>"] * 3
    large = "x" * 2_000_000
    assert post("application/xml", iter([large.encode()]), 1).json() == [None, None, large]

    shop.cli("mqt", "create", "--function=bodies", "--topic=words", "--resptopic=read", "--ordered")
    for data in ("hello", "42", signed):
        shop.cli("topic", "publish", "words", "--key=k", "--data", data)
    assert [json.loads(line)[0] for line in shop.read("read", 3)] == ["hello", "42", {"a": 1}]
