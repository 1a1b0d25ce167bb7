"""`fissile token`"""

import json
import os
from dataclasses import replace
from urllib.parse import quote

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import NAME, OUTPUT, SECONDS, URL_PATH, Flag, Value, one_of
from fissile.cli.groups import Group
from fissile.cli.output import Columns, age, print_document, print_list, timestamp
from fissile.client.discovery import find_router
from fissile.client.transport import ANSWER_TIMEOUT, exchange
from fissile.model.errors import FissileError, Invalid
from fissile.model.names import check_topic

group = Group(
    "token",
    "Limited tokens for the API, and tokens for a router that asks for a login.",
    example="token create --name ci --access write --namespace shop",
)

_COLUMNS: Columns = {
    "NAME": "name",
    "ACCESS": "access",
    "NAMESPACE": lambda one: one["namespace"] or ("none" if one["topics"] else "*"),
    "TOPICS": lambda one: ",".join(one["topics"]) or ("none" if one["namespace"] else ">"),
    "AGE": lambda one: age(one["created"]),
    "EXPIRES": lambda one: timestamp(one["expires"]) or "never",
}


@group.action(
    "create",
    replace(NAME, help="The name of a new token for the API.", required=False),
    Flag(
        "--access",
        "What it may do. Write includes the others.",
        one_of("read", "publish", "tools", "write"),
    ),
    Flag(
        "--topic",
        "A topic that it may use, with * and >. It reaches only what this and --namespace name.",
        Value("TOPIC", lambda text: check_topic(text, wildcards=True)),
        repeat=True,
    ),
    Flag("--expires", "How long it lasts. By default until it is revoked.", SECONDS),
    Flag("--username", "The router's account, to log in there instead."),
    Flag("--password", "Its password."),
    Flag("--authuri", "The login's path. By default FISSION_AUTH_URI, or /auth/login.", URL_PATH),
    example=group.example,
)
def create(call: Call) -> None:
    """Print a new token for FISSILE_TOKEN, or with --username one for FISSION_AUTH_TOKEN."""
    for_api = call.given("name", "access", "topic", "expires")
    for_router = call.given("username", "password", "authuri")
    if for_api and for_router:
        raise Invalid(f"{for_api[0]} is for the API and {for_router[0]} for the router; give one")
    if not for_api and not for_router:
        raise Invalid(
            "need --name and --access for the API, or --username and --password for the router"
        )
    for key in ("name", "access") if for_api else ("username", "password"):
        if not call[key]:
            raise Invalid(f"need --{key} argument")
    if for_api:
        _issue(call)
    else:
        _log_in(call)


@group.action("list ls", OUTPUT, example="token list")
def list_all(call: Call) -> None:
    """List the API's limited tokens, without their secrets."""
    tokens = call.client.transport.call("GET", "/v2/tokens", {"namespace": call.chosen_namespace})
    if not print_document(call["output"], tokens):
        print_list(call["output"], _COLUMNS, tokens)


@group.action("revoke delete", NAME, example="token revoke --name ci")
def revoke(call: Call) -> None:
    """Make a limited token stop working."""
    call.client.transport.call("DELETE", f"/v2/tokens/{call['name']}")
    terminal.say(f"token '{call['name']}' revoked")


def _issue(call: Call) -> None:
    wanted = {
        "name": call["name"],
        "access": call["access"],
        "namespace": call.chosen_namespace,
        "topics": call["topic"],
        "lifetime": call["expires"],
    }
    terminal.say(call.client.transport.call("POST", "/v2/tokens", document=wanted)["token"])


def _log_in(call: Call) -> None:
    # With the router's address given, no access to the API is needed.
    is_named = any(
        os.environ.get(name, "").strip() for name in ("FISSION_ROUTER", "FISSION_ROUTER_URL")
    )
    router = find_router("" if is_named else call.client.transport.call("GET", "/v2/router")["url"])
    path = call["authuri"] or URL_PATH.parse(os.environ.get("FISSION_AUTH_URI") or "/auth/login")
    body = json.dumps({"username": call["username"], "password": call["password"]}).encode()
    headers = [("Content-Type", "application/json")]
    with exchange(
        router, "POST", quote(os.fsencode(path)), headers, body, ANSWER_TIMEOUT
    ) as answer:
        if answer.status == 201:
            terminal.say(answer.json()["accesstoken"])
        elif b"username" in answer.read() and answer.status == 401:
            raise FissileError("unauthorized: invalid username or password")
        else:
            raise FissileError(
                f"the router at {router} has no login at {path} (status {answer.status}); "
                "start it with `fissile up --auth`, or check --authuri"
            )
