"""What a watch trigger may say."""

import pytest

from fissile.kube.kinds import EVENTS, PODS, Kind
from fissile.model.errors import Invalid
from fissile.model.resources.selectors import parse_fields
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.triggers.kubewatcher.scope import Scope


def parse(**spec):
    document = {
        "apiVersion": "fission.io/v1",
        "kind": "KubernetesWatchTrigger",
        "metadata": {"name": "w"},
        "spec": {"type": "pod", "functionref": {"name": "f"}} | spec,
    }
    return KubernetesWatchTrigger.parse(document)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        *(
            ({"selector": text}, "not part of a label selector")
            for text in (
                "a in (b",
                "a in b",
                "a=b,",
                "a=b c",
                "=b",
                "a=b&watch=1",
                "a in (b c)",
                "é",
            )
        ),
        *(
            ({"fieldSelector": text}, "not part of a field selector")
            for text in ("a", "a=b=c", "a in (b)", "a=b\\", "a=\n", ",")
        ),
        ({"selector": "(" * 5000}, "at most 4096"),
        ({"labelselector": {"a": "b,c=d"}}, "cannot be a label"),
        ({"changed": "a[*]"}, "changed"),
        ({"events": ["created"]}, "ADDED"),
        ({"filter": "data.a =="}, "expected a value"),
        ({"start": "later"}, "earliest"),
    ],
)
def test_bad_input_is_refused_with_its_cause(spec, cause):
    with pytest.raises(Invalid, match=cause):
        parse(**spec)


def test_a_field_value_may_hold_escaped_punctuation():
    first, second = parse_fields(r"a.b=x\,y\=\\,c!=")
    assert (first.key, first.values) == ("a.b", {"x,y=\\"})
    assert (second.values, second.negated) == ({""}, True)


@pytest.mark.parametrize(
    ("kind", "selector", "body"),
    [
        (EVENTS, "source=kubelet", {"source": {"component": "kubelet"}}),
        (EVENTS, "source=kubelet", {"source": {}, "reportingComponent": "kubelet"}),
        (Kind("batch/v1", "Job", "jobs"), "status.successful!=0", {"status": {"succeeded": 2}}),
        (PODS, "spec.hostNetwork=true", {"spec": {"hostNetwork": True}}),
    ],
)
def test_fields_that_are_not_plain_text_at_their_own_path(kind, selector, body):
    scope, bare = Scope(kind, "", fields=selector), kind.type_fields | {"metadata": {}}
    assert scope.selects(bare | body)
    assert not scope.selects(bare)
