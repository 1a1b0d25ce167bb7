"""The smallest valid document of each kind, for tests to vary."""

import pytest

from fissile.model.resources.kinds import parse_resource
from fissile.model.resources.problems import InvalidResource, format_path

DIGEST = "ab" * 32
TO_HELLO = {"type": "name", "name": "hello"}
FUNCTION = {"environment": {"name": "python"}, "package": {"packageref": {"name": "hello-pkg"}}}
SPECS = {
    "Environment": {"version": 3, "runtime": {"image": "fission/python-env"}},
    "Package": {"environment": {"name": "python"}},
    "Function": FUNCTION,
    "HTTPTrigger": {"functionref": TO_HELLO, "relativeurl": "/hello", "methods": ["GET"]},
    "TimeTrigger": {"functionref": TO_HELLO, "cron": "@daily"},
    "MessageQueueTrigger": {"functionref": TO_HELLO, "topic": "words.in"},
    "KubernetesWatchTrigger": {"functionref": TO_HELLO, "type": "pod"},
    "TopicSchema": {"topic": "orders", "schema": {"type": "object"}},
    "CanaryConfig": {"trigger": "route", "newfunction": "new", "oldfunction": "old"},
    "WorkflowRun": {"workflowRef": "flow", "input": {}},
    "Workflow": {"startAt": "done", "states": {"done": {"type": "Succeed"}}},
    "FunctionAlias": {"functionName": "other", "version": "other-v1"},
    "FunctionVersion": {
        "functionName": "hello",
        "functionUID": "1234",
        "functionGeneration": 1,
        "sequence": 1,
        "snapshot": FUNCTION,
        "packageDigest": f"sha256:{DIGEST}",
        "publishedAt": "2026-01-02T03:04:05Z",
    },
}


def document(kind, **spec):
    return {"kind": kind, "metadata": {"name": "hello-v1"}, "spec": SPECS[kind] | spec}


def parsed(kind, **spec):
    return parse_resource(document(kind, **spec))[0]


def refusal(written):
    """The message for each field that is refused, by its path."""
    with pytest.raises(InvalidResource) as refused:
        parse_resource(written)
    return {format_path(problem.path): problem.message for problem in refused.value.problems}
