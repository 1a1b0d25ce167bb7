"""`fissile route`"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations

from fissile.cli.call import Call
from fissile.cli.columns import functions_of
from fissile.cli.exposure import EXPOSURE, add_exposure
from fissile.cli.flags import (
    DURATION,
    IGNORE_NOT_FOUND,
    META,
    METHOD_LIST,
    NAME,
    OBJECT_NAME,
    SWITCH,
    URL_PATH,
    Flag,
    Value,
    for_update,
    one_of,
    whole_number,
)
from fissile.cli.flow import per_key_flags
from fissile.cli.resources import LISTING, MADE_UP_NAME, SPEC, ResourceGroup
from fissile.cli.signatures import SIGNATURE, add_signature
from fissile.cli.triggers import PINS, WORKFLOW
from fissile.client.documents import Json, dig, put
from fissile.model import defaults
from fissile.model.errors import Invalid, NotFound
from fissile.model.resources.methods import expand_methods

group = ResourceGroup(
    "httptrigger",
    "HTTPTrigger",
    "trigger",
    "Routes: call a function over HTTP.",
    example="route create --name hello --function hello --url /hello --method GET",
)
_DEDUP_BY = ("header", "field", "cloudevents")


def _listed(texts: Iterable[str]) -> list[str]:
    parts = (part.strip() for text in texts for part in text.split(","))
    return list(dict.fromkeys(filter(None, parts)))


def _cors_list(name: str, text: str, field: str, value: Value) -> Flag:
    text += " Replaces the whole list."
    return Flag(name, text, value, f"spec.corsConfig.{field}", convert=_listed, repeat=True)


_PER_KEY = per_key_flags()
_BROWSERS = (
    _cors_list(
        "--cors-origin",
        'An origin whose pages may call it, or *. "" turns CORS off.',
        "allowOrigins",
        Value("ORIGIN"),
    ),
    _cors_list(
        "--cors-method",
        "A method that they may use: the route's unless given.",
        "allowMethods",
        Value("METHOD", lambda text: text if text == "*" else ",".join(expand_methods([text]))),
    ),
    _cors_list("--cors-header", "A header that they may send.", "allowHeaders", Value("NAME")),
    _cors_list("--cors-expose", "A header that they may read.", "exposeHeaders", Value("NAME")),
    Flag(
        "--cors-credentials", "Let them send cookies.", SWITCH, "spec.corsConfig.allowCredentials"
    ),
    Flag(
        "--cors-max-age",
        "How long a browser keeps a preflight.",
        DURATION,
        "spec.corsConfig.maxAge",
    ),
)

_SETTINGS = (
    Flag(
        "--function",
        "The function. Give several with --weight to split the calls.",
        OBJECT_NAME,
        repeat=True,
        required=True,
        instead="workflow",
    ),
    *WORKFLOW,
    Flag("--weight", "Each function's share, in percent.", whole_number(0, 100), repeat=True),
    Flag(
        "--url",
        "The whole path. It may hold {name} and {name:regex}.",
        URL_PATH,
        "spec.relativeurl",
    ),
    Flag("--prefix", "Every path under this one.", URL_PATH, "spec.prefix"),
    Flag("--keepprefix", "Let the function see the prefix in its path.", SWITCH, "spec.keepPrefix"),
    Flag(
        "--method",
        "Methods to answer, as GET,POST. ANY is every method.",
        METHOD_LIST,
        "spec.methods",
        convert=expand_methods,
        default=("GET",),
        repeat=True,
    ),
    Flag("--host", "Answer only for this host.", Value("HOST", str.lower), "spec.host"),
    Flag(
        "--invocation-mode",
        "async stores each call, and answers 202 at once. With sync, no caller can ask for that.",
        one_of("sync", "async", ""),
        "spec.invocationMode",
    ),
    Flag(
        "--dedup-header",
        "Async calls with the same value in this header run once.",
        Value("NAME"),
        "spec.deduplicate.header",
    ),
    Flag(
        "--dedup-field",
        "The same, for a field of the JSON body, such as order.id.",
        Value("PATH"),
        "spec.deduplicate.field",
    ),
    Flag(
        "--dedup-cloudevents",
        "The same, for a CloudEvent's source and id.",
        SWITCH,
        "spec.deduplicate.cloudevents",
    ),
    Flag(
        "--dedup-window",
        f"How long a value is remembered: {defaults.ROUTE_DUPLICATE_WINDOW} unless given.",
        DURATION,
        "spec.deduplicate.window",
    ),
    Flag("--delay", "How long an async call waits to start.", DURATION, "spec.delay"),
    *_PER_KEY,
    *_BROWSERS,
    Flag("--skip-login", "Exempt it from the router's login.", SWITCH, "spec.skipLogin"),
    *SIGNATURE,
    *PINS,
    *EXPOSURE,
    *META,
)


def _patch(call: Call, current: Json | None = None) -> Json:
    patch = call.fields()
    if call["function"] or call["weight"]:
        functions = call["function"] or functions_of(current or {})
        target = _target(functions, call["weight"], current) | dig(patch, "spec.functionref", {})
        put(patch, "spec.functionref", target)
    # Each of these pairs is one setting, so giving one half clears the other.
    for key, other, field in (
        ("url", "prefix", "prefix"),
        ("prefix", "url", "relativeurl"),
        *(
            (f"dedup-{one}", f"dedup-{other}", f"deduplicate.{other}")
            for one, other in permutations(_DEDUP_BY, 2)
        ),
    ):
        if call[key] and not call.given(other):
            put(patch, f"spec.{field}", None)
    if call.given("method"):
        put(patch, "spec.method", None)
    dedup = [f"dedup-{by}" for by in _DEDUP_BY]
    if call.given(*dedup) and not any(call[key] for key in dedup):
        put(patch, "spec.deduplicate", None)
    add_exposure(call, patch, current)
    add_signature(call, patch, current)
    if call.given("cors-origin") and not any(call["cors-origin"]):
        put(patch, "spec.corsConfig", None)
    elif (given := call.given(*(flag.key for flag in _BROWSERS))) and not (
        call["cors-origin"] or dig(current, "spec.corsConfig.allowOrigins")
    ):
        raise Invalid(f"{given[0]} needs --cors-origin")
    mode = (
        call["invocation-mode"]
        if call.given("invocation-mode")
        else dig(current, "spec.invocationMode")
    )
    for key in (*dedup, "dedup-window", "delay", *(flag.key for flag in _PER_KEY)):
        if call[key] and mode != "async":
            raise Invalid(f"--{key} needs --invocation-mode async")
    return patch


def _target(functions: list[str], weights: list[int], current: Json | None) -> Json:
    was = dig(current, "spec.functionref", {})
    if len(functions) == 1 and not weights:
        pins = {} if was.get("name") == functions[0] else {"alias": None, "version": None}
        return {"type": "name", "name": functions[0], "functionweights": None} | pins
    if len(weights) != len(functions) or len(set(functions)) != len(functions):
        raise Invalid("give one --weight for each --function, and each function once")
    if sum(weights) != 100:
        raise Invalid("the function weights should add up to 100")
    shares = dict.fromkeys(was.get("functionweights", ())) | dict(
        zip(functions, weights, strict=True)
    )
    cleared = dict.fromkeys(("name", "alias", "version"))
    return {"type": "function-weights", "functionweights": shares} | cleared


@group.action("create", MADE_UP_NAME, *_SETTINGS, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create a route."""
    if not (call["url"] or call["prefix"]):
        raise Invalid("you need to supply either Prefix or URL/RelativeURL: give --url or --prefix")
    group.create(call, _patch(call))


@group.action(
    "update", NAME, *for_update(_SETTINGS), example="route update --name hello --method POST"
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    group.update(call, _patch(call, call.client.get(group.kind, call["name"])))


@group.action(
    "list ls",
    Flag("--function", "Only this function's.", OBJECT_NAME),
    *LISTING,
    example="route list --function hello",
)
def list_all(call: Call) -> None:
    """List routes."""
    routes = [one for one in group.listed(call) if call["function"] in (None, *functions_of(one))]
    group.print_list(call, routes)


@group.action(
    "delete",
    replace(NAME, required=False),
    Flag("--function", "Delete every route to this function.", OBJECT_NAME),
    IGNORE_NOT_FOUND,
    example="route delete --name hello",
)
def delete(call: Call) -> None:
    """Delete a route, or all of a function's."""
    call.at_most_one("name", "function")
    if call["name"]:
        group.delete(call, call["name"])
        return
    if not call["function"]:
        raise Invalid("need --name or --function argument")
    routes = [one for one in call.client.all(group.kind) if call["function"] in functions_of(one)]
    if not routes and not call["ignorenotfound"]:
        raise NotFound(f"no route leads to function '{call['function']}'; see `fissile route list`")
    for route in routes:
        group.delete(call, route["metadata"]["name"])


group.add_get("hello")
group.add_wait("hello")
