import copy
import random
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import orjson
import pytest
import yaml

from fissile.model.errors import Invalid
from fissile.model.resources.base import Condition, with_condition
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import BY_KIND, BY_PLURAL, parse_resource
from tests.resources.documents import SPECS, document, parsed, refusal

MANIFESTS = list(yaml.safe_load_all(Path(__file__).with_name("manifests.yaml").read_text()))
each_manifest = pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda found: found["kind"])


def leaves(value, path=()):
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def assert_reads_back(resource):
    kind = type(resource)
    assert kind.model_validate_json(orjson.dumps(resource.to_json())) == resource
    assert kind.model_validate_json(resource.model_dump_json()) == resource


def test_the_manifests_cover_every_kind():
    assert {manifest["kind"] for manifest in MANIFESTS} == set(BY_KIND)
    assert BY_PLURAL["functionaliases"] is BY_KIND["FunctionAlias"]
    assert len(BY_PLURAL) == len(BY_KIND)


@each_manifest
def test_every_field_comes_back_as_it_was_written(manifest):
    resource, warnings = parse_resource(manifest)
    assert warnings == []
    written = dict(leaves(resource.to_json()))
    assert {path: written.get(path) for path, _ in leaves(manifest)} == dict(leaves(manifest))


@pytest.mark.parametrize("written", MANIFESTS + [document(kind) for kind in SPECS])
def test_what_is_stored_reads_back_the_same(written):
    resource, _ = parse_resource(written)
    assert_reads_back(resource)
    assert parse_resource(resource.to_json()) == (resource, [])


@each_manifest
def test_any_damage_is_refused_cleanly_or_can_be_stored(manifest):
    loop = {}
    loop["again"] = loop
    junk = [None, "", "x", "\ud800", "a\nb", -1, 0, 2**70, 1.5, float("nan"), True, b"\xff", loop]
    junk += [[], [None], [[1]], [{}], {}, {1: 2}, {"name": []}, {"name": "a"}, date(2026, 1, 2)]
    places = sorted({p[:n] for p, _ in leaves(manifest) for n in range(1, len(p) + 1)}, key=str)
    rng = random.Random(1)
    refused = 0
    for *parents, last in places:
        for value in rng.sample(junk, 12):
            damaged = holder = copy.deepcopy(manifest)
            for step in parents:
                holder = holder[step]
            holder[last] = value
            try:
                resource, warnings = parse_resource(damaged)
            except Invalid as error:
                refused += 1
                orjson.dumps(str(error))
            else:
                stored = orjson.dumps([resource.to_json(), warnings])
                again = type(resource).model_validate(orjson.loads(stored)[0])
                assert again.to_json() == resource.to_json()
    assert refused > len(places)


@pytest.mark.parametrize("written", [None, "text", [1], 5, {}, {"metadata": "x"}])
def test_something_that_is_no_resource_is_refused(written):
    with pytest.raises(Invalid, match="function is invalid"):
        Function.parse(written)


def test_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(Invalid, match=r"unknown kind 'Funktion'.*Function,"):
        parse_resource({"kind": "Funktion"})


def test_keys_match_in_any_case_except_in_free_maps():
    function, warnings = Function.parse(
        {
            "Metadata": {"NAME": "hello", "Namespace": "shop", "Labels": {"App": "a", "app": 2}},
            "SPEC": {
                "Environment": {"Name": "python"},
                "Package": {"PackageRef": {"name": "code"}},
                "Concurrency": 7,
                "invokestrategy": {"executionstrategy": {"minscale": 2}},
            },
        }
    )
    assert warnings == []
    assert function.key == "functions.shop.hello"
    assert function.metadata.labels == {"App": "a", "app": "2"}
    assert (function.spec.concurrency, function.spec.execution.min_scale) == (7, 2)


def test_the_last_spelling_of_a_key_counts():
    function, warnings = Function.parse(document("Function", concurrency=1, Concurrency=2))
    assert function.spec.concurrency == 2
    assert warnings == ["spec.concurrency is given twice; the last one counts"]


def test_unknown_keys_are_named():
    written = document("Function", concurency=2, secrets=[{"name": "db", "colour": "red"}])
    written["metadata"]["managedFields"] = [{"manager": "kubectl"}]
    assert Function.parse(written)[1] == [
        "unknown field spec.concurency is ignored; did you mean concurrency?",
        "unknown field spec.secrets[0].colour is ignored",
    ]


def test_stored_json_from_a_later_release_is_readable():
    function = parsed("Function")
    stored = function.to_json()
    stored["spec"]["addedLater"] = 1
    assert Function.model_validate_json(orjson.dumps(stored)) == function


@pytest.mark.parametrize(
    ("kind", "placeholders"),
    [
        ("Package", {"source": {"checksum": {}}, "deployment": {"type": "literal", "url": ""}}),
        ("Environment", {"builder": {"container": {"name": "", "resources": {}}}, "resources": {}}),
        ("HTTPTrigger", {"method": "", "prefix": "", "ingressconfig": {"annotations": None}}),
        ("TimeTrigger", {"functionref": {"name": "hello", "functionweights": None}, "method": ""}),
        ("MessageQueueTrigger", {"metadata": None, "podspec": {"containers": None}, "secret": ""}),
        ("Function", {"secrets": None, "functionTimeout": 0, "concurrency": 0, "streaming": None}),
        ("Function", {"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": ""}}}),
    ],
)
def test_placeholders_mean_unset(kind, placeholders):
    written = document(kind, **placeholders)
    written["metadata"] |= {"creationTimestamp": None, "namespace": ""}
    assert parse_resource(written) == (parsed(kind), [])


def test_an_empty_section_still_turns_its_feature_on():
    function = parsed("Function", versioning={}, streaming={})
    assert (function.spec.versioning.retain, function.spec.streaming.protocol) == (10, "auto")
    assert_reads_back(function)
    assert parsed("Function").spec.versioning is None


def test_references_get_the_namespace_of_their_owner():
    function, _ = Function.parse(document("Function", secrets=["db"]), namespace="shop")
    spec = function.spec
    parts = [function, spec.environment, spec.package.package_ref, spec.secrets[0]]
    assert [part.namespace for part in parts] == ["shop"] * 4


def test_the_short_form_of_a_function():
    package = {"type": "git", "url": "https://example.test/a.git", "subpath": "/", "ref": "v1"}
    function = parsed("Function", environment="python", package=package | {"functionName": "a.b"})
    assert function.spec.environment.name == "python"
    assert function.spec.package.source.to_json() == package
    assert function.spec.package.function_name == "a.b"
    assert_reads_back(function)


def test_parsing_leaves_the_document_alone():
    before = copy.deepcopy(MANIFESTS)
    for manifest in MANIFESTS:
        parse_resource(manifest, namespace="default")
    assert before == MANIFESTS


def test_all_problems_are_listed_with_their_paths():
    with pytest.raises(Invalid) as refused:
        parsed("Function", concurrency="many", retainPods=-1)
    assert str(refused.value) == (
        "function 'hello-v1' is invalid:\n"
        "* spec.concurrency: must be a whole number, without quotes\n"
        "* spec.retainPods: must be greater than or equal to 0"
    )


@pytest.mark.parametrize("field", ["name", "namespace"])
@pytest.mark.parametrize("text", ["a.b", "A", "a b", "a\n", "*", "../a", "a" * 64])
def test_a_name_is_safe_as_part_of_a_key(field, text):
    written = document("TimeTrigger")
    written["metadata"][field] = text
    assert list(refusal(written)) == [f"metadata.{field}"]


def test_a_condition_keeps_its_time_until_its_status_changes():
    monday, tuesday = (datetime(2026, 1, day, tzinfo=UTC) for day in (5, 6))
    other = Condition(type="Other", status="Unknown")
    first = with_condition([other], Condition(type="Ready", status="False", reason="A"), monday)
    same = with_condition(first, Condition(type="Ready", status="False", reason="B"), tuesday)
    changed = with_condition(same, Condition(type="Ready", status=True), tuesday)
    assert (same[1].reason, same[1].last_transition_time) == ("B", monday)
    assert changed == (other, Condition(type="Ready", status="True", last_transition_time=tuesday))


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("durations", {"pydantic", "orjson"}),
        ("languages", {"pydantic", "orjson"}),
        ("kinds", {"re2", "apscheduler", "nats"}),
    ],
)
def test_imports_stay_light(module, heavy):
    code = f"import sys, fissile.model.resources.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not heavy & set(loaded)
