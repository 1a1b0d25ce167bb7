"""Plans: resources boiled down to what routers and the executor act on.

They share the `plans` bucket, so that one version number says how far a router has come. The
controller writes revisions, aliases and routes, and triggers write lanes.
"""

from collections.abc import Mapping
from typing import Any, Literal

from fissile.model.record import Record


class Code(Record):
    # The archive's SHA-256, in hex.
    digest: str
    entrypoint: str = ""
    entrypoint_type: str = ""
    keep_archive: bool = False
    # What a single file was called, for tracebacks.
    filename: str = ""


class File(Record):
    """A large file of a function's, in the archive store."""

    name: str
    digest: str
    # Where it comes from, if it is not stored yet.
    url: str = ""
    unpack: bool = False


class Mount(Record):
    kind: Literal["secret", "configmap"]
    name: str
    path: str = ""


class Variable(Record):
    """A literal value; or one key of `source`; or, with no key, all of them, `name` as prefix."""

    name: str
    value: str = ""
    source: Mount | None = None
    key: str = ""
    optional: bool = False


class NotReady(Record):
    """Why a function cannot start."""

    message: str
    # It will pass by itself, as a first build does, so an HTTP call waits instead of failing.
    passing: bool = False


class Retry(Record):
    attempts: int = 5
    base: float = 0.5
    cap: float = 300
    jitter: bool = True
    # Seconds since the event was due, after which it is not tried again.
    max_age: float | None = None


class Destination(Record):
    """Where an async call's outcome is reported: one of the two."""

    function: str = ""
    topic: str = ""
    # At most one, and only with a function.
    alias: str = ""
    version: str = ""


class Flow(Record):
    """Flow control by key. The rate and the concurrency are each key's."""

    # A path as in filters. An event with nothing there keeps the key that its publisher gave it.
    key: str = ""
    rate: float | None = None
    concurrency: int | None = None
    debounce: float = 0

    @property
    def has_limits(self) -> bool:
        return bool(self.rate or self.concurrency or self.debounce)


class Streaming(Record):
    """Limits in seconds, which replace the timeout of a direct call."""

    idle_timeout: float = 60
    # 0 is no limit.
    max_duration: float = 0


class Keyspace(Record):
    """Where a function keeps its state, and within which limits."""

    name: str
    # Seconds until a value expires, unless it is written with its own. 0 is never.
    default_ttl: float = 0
    max_value_bytes: int = 262_144
    max_keys: int = 10_000
    # Calls with the same value of this header or query parameter prefer the same instance.
    sticky_header: str = ""
    sticky_parameter: str = ""


class Update(Record):
    """A change to a function that waits, while the revision around it serves."""

    # The id of the revision that the function's resources ask for.
    target: str = ""
    # Why it waits, for the status. `detail` is a failed load's traceback.
    reason: str = ""
    message: str = ""
    detail: str = ""
    # False if only a secret, a configmap or the environment has changed.
    own_change: bool = True
    # For the executor to load, at once when `attempt` changes. `loading` until that has an outcome.
    revision: "Revision | None" = None
    attempt: int = 0
    loading: bool = False
    # The user asked to switch without a load. That holds only while `change` is the same.
    unchecked: bool = False
    change: str = ""


class Revision(Record):
    """A function, or one of its versions, as it is to run now. Instances belong to its `id`.

    The id is a hash of the function's code, environment, secrets and settings. Secret values are
    not here; the executor reads them from the resources.
    """

    id: str
    namespace: str
    # The function's, in a version too.
    name: str
    version: str = ""
    # Set in a copy that is kept for runs of a workflow: the id of the original.
    copy_of: str = ""
    uid: str = ""
    resource_version: str = ""

    environment: str = ""
    strategy: Literal["poolmgr", "newdeploy", "container"] = "poolmgr"
    code: Code | None = None
    files: tuple[File, ...] = ()
    mounts: tuple[Mount, ...] = ()
    # Later ones win.
    variables: tuple[Variable, ...] = ()
    obstacle: NotReady | None = None
    # Changes with the values of its secrets and configmaps, and says nothing about them.
    configuration: str = ""
    # An instance has loaded it, so it is given up only for a revision that loads too.
    loaded: bool = False
    update: Update | None = None

    timeout: float = 60
    idle_timeout: float = 120
    specialization_timeout: float = 120
    min_instances: int = 0
    max_instances: int = 500
    retained_instances: int = 0
    calls_per_instance: int = 1
    once_only: bool = False
    # The code is imported once, and instances are forked from that process.
    preload: bool = False
    # Bytes for one instance. 0 is no limit.
    memory_limit: int = 0
    streaming: Streaming | None = None

    publishes: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    workflows: tuple[str, ...] = ()
    async_retry: Retry = Retry(base=1, max_age=6 * 3600)
    on_success: Destination | None = None
    on_failure: Destination | None = None
    async_rate: float | None = None
    async_concurrency: int | None = None
    async_flow: Flow | None = None
    max_depth: int | None = None
    keyspace: Keyspace | None = None

    @property
    def limits_stored_calls(self) -> bool:
        return bool(self.async_rate or self.async_concurrency or self.async_flow)

    @property
    def with_update(self) -> "tuple[Revision, ...]":
        """Itself, and the revision that an instance loads in order to replace it."""
        return (self, self.update.revision) if self.update and self.update.revision else (self,)

    @property
    def needs_session(self) -> bool:
        """Whether its calls get the URL under which they publish and use the router's services."""
        return bool(self.publishes or self.calls or self.workflows or self.keyspace)

    @property
    def key(self) -> str:
        return revision_key(self.namespace, self.name, self.version)


def revision_key(namespace: str, name: str, version: str = "") -> str:
    """No name holds `=`, so a version never takes the key of a function that is named like it."""
    key = f"revisions.{namespace}.{name}"
    return f"{key}={version}" if version else key


class Alias(Record):
    namespace: str
    name: str
    function: str
    # Each version's share of the calls, the primary first.
    weights: dict[str, int]

    @property
    def key(self) -> str:
        return alias_key(self.namespace, self.name)


def alias_key(namespace: str, name: str) -> str:
    return f"aliases.{namespace}.{name}"


class Target(Record):
    """What a trigger calls: a function by name, one of several by weight, or a workflow."""

    namespace: str
    name: str = ""
    weights: dict[str, int] = {}
    # At most one, and only with a name.
    alias: str = ""
    version: str = ""
    # The name is a workflow's. Each call starts a run, whose id is at this path if there is one.
    workflow: bool = False
    run_id: str = ""

    @property
    def key(self) -> str:
        """Of the plan that it names, unless it has weights."""
        if self.workflow:
            return workflow_key(self.namespace, self.name)
        if self.alias:
            return alias_key(self.namespace, self.alias)
        return revision_key(self.namespace, self.name, self.version)

    @property
    def label(self) -> str:
        """As a function URL spells it."""
        pin = self.alias or self.version
        return f"{self.name}:{pin}" if pin else self.name


class WorkflowPlan(Record):
    """What a new run takes from its Workflow."""

    namespace: str
    name: str
    # One of the two. The graph is the spec as JSON.
    function: Target | None = None
    graph: str = ""
    timeout: float | None = None
    # How many finished runs are kept, and for how many seconds. 0 is unset.
    max_count: int = 0
    max_age: float = 0

    @property
    def key(self) -> str:
        return workflow_key(self.namespace, self.name)


def workflow_key(namespace: str, name: str) -> str:
    return f"workflows.{namespace}.{name}"


class Deduplication(Record):
    header: str = ""
    # A path into the JSON body.
    field: str = ""
    # By a CloudEvent's source and id.
    cloudevents: bool = False
    window: float = 24 * 3600


class Cors(Record):
    origins: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    exposed_headers: tuple[str, ...] = ()
    credentials: bool = False
    max_age: int | None = None


class Signature(Record):
    """How a route's requests are signed. Routers read the keys from the secret itself."""

    type: Literal["stripe", "github", "standard-webhooks", "hmac"]
    secret: str
    # The names of the secret's entries to use, if the user gave any.
    keys: tuple[str, ...] = ()
    # Changes with the secret's values, and says nothing about them.
    secret_version: str = ""
    tolerance: float = 300
    header: str = ""
    algorithm: str = "sha256"
    encoding: str = "hex"
    prefix: str = ""


class Route(Record):
    namespace: str
    name: str
    uid: str = ""
    # The older of two routes that fit wins.
    created: float = 0
    host: str = ""
    path: str
    is_prefix: bool = False
    keep_prefix: bool = False
    methods: tuple[str, ...]
    target: Target
    asynchronous: bool = False
    # With neither, each caller chooses by a header.
    synchronous: bool = False
    delay: float = 0
    deduplicate: Deduplication | None = None
    flow: Flow | None = None
    cors: Cors | None = None
    skip_login: bool = False
    signature: Signature | None = None

    @property
    def key(self) -> str:
        return f"routes.{self.namespace}.{self.name}"


LaneKind = Literal["topic", "timer", "watch", "broker", "async"]


class Source(Record):
    """A durable consumer of one subject."""

    stream: str
    subject: str
    consumer: str
    start: int = 1


class Outbox(Record):
    """A stream whose events a bridge sends on to an outside broker."""

    stream: str
    subject: str


class Lane(Record):
    """Delivers each event of a source to a function, and stores what came of it."""

    namespace: str
    kind: LaneKind
    # The trigger's name; for async calls, the function's.
    trigger: str
    # Tells the lane apart from all others, and stays the same through updates and replays.
    id: str
    source: Source
    target: Target
    # The topic that feeds it, if one does.
    topic: str = ""

    method: str = "POST"
    path: str = "/"
    # Sent with each call. An event's own Content-Type wins.
    headers: dict[str, str] = {}

    # None for async calls, which go by their function's policy.
    retry: Retry | None = Retry()
    # Each outcome goes to a built-in topic, to an outbox, or nowhere.
    response_topic: str = ""
    response_outbox: Outbox | None = None
    error_topic: str = ""
    error_outbox: Outbox | None = None

    paused: bool = False
    filter: str = ""
    ordered: bool = False
    # An event with no key takes its CloudEvent's `partitionkey`.
    cloudevents: bool = False
    max_concurrency: int | None = None
    rate: float | None = None
    flow: Flow | None = None
    # None sends each event by itself, not as a batch of one.
    batch_size: int | None = None
    batch_window: float = 0

    # No trigger declares these. A router takes them from other plans.
    # For async calls: the flow control of each route that has its own.
    route_flows: dict[str, Flow] = {}
    max_depth: int | None = None
    has_parked: bool = False

    @property
    def limits_keys(self) -> bool:
        return bool(self.route_flows or (self.flow and self.flow.has_limits))

    @property
    def orders_or_limits_keys(self) -> bool:
        return self.ordered or self.limits_keys

    @property
    def parks(self) -> bool:
        """An outside broker keeps its own backlog, unless the trigger names a key or limits one."""
        return self.orders_or_limits_keys and (self.kind != "broker" or self.flow is not None)

    @property
    def is_keyed(self) -> bool:
        """Parked events need their keys' lines, also when the trigger no longer asks for any."""
        return self.orders_or_limits_keys or self.has_parked

    @property
    def key(self) -> str:
        return f"lanes.{self.kind}.{self.namespace}.{self.trigger}.{self.id}"

    @property
    def exclusive(self) -> bool:
        """Order and limits hold only if a single router serves the lane."""
        return self.is_keyed or self.max_concurrency is not None or self.rate is not None


class Redrive(Record):
    """A lane's second source, for events that come back: redriven, debounced or after parking."""

    lane: str
    source: Source

    @property
    def key(self) -> str:
        return redrive_key(self.lane)


def redrive_key(lane_id: str) -> str:
    return f"redrives.{lane_id}"


class Parking(Record):
    """Present while one of a lane's consumers has a stream of parked events."""

    lane: str
    consumer: str

    @property
    def key(self) -> str:
        return parking_key(self.consumer)


def parking_key(consumer: str) -> str:
    return f"parkings.{consumer}"


class DiskPressure(Record):
    """Present while the bus's disk is nearly full. New events are refused with `message`."""

    message: str


class EventSchema(Record):
    """A JSON Schema that each new event of a topic must fit. A topic may have several."""

    namespace: str
    name: str
    topic: str
    document: dict[str, Any]

    @property
    def key(self) -> str:
        return f"schemas.{self.namespace}.{self.name}"


class CloudEventTopics(Record):
    """The topics with the setting `cloudevents`, so that no publish has to ask the stream."""

    names: frozenset[str] = frozenset()


DISK_PRESSURE_KEY = "shortage"
CLOUDEVENT_TOPICS_KEY = "cloudevents"

Plan = (
    Revision
    | Alias
    | WorkflowPlan
    | Route
    | Lane
    | Redrive
    | Parking
    | DiskPressure
    | CloudEventTopics
    | EventSchema
)

_KINDS: dict[str, type[Plan]] = {
    "revisions": Revision,
    "aliases": Alias,
    "workflows": WorkflowPlan,
    "routes": Route,
    "lanes": Lane,
    "redrives": Redrive,
    "schemas": EventSchema,
    "parkings": Parking,
    DISK_PRESSURE_KEY: DiskPressure,
    CLOUDEVENT_TOPICS_KEY: CloudEventTopics,
}


def decode_plan(key: str, data: bytes) -> Plan | None:
    model = _KINDS.get(key.partition(".")[0])
    return model.model_validate_json(data) if model else None


def reads_cloudevents(plans: Mapping[str, Plan], topic: str) -> bool:
    found = plans.get(CLOUDEVENT_TOPICS_KEY)
    return type(found) is CloudEventTopics and topic in found.names
