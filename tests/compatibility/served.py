"""The sections of the surface that a running Fissile shows."""

import asyncio
import json
import re
import urllib.error
import urllib.request

import nats

from fissile.api import Fissile
from tests.compatibility.schemas import resolve, schema_facts
from tests.compatibility.surface import REQUIRES

ENV = {"FISSILE_AUTH_PASSWORD": "open", "FISSILE_PUBLIC_FUNCTION_URLS": "true"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _request(url, token="", body=None):
    request = urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"})
    try:
        with _DIRECT.open(request, timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def _openapi(platform):
    document = json.loads(_request(f"{platform.api}/openapi.json", platform.token)[1])
    kinds = {}
    for operations in document["paths"].values():
        body = operations.get("post", {}).get("requestBody", {}).get("content", {})
        if reference := body.get("application/json", {}).get("schema", {}).get("$ref"):
            schema = resolve(reference, document)
            if {"kind", "metadata"} <= schema.get("properties", {}).keys():
                kinds[schema["title"]] = schema
    return document, kinds


def api_routes(platform):
    document, kinds = _openapi(platform)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route, "public" if operation.get("security") == [] else None
            for it in operation.get("parameters", ()):
                yield route, f"{it['in']} {it['name']}"
                if it.get("required"):
                    yield route, REQUIRES + it["name"]
                subject = f"{route} ?{it['name']}"
                yield from schema_facts(subject, it["schema"], {}, is_input=True)
            parts = {"request": operation.get("requestBody", {})} | operation["responses"]
            parts.pop("default", None)
            for name, part in parts.items():
                yield route, None if name == "request" else f"answers {name}"
                for media, content in part.get("content", {}).items():
                    yield route, f"{name} {media}"
                    options = {"is_input": name == "request", "kinds": kinds}
                    schema = content.get("schema")
                    yield from schema_facts(f"{route} {name}", schema, document, **options)


def manifests(platform):
    document, kinds = _openapi(platform)
    for kind, schema in kinds.items():
        yield from schema_facts(kind, schema, document, is_input=True)


def router_routes(platform):
    """The router has no table of its own routes, so each is tried."""
    (platform.folder / "hi.sh").write_text("echo hi\n")
    platform.cli("env", "create", "--name", "sh", "--runtime", "binary")
    platform.cli("fn", "create", "--name", "hi", "--env", "sh", "--code", "hi.sh")
    call = Fissile(platform.api, platform.token).submit("hi", delay=3600)
    account = json.dumps({"username": "admin", "password": ENV["FISSILE_AUTH_PASSWORD"]})
    status, answer = _request(f"{platform.router}/auth/login", body=account.encode())
    yield "public POST /auth/login", f"answers {status}"
    login = json.loads(answer)
    yield from (("public POST /auth/login", name) for name in login)
    paths = "/ /router-healthz /readyz /_version /fissile-result/{id} /fission-function/hi"
    for port, address in (("public", platform.router), ("internal", platform.internal)):
        for path in (*paths.split(), "/fission-function/default/hi"):
            status, answer = _request(address + path.format(id=call), login["accesstoken"])
            if status != 404:
                yield f"{port} GET {path}", f"answers {status}"
                fields = json.loads(answer) if answer.startswith(b"{") else ()
                yield from ((f"{port} GET {path}", name) for name in fields)


def streams(platform):
    """Buckets and object stores are streams too, named KV_ and OBJ_."""

    async def configs():
        async with await nats.connect(platform.bus_url) as connection:
            return [it.config for it in await connection.jetstream().streams_info()]

    Fissile(platform.api, platform.token).publish("orders.new", "one")
    for config in asyncio.run(configs()):
        yield from ((config.name, subject) for subject in config.subjects)


def metrics(platform):
    text = _request(f"{platform.api}/metrics", platform.token)[1].decode()
    yield from re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE)
