"""What the API server refuses and how it merges lists, where Fission's CRDs do.

Each rule repeats one of the models', so the API server refuses nothing that would have run. A
placeholder such as "" or {} means unset, and must pass.
"""

from itertools import accumulate

from fissile.kube.kinds import Object
from fissile.model.resources.archive import Archive, Checksum
from fissile.model.resources.base import Status
from fissile.model.resources.environment import Builder, EnvironmentSpec, Runtime
from fissile.model.resources.exposure import CorsConfig, IngressConfig, RouteConfig
from fissile.model.resources.features import ProvisionedConcurrency, Sticky, Streaming, Versioning
from fissile.model.resources.function import ExecutionStrategy, FunctionSpec, InvokeStrategy
from fissile.model.resources.http_trigger import RESERVED_PATHS, HTTPTriggerSpec
from fissile.model.resources.model import Model
from fissile.model.resources.package import PackageStatus
from fissile.model.resources.references import FunctionRef
from fissile.model.resources.versions import FunctionAliasSpec, FunctionVersionSpec

# What is added to the schema of each of a model's fields, and under "" to the model's own.
Additions = dict[type[Model], dict[str, Object]]

_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SET = {"x-kubernetes-list-type": "set"}
# It stands for the model's own list of choices.
CHOICES: Object = {"enum": []}


def _rules(*rules: tuple[str, str]) -> Object:
    return {"x-kubernetes-validations": [{"rule": rule, "message": text} for rule, text in rules]}


def _is(path: str, test: str = "") -> str:
    """Whether the field is there, and passes the test."""
    steps = accumulate(path.split("."), lambda parent, name: f"{parent}.{name}")
    terms = [f"has(self.{step})" for step in steps] + ([f"self.{path}{test}"] if test else [])
    return f"({' && '.join(terms)})"


def _given(path: str) -> str:
    return _is(path, " != ''")


def _never(*terms: str) -> str:
    return f"!({' && '.join(terms)})"


def _keyed_by(key: str) -> Object:
    return {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": [key],
        "items": {"type": "object", "required": [key]},
    }


def _refused(field: str, kind: str) -> Object:
    unset = "!self" if kind == "boolean" else "self == ''"
    message = f"{field} is not allowed, as it would reach outside the function's pod; remove it"
    return {field: {"type": kind} | _rules((unset, message))}


_POD = {
    "properties": _refused("hostNetwork", "boolean")
    | _refused("hostPID", "boolean")
    | _refused("hostIPC", "boolean")
    | _refused("serviceAccount", "string")
    | _refused("serviceAccountName", "string")
}
_CAPABILITY = {"type": "string", "enum": ["NET_BIND_SERVICE"]}
_SECURITY = (
    _refused("privileged", "boolean")
    | _refused("allowPrivilegeEscalation", "boolean")
    | {"capabilities": _OPEN | {"properties": {"add": {"type": "array", "items": _CAPABILITY}}}}
)
_CONTAINER = {"properties": {"securityContext": _OPEN | {"properties": _SECURITY}}}
_EXECUTOR = "InvokeStrategy.ExecutionStrategy.ExecutorType"
_DEPLOYED = " in ['newdeploy', 'container']"
_GATEWAY = _is("provider", " == 'gateway'")
_OUTER_PATH = _rules(("self == '' || self.startsWith('/')", "must start with /"))
_ROUTE_PATH = _rules(
    ("self == '' || self.startsWith('/')", "must start with /"),
    ("self != '/'", "url with only root path is not allowed"),
    ("!self.matches('/[.][.](/|$)')", "must not have a '..' segment"),
    (
        f"!(self in {sorted(RESERVED_PATHS)} || self.startsWith('/fission-function/'))",
        "belongs to the router; choose another path",
    ),
)
_PERCENT = {"minimum": 0, "maximum": 100}

RULES: Additions = {
    Status: {"conditions": _keyed_by("type")},
    # Fission's `spec apply --wait` takes a package with no status for one that is built.
    PackageStatus: {"": {"default": {}}, "buildstatus": {"default": "pending"}},
    Archive: {"type": CHOICES},
    Checksum: {"type": CHOICES},
    Runtime: {"podspec": _POD, "container": _CONTAINER},
    Builder: {"podspec": _POD, "container": _CONTAINER},
    EnvironmentSpec: {
        "version": {"minimum": 1, "maximum": 3}
        | _rules(("self == oldSelf", "cannot change; delete the environment and create it again")),
        "poolsize": {"minimum": 0},
        "terminationGracePeriod": {"minimum": 0},
        "allowedFunctionsPerContainer": CHOICES,
    },
    FunctionSpec: {
        "": _rules(
            (
                _never(_is(_EXECUTOR, " == 'container'"), "!has(self.podspec)"),
                "podspec is required for the container executor",
            ),
            (
                _never(_is(_EXECUTOR, _DEPLOYED), _is("provisionedConcurrency.target")),
                "provisionedConcurrency needs poolmgr; here, use MinScale",
            ),
        ),
        "podspec": _POD,
    },
    InvokeStrategy: {"StrategyType": CHOICES},
    ExecutionStrategy: {
        "": _rules(
            (
                _never(_is("ExecutorType", _DEPLOYED), "!" + _is("MaxScale", " > 0")),
                "MaxScale must be at least 1",
            ),
            (
                _never(
                    _is("ExecutorType", _DEPLOYED),
                    _is("MinScale"),
                    _is("MaxScale", " < self.MinScale"),
                ),
                "MaxScale must be at least MinScale",
            ),
        ),
        "ExecutorType": CHOICES,
        "MinScale": {"minimum": 0},
        "TargetCPUPercent": _PERCENT,
    },
    ProvisionedConcurrency: {
        "target": {"minimum": 1},
        "windows": _keyed_by("name") | {"maxItems": 32},
    },
    Streaming: {"protocol": CHOICES},
    Sticky: {"source": CHOICES},
    Versioning: {"mode": CHOICES, "retain": {"minimum": 1}},
    FunctionVersionSpec: {
        "": _rules(("self == oldSelf", "a function version cannot change; publish a new one")),
        "sequence": {"minimum": 1},
    },
    FunctionAliasSpec: {
        "": _rules(
            (
                f"{_given('version')} != {_given('packageDigest')}",
                "give exactly one of version and packageDigest",
            ),
            (
                f"!has(self.weight) || {_given('secondaryVersion')}",
                "weight needs a secondaryVersion to take the rest",
            ),
            (
                _never(_given("version"), _is("secondaryVersion", " == self.version")),
                "secondaryVersion must differ from version",
            ),
        ),
        "weight": _PERCENT,
    },
    FunctionRef: {"type": CHOICES},
    HTTPTriggerSpec: {
        "": _rules(
            (
                f"{_given('relativeurl')} || {_given('prefix')}",
                "relativeurl is required, unless a prefix is given",
            )
        ),
        "relativeurl": _ROUTE_PATH,
        "prefix": _ROUTE_PATH,
        "invocationMode": CHOICES,
    },
    CorsConfig: {
        "": _rules(
            (
                _never(
                    _is("allowCredentials", " == true"),
                    _is("allowOrigins"),
                    "'*' in self.allowOrigins",
                ),
                "allowCredentials cannot go with the origin *; list the origins",
            )
        )
    },
    IngressConfig: {"path": _OUTER_PATH},
    RouteConfig: {
        "": _rules(
            (
                _never(_GATEWAY, "!" + _is("gateway.parentRefs", ".size() > 0")),
                "gateway.parentRefs is required for the gateway provider",
            ),
            (
                _never(_GATEWAY, _given("tls")),
                "tls is for ingress; set TLS on the Gateway's listener",
            ),
        ),
        "provider": CHOICES,
        "path": _OUTER_PATH,
    },
}

# Kubernetes merges only lists of unique, uniform items. These would refuse `secrets: [db]`, and a
# secret at two paths, both of which run. So they are not in the chart's CRDs.
MERGED_LISTS: Additions = {
    FunctionSpec: {"secrets": _keyed_by("name"), "configmaps": _keyed_by("name")},
    HTTPTriggerSpec: {"methods": _SET},
    CorsConfig: dict.fromkeys(
        ("allowOrigins", "allowMethods", "allowHeaders", "exposeHeaders"), _SET
    ),
    RouteConfig: {"hostnames": _SET},
}
