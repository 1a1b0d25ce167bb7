"""MCP tools, through the official client."""

import asyncio
import subprocess
import sys
from importlib import metadata

import httpx2
import pytest
from mcp import MCPError

from fissile.client import Client as Fissile
from fissile.components.controller.planning.tools import missing_extra
from tests.controller.harness import controller, environment, function, package
from tests.edges.support import outcome
from tests.support.guide import Guide, shell

MOODY = """
from flask import request

def main():
    match request.json.get("mood"):
        case "refuse": return "no such order", 404
        case "crash": raise ValueError("hunter2")
        case "huge": return "a" * (2 << 20)
        case "draw": return b"\\x89PNG", {"Content-Type": "image/png"}
    return "first"
"""
EXPOSED = "--expose-as-mcp --tool-description 'It depends'"


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def test_the_guide(cli_platform):
    platform = cli_platform
    platform.cli("env", "create", "--name=python", "--image=fission/python-env", "--poolsize=0")
    with Guide("tools") as guide:
        client = guide.block("asyncio").replace("http://127.0.0.1:8880", platform.api)
        (platform.folder / "client.py").write_text(client)
        (platform.folder / "stock.py").write_text(guide.block("# stock.py"))
        (platform.folder / "arguments.json").write_text(guide.block('"required"'))
        guide.run(platform, "fn create")
        assert guide.run(platform, "fn tools").split()[5:9] == ["stock"] * 2 + [
            "default",
            "Exposed",
        ]
        printed = shell(platform, f"{guide.command('token create')}\npython client.py")
    assert printed == "{'left': 3, 'sku': 'a7'}\n"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_what_a_client_gets_for_each_answer(cli, mcp_client, namespace, mode):
    cli.save("moods.json", '{"type": "object", "properties": {"mood": {"type": "string"}}}')
    cli.function("moody", MOODY, f"{EXPOSED} --tool-input-schema moods.json")
    tool = f"{namespace}-moody"
    async with mcp_client(query=f"?namespace={namespace}", mode=mode) as client:
        (listed,) = (await client.list_tools()).tools
        assert (listed.name, listed.description) == (tool, "It depends")
        answers = await asyncio.gather(*(outcome(client, tool) for _ in range(3)))
        assert answers == [(False, "first")] * 3
        refused = await outcome(client, tool, mood="refuse")
        assert refused == (True, "the tool answered 404: no such order")
        failed, text = await outcome(client, tool, mood="crash")
        assert (failed, "status 500" in text, "hunter2" in text) == (True, True, False)
        assert "over 1 MiB" in (await outcome(client, tool, mood="huge"))[1]
        assert "mood: it is not of type" in (await outcome(client, tool, mood=1))[1]
        (image,) = (await client.call_tool(tool, {"mood": "draw"})).content
        assert (image.mime_type, image.data) == ("image/png", "iVBORw==")

        cli.save("moods.json", '{"type": "object", "required": ["a"]}')
        cli("fn update --name moody --tool-input-schema moods.json")
        (listed,) = (await client.list_tools()).tools
        assert listed.input_schema == {"type": "object", "required": ["a"]}
        cli("fn update --name moody --expose-as-mcp=false")
        assert await names(client) == []


async def test_a_token_reaches_only_its_own_tools(cli, cli_platform, mcp_client, namespace):
    other = f"{namespace}-other"
    cli(f"env create --name python --image fission/python-env --poolsize 0 -n {other}")
    cli.function("theirs", MOODY, f"{EXPOSED} -n {other}")
    cli.function("older", MOODY, f"{EXPOSED} --tool-name shared -n {other}")
    ours = cli.function("ours", "def main(): return 'ours'", f"{EXPOSED} --tool-name shared")
    assert "another namespace has a tool 'shared'" in ours.err
    twin = f"fn create --name twin --env python --code ours.py {EXPOSED}"
    assert "function 'ours' has the tool name" in cli.error(f"{twin} --tool-name shared")
    cli.save("list.json", '{"type": "array"}')
    assert "the type object" in cli.error(f"{twin} --tool-input-schema list.json")

    def token(access):
        return cli(f"token create --name {access} --access {access} -n {namespace}").out.strip()

    async with mcp_client(limited := token("tools")) as client:
        assert await names(client) == ["shared"]
        assert await outcome(client, "shared") == (False, "ours")
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool(f"{other}-theirs")
    async with mcp_client(token("read")) as client:
        assert await names(client) == ["shared"]
        assert "this needs tools access" in (await outcome(client, "shared"))[1]
    async with mcp_client() as client:
        assert await outcome(client, "shared") == (False, "first")
    async with httpx2.AsyncClient(base_url=cli_platform.api, trust_env=False) as http:
        assert (await http.post("/mcp", json={})).status_code == 401
        bearer = {"Authorization": f"Bearer {limited}"}
        assert (await http.get("/v2/functions", headers=bearer)).status_code == 403


async def test_a_tool_follows_its_alias(cli, mcp_client, namespace):
    cli.function("moody", MOODY, f"{EXPOSED} --versioning auto")
    Fissile.discover(namespace=namespace).patch(
        "Function", "moody", {"spec": {"tool": {"alias": "live"}}}
    )
    async with mcp_client() as client:
        assert "no alias 'live'" in (await outcome(client, f"{namespace}-moody"))[1]
        cli("alias create --name live --function moody --version moody-v1")
        cli.save("moody.py", "def main(): return 'second'")
        cli("fn update --name moody --code moody.py")
        assert await outcome(client, f"{namespace}-moody") == (False, "first")


def test_the_package_is_not_imported_before_a_client_comes():
    code = "import sys, fissile.components.controller.component; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fissile.components.controller.api.tools" in imported
    assert {"mcp", "jsonschema_rs"}.isdisjoint(imported)


async def test_without_the_extra_a_tool_says_how_to_install_it(connect, monkeypatch):
    monkeypatch.setattr(metadata, "distributions", lambda name: [])
    missing_extra.cache_clear()
    try:
        async with controller(connect) as api:
            tool = function(tool={"description": "It depends"})
            await api.apply(environment(), package(), tool)
            status = (await api.get("/v2/functions/hello")).text
            refusal = (await api.post("/mcp", {})).text
            warnings = (await api.post("/v2/apply", {"items": [{"resource": tool}]})).warnings
    finally:
        missing_extra.cache_clear()
    for said in (status, refusal, str(warnings)):
        assert "pip install 'fissile[mcp]'" in said
