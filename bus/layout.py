"""The streams and buckets that Fissile keeps, and the version of their format."""

import secrets

from fissile.bus.jetstream import SECOND, JetStream, Json
from fissile.bus.kv import Bucket
from fissile.model.errors import Full, NewerFormat, NotFound, Unavailable
from fissile.model.record import Record

FORMAT = 1

HOUR = 3600
DAY = 24 * HOUR
GIB = 1 << 30

EVENTS = "FISSILE_EVENTS"
WORK = "FISSILE_WORK"
TICKS = "FISSILE_TICKS"
SCHEDULE = "FISSILE_SCHEDULE"
SCHEDULE_CLAIMS = "FISSILE_SCHEDULE_CLAIMS"
SCHEDULE_INDEX = "FISSILE_SCHEDULE_INDEX"
WATCHES = "FISSILE_WATCHES"
WATCHED = "FISSILE_WATCHED"
DEAD = "FISSILE_DEAD"
RESULTS = "FISSILE_RESULTS"
JOURNALS = "FISSILE_JOURNALS"
INBOX = "FISSILE_INBOX"
RUNS = "FISSILE_RUNS"
RECEIPTS = "FISSILE_RECEIPTS"
BUILDS = "FISSILE_BUILDS"
COUNTS = "FISSILE_COUNTS"
RECORDS = "FISSILE_RECORDS"
LOGS = "FISSILE_LOGS"
BLOBS = "OBJ_fissile_blobs"
ARCHIVES = "OBJ_fissile_archives"

# Each of our streams takes at most this fraction of the room that the server has left.
_HEADROOM = 24

MEMBER_LIFETIME = 10
RESULT_LIFETIME = DAY

# Each bucket, and after how many seconds a key expires.
BUCKETS = {
    "meta": 0,
    "resources": 0,
    "plans": 0,
    "instances": 0,
    "leases": 0,
    "members": MEMBER_LIFETIME,
    "attempts": 15 * DAY,
    "claims": 7 * DAY,
    "builds": 7 * DAY,
}


class Installation(Record):
    format: int
    # Signs what components must be able to trust after it has passed through users' hands.
    key: bytes


def _bucket(name: str) -> Json:
    lifetime = BUCKETS[name]
    return {
        "name": f"KV_fissile_{name}",
        "subjects": [f"$KV.fissile_{name}.>"],
        "max_msgs_per_subject": 1,
        "max_age": lifetime * SECOND,
        "allow_rollup_hdrs": True,
        "discard": "new",
    }


def _object_store(stream: str) -> Json:
    name = stream.removeprefix("OBJ_")
    return {
        "name": stream,
        "subjects": [f"$O.{name}.C.>", f"$O.{name}.M.>"],
        "allow_rollup_hdrs": True,
        "discard": "new",
    }


def _events(name: str, prefix: str, size: int) -> Json:
    return {
        "name": name,
        "subjects": [f"fissile.{prefix}.>"],
        "max_bytes": size,
        "discard": "new",
        "duplicate_window": HOUR * SECOND,
    }


def _reports(name: str, prefix: str, size: int) -> Json:
    return _events(name, prefix, size) | {"discard": "old", "duplicate_window": 300 * SECOND}


_STREAMS = (
    *(_bucket(name) for name in BUCKETS),
    # It is nearly always empty, and a limit in bytes would be set aside from a small server's room.
    {
        "name": EVENTS,
        "subjects": ["fissile.queues.>"],
        "retention": "workqueue",
        "max_msgs": 200_000,
        "max_msgs_per_subject": 1,
        "max_age": 7 * DAY * SECOND,
        "duplicate_window": 60 * SECOND,
    },
    _events(WORK, "work", 4 * GIB) | {"retention": "workqueue"},
    _events(TICKS, "ticks", GIB),
    _events(SCHEDULE, "schedule", 4 * GIB) | {"max_msgs_per_subject": 1},
    # Neither has a limit in bytes, so that a full schedule can still drain.
    {
        "name": SCHEDULE_CLAIMS,
        "subjects": ["fissile.schedule-claims.*"],
        "max_msgs": 200_000,
        "max_age": DAY * SECOND,
    },
    {"name": SCHEDULE_INDEX, "subjects": ["fissile.schedule-index.*"], "allow_rollup_hdrs": True},
    _events(WATCHES, "watches", GIB) | {"retention": "workqueue"},
    _events(WATCHED, "watched", GIB) | {"max_msgs_per_subject": 1},
    _events(DEAD, "dead", 4 * GIB) | {"max_msgs_per_subject": 1},
    _events(RESULTS, "results", 4 * GIB)
    | {"max_msgs_per_subject": 1, "max_age": RESULT_LIFETIME * SECOND, "discard": "old"},
    _events(JOURNALS, "journals", 16 * GIB),
    _events(INBOX, "inbox", GIB) | {"retention": "workqueue", "duplicate_window": 60 * SECOND},
    # It grows only with the journals, which have a limit.
    {"name": RUNS, "subjects": ["fissile.runs.>"], "max_msgs_per_subject": 1},
    _events(BUILDS, "builds", GIB // 4) | {"discard": "old", "allow_rollup_hdrs": True},
    _reports(COUNTS, "counts", GIB // 32) | {"max_age": DAY * SECOND},
    # The limit on one subject keeps a busy function from pushing out the others' records.
    _reports(RECORDS, "records", GIB // 16)
    | {"max_age": 7 * DAY * SECOND, "max_msgs": 50_000, "max_msgs_per_subject": 5_000},
    _reports(LOGS, "logs", GIB) | {"max_age": 7 * DAY * SECOND},
    # With a limit it could fill, and the janitor needs room in it to make room.
    {"name": RECEIPTS, "subjects": ["fissile.receipts.>"], "max_msgs_per_subject": 1},
    _object_store(BLOBS) | {"max_bytes": 16 * GIB},
    _object_store(ARCHIVES),
)


async def prepare(jetstream: JetStream, meta: Bucket) -> Installation:
    """Makes what is missing. Data from a later release is refused before anything is touched."""
    try:
        return await _prepare(jetstream, meta)
    except NotFound as error:
        raise Unavailable(f"the bus is not available: it is still starting ({error})") from error


async def _prepare(jetstream: JetStream, meta: Bucket) -> Installation:
    await jetstream.ensure_stream(_bucket("meta"))
    fresh = Installation(format=FORMAT, key=secrets.token_bytes(32))
    installation = (
        await meta.change("installation", Installation, lambda old: old or fresh) or fresh
    )
    if installation.format > FORMAT:
        raise NewerFormat(
            f"the stored data has format {installation.format}, and this Fissile reads up to "
            f"{FORMAT}; upgrade Fissile"
        )
    present = set((await jetstream.call("STREAM.NAMES"))["streams"] or ())
    for config in _STREAMS:
        if config["name"] not in present:
            await create_stream(jetstream, config)
        elif jetstream.replicas > 1:
            # A cluster lists a stream that another component is making before the stream answers.
            await jetstream.stream(config["name"])
    return installation


async def create_stream(jetstream: JetStream, config: Json) -> None:
    """A server sets each stream's limit aside. On a small one, ours must leave room for topics."""
    name, size = config["name"], config.get("max_bytes")
    if size is None:
        await jetstream.ensure_stream(config)
        return
    try:
        created = await jetstream.ensure_stream(config | {"max_bytes": size * _HEADROOM})
    except Full:
        # Topics may have taken all of it before an upgrade added this stream.
        await jetstream.ensure_stream(config | {"max_bytes": -1})
        return
    if created:
        granted = (await jetstream.stream(name))["config"]["max_bytes"]
        await jetstream.change_stream(name, {"max_bytes": granted // _HEADROOM})
