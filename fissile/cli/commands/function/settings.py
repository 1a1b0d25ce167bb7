"""The flags that set a function's own fields."""

from collections.abc import Iterable
from typing import get_args

from fissile.cli.call import Call
from fissile.cli.columns import EXECUTION
from fissile.cli.commands.function.tools import TOOL
from fissile.cli.flags import (
    COUNT,
    DURATION,
    EDIT,
    META,
    OPTIONAL_NAME,
    POSITIVE,
    SWITCH,
    TOPIC,
    Flag,
    Value,
    edits,
    one_of,
    whole_number,
)
from fissile.cli.flow import RATE, limit_flag, per_key_flags
from fissile.cli.limits import LIMITS, add_limits
from fissile.client.documents import Json, dig, put
from fissile.model import defaults
from fissile.model.errors import Invalid
from fissile.model.resources.languages import EntrypointType


def _references(names: Iterable[str]) -> list[Json]:
    return [{"name": name} for name in dict.fromkeys(names) if name]


def _topics(texts: Iterable[str]) -> list[str]:
    return [topic.strip() for text in texts for topic in text.split(",") if topic.strip()]


def _to_function(name: str) -> Json | None:
    return {"function": {"type": "name", "name": name}, "topic": None} if name else None


def _to_topic(topic: str) -> Json | None:
    return {"topic": {"topic": topic}, "function": None} if topic else None


def _windows(texts: Iterable[str]) -> list[Json]:
    windows: list[Json] = [edits(filter(None, text.split(";"))) for text in texts if text]
    return [window | {"target": COUNT.parse(window.get("target") or "")} for window in windows]


_RUNNING = (
    Flag(
        "--entrypoint --entry",
        "The handler or the app, as MODULE.NAME.",
        field="spec.package.functionName",
    ),
    Flag(
        "--entrypoint-type",
        "How to call the entry point, where the runtime cannot tell.",
        one_of(*get_args(EntrypointType)),
        "spec.package.entrypointType",
    ),
    Flag(
        "--executortype",
        "poolmgr takes instances from a warm pool; newdeploy keeps its own.",
        one_of("poolmgr", "newdeploy"),
        f"{EXECUTION}.ExecutorType",
        default="poolmgr",
    ),
    Flag(
        "--fntimeout --ft",
        "Seconds that a call may run.",
        POSITIVE,
        "spec.functionTimeout",
        default=60,
    ),
    Flag(
        "--idletimeout",
        "Seconds until an idle instance ends.",
        COUNT,
        "spec.idletimeout",
        default=120,
    ),
    Flag(
        "--specializationtimeout --st",
        "Seconds that an instance may take to load.",
        POSITIVE,
        f"{EXECUTION}.SpecializationTimeout",
        default=120,
    ),
    Flag(
        "--concurrency --con", "Most instances, on poolmgr.", COUNT, "spec.concurrency", default=500
    ),
    Flag(
        "--requestsperpod --rpp",
        "Calls that one instance runs at once.",
        COUNT,
        "spec.requestsPerPod",
        default=1,
    ),
    Flag("--onceonly --yolo", "End an instance after one call.", SWITCH, "spec.onceOnly"),
    Flag(
        "--preload",
        "Import Python code once, and fork the instances, which share its memory.",
        SWITCH,
        "spec.preload",
    ),
    Flag("--retainpods", "Idle instances to keep.", COUNT, "spec.retainPods"),
    Flag(
        "--minscale", f"Fewest instances, on newdeploy: {defaults.MIN_SCALE} unless given.", COUNT
    ),
    Flag("--maxscale", "Most instances, on newdeploy: --minscale unless given.", POSITIVE),
    Flag(
        "--targetcpu",
        "The CPU use to scale at, in percent, on newdeploy.",
        whole_number(1, 100),
        f"{EXECUTION}.TargetCPUPercent",
    ),
    *LIMITS,
)
_STREAMING = (
    Flag(
        "--streaming",
        "Limit a call's idle time instead of its duration. The next three imply it.",
        SWITCH,
        "spec.streaming",
        convert=lambda on: {},
    ),
    Flag(
        "--streamingprotocol",
        "A hint; the router goes by what it sees.",
        one_of("auto", "sse", "chunked", "websocket"),
        "spec.streaming.protocol",
    ),
    Flag(
        "--streamingidletimeout",
        f"Seconds that a stream may be silent: {defaults.STREAM_IDLE_TIMEOUT} unless given.",
        COUNT,
        "spec.streaming.idleTimeoutSeconds",
    ),
    Flag(
        "--streamingmaxduration",
        "Seconds that a stream may last: no limit unless given.",
        COUNT,
        "spec.streaming.maxDurationSeconds",
    ),
)
_READING = (
    *(
        Flag(
            f"--{kind}",
            f"A {kind} to read as files. Replaces the whole list.",
            OPTIONAL_NAME,
            f"spec.{kind}s",
            convert=_references,
            repeat=True,
        )
        for kind in ("secret", "configmap")
    ),
    Flag("--env-var -e", "Set a variable. KEY- removes one.", EDIT, repeat=True),
    *(
        Flag(
            f"--env-from-{kind}",
            f"A {kind} whose keys become variables. Replaces the whole list.",
            OPTIONAL_NAME,
            repeat=True,
        )
        for kind in ("secret", "configmap")
    ),
    Flag(
        "--publishes",
        "A topic or pattern that it may publish to. Replaces the whole list.",
        TOPIC,
        "spec.publishes",
        convert=_topics,
        repeat=True,
    ),
    Flag(
        "--calls",
        "A function that it may call or submit, or * for any. Replaces the whole list.",
        Value("NAME"),
        "spec.calls",
        convert=_topics,
        repeat=True,
    ),
    Flag(
        "--workflows",
        "A workflow whose runs it may start, signal and cancel, or * for any. "
        "Replaces the whole list.",
        Value("NAME"),
        "spec.workflows",
        convert=_topics,
        repeat=True,
    ),
)
_ASYNC = (
    Flag(
        "--async-retry-max-attempts",
        f"Attempts for an async call: {defaults.ATTEMPTS} unless given.",
        POSITIVE,
        "spec.invocation.retry.maxAttempts",
    ),
    Flag(
        "--async-max-age",
        f"When an async call is given up: {defaults.ASYNC_MAX_AGE} unless given.",
        DURATION,
        "spec.invocation.maxAge",
    ),
    Flag(
        "--async-rate",
        "The rate limit for async calls, such as 10/s. 0 is no limit.",
        RATE,
        "spec.invocation.rate",
    ),
    limit_flag("--async-concurrency", "Most async calls at once.", "spec.invocation.concurrency"),
    *per_key_flags("--async-", "spec.invocation"),
    Flag(
        "--max-depth",
        "How long a chain of events may be when it reaches this function. 0 is the usual 32.",
        COUNT,
        "spec.maxDepth",
        convert=lambda most: most or None,
    ),
    *(
        Flag(
            f"--async-on-{outcome}{suffix}",
            f"The {receiver} to notify of an async call's {outcome}.",
            value,
            f"spec.invocation.on{outcome.title()}",
            convert=convert,
        )
        for outcome in ("success", "failure")
        for suffix, receiver, value, convert in (
            ("", "function", OPTIONAL_NAME, _to_function),
            ("-topic", "topic", TOPIC, _to_topic),
        )
    ),
)
_STATE = (
    Flag(
        "--state",
        "Give it a keyspace for its state. The next six imply it.",
        SWITCH,
        "spec.state",
        convert=lambda on: {},
    ),
    Flag(
        "--state-keyspace",
        "The keyspace, which functions may share: its own name unless given.",
        Value("NAME"),
        "spec.state.keyspace",
    ),
    Flag(
        "--state-max-keys",
        f"Most keys: {defaults.STATE_KEYS} unless given.",
        COUNT,
        "spec.state.maxKeys",
    ),
    Flag(
        "--state-max-value-bytes",
        f"The largest value: {defaults.STATE_VALUE_BYTES} unless given.",
        COUNT,
        "spec.state.maxValueBytes",
    ),
    Flag(
        "--state-ttl",
        "When a key expires after a write: never unless given.",
        DURATION,
        "spec.state.defaultTTL",
    ),
    Flag(
        "--state-sticky-source",
        "Where a call has its key for sticky routing.",
        one_of("header", "queryparam"),
        "spec.state.sticky.source",
    ),
    Flag(
        "--state-sticky-name",
        "That header's or query parameter's name.",
        Value("NAME"),
        "spec.state.sticky.name",
    ),
)
_RELEASING = (
    Flag(
        "--versioning",
        "auto publishes a version after each change. Both modes delete old versions.",
        one_of("auto", "manual", "off"),
        "spec.versioning.mode",
    ),
    Flag(
        "--retain-versions",
        f"How many versions stay: {defaults.RETAINED_VERSIONS} unless given.",
        POSITIVE,
        "spec.versioning.retain",
    ),
    Flag(
        "--provisioned-concurrency",
        "Instances that stay ready with no calls. 0 turns it off.",
        COUNT,
        "spec.provisionedConcurrency.target",
    ),
    Flag(
        "--provisioned-schedule",
        "Another target on a schedule, as 'name=day;start=0 8 * * *;duration=9h;target=4'.",
        Value("WINDOW"),
        "spec.provisionedConcurrency.windows",
        convert=_windows,
        repeat=True,
    ),
)


# `--flag=false`, "off" or 0 on these removes the section, whatever else is given.
_SECTIONS = {
    "streaming": "streaming",
    "versioning": "versioning",
    "provisioned-concurrency": "provisionedConcurrency",
    "state": "state",
    "expose-as-mcp": "tool",
}

SETTINGS = (*_RUNNING, *_STREAMING, *_READING, *_ASYNC, *_STATE, *_RELEASING, *TOOL, *META)


def settings_patch(call: Call, current: Json | None = None) -> Json:
    for outcome in ("success", "failure"):
        call.at_most_one(f"async-on-{outcome}", f"async-on-{outcome}-topic")
    patch = call.fields()
    for key, section in _SECTIONS.items():
        if call.given(key) and call[key] in (False, "off"):
            put(patch, f"spec.{section}", None)
    add_limits(call, patch, current)
    _add_scale(call, patch, current)
    _add_variables(call, patch, current)
    for kind in ("secrets", "configmaps"):
        # One that stays keeps its mountPath.
        kept = {mount["name"]: mount for mount in dig(current, f"spec.{kind}", ())}
        for mount in dig(patch, f"spec.{kind}", ()):
            mount |= kept.get(mount["name"], {})
    return patch


def _add_scale(call: Call, patch: Json, current: Json | None) -> None:
    was = dig(current, EXECUTION, {})
    executor = call["executortype"] or was.get("ExecutorType", "poolmgr")
    if executor == "poolmgr":
        if call.given("minscale", "maxscale", "targetcpu"):
            raise Invalid(
                "to set target CPU or min/max scale for function, "
                'please specify "--executortype newdeploy"'
            )
        # Only the server knows whether --maxmemory holds: it does on one machine.
        for flag in call.given("mincpu", "maxcpu", "minmemory"):
            call.warn(f"{flag} has no effect on poolmgr; set it on the environment")
        return
    if call.given("concurrency"):
        call.warn(f"--concurrency has no effect on {executor}; use --maxscale")
    least, most = call["minscale"], call["maxscale"]
    if was.get("ExecutorType") != executor:
        least = defaults.MIN_SCALE if least is None else least
        most = most or max(least, 1)
    for field, value in (("MinScale", least), ("MaxScale", most)):
        if value is not None:
            put(patch, f"{EXECUTION}.{field}", value)
    least, most = was.get("MinScale", 0) if least is None else least, most or was["MaxScale"]
    if least > most:
        raise Invalid(f"minscale ({least}) can not be greater than maxscale ({most})")


def _add_variables(call: Call, patch: Json, current: Json | None) -> None:
    if call["env-var"]:
        variables = {variable["name"]: variable for variable in dig(current, "spec.env", ())}
        try:
            changes = edits(call["env-var"])
        except Invalid as error:
            raise Invalid(f"--env-var: {error}") from None
        for name, value in changes.items():
            variables[name] = None if value is None else {"name": name, "value": value}
        put(patch, "spec.env", list(filter(None, variables.values())))
    sources = dig(current, "spec.envFrom", [])
    for kind, field in (("secret", "secretRef"), ("configmap", "configMapRef")):
        if names := call[f"env-from-{kind}"]:
            sources = [source for source in sources if field not in source]
            sources += [{field: reference} for reference in _references(names)]
            put(patch, "spec.envFrom", sources)
