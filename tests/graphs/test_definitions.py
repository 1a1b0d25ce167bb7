"""What a Workflow may say: its states, rules and paths."""

import random

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.choices import Rule
from fissile.model.resources.json_paths import ABSENT, Path
from fissile.model.resources.workflow import Workflow
from tests.graphs.specs import SUCCEED, choice, each, graph, parallel, task, wait, workflow
from tests.resources.documents import refusal

ONE = graph(a=task())
TO_B = {"variable": "$.x", "isNull": True, "next": "b"}


def choosing(**rule):
    return graph(a=choice({"next": "b"} | rule), b=SUCCEED)


@pytest.mark.parametrize(
    ("spec", "field", "cause"),
    [
        ({"timeout": "1h"}, "startAt", "is required, unless function"),
        (ONE | {"function": "f"}, "startAt", "is for a graph"),
        (ONE | {"startAt": "b"}, "startAt", "no state 'b' here; the states are a"),
        (graph(a=task(next="c")), "states.a.next", "no state 'c'"),
        (graph(a=task(), b=SUCCEED), "states.b", "nothing leads to it"),
        (graph(a=task(next="a")), "states", "none ends"),
        (graph(a=task(next="a", end=True)), "states.a.next", "exactly one of next and"),
        (graph(a={"type": "Task", "end": True}), "states.a.function", "is required in a Task"),
        (graph(a={"type": "Pass"}), "states.a.type", "'Task', 'Choice'"),
        (graph(a=SUCCEED | {"next": "a"}), "states.a.next", "does not apply to a Succeed"),
        (graph(a=wait()), "states.a.duration", "or else signal"),
        (graph(a=wait(duration="1s", signal="go")), "states.a.duration", "Wait with a signal"),
        (graph(a=wait(duration="3 days")), "states.a.duration", "not a duration"),
        (graph(a=task(retry={"maxAttempts": 11})), "states.a.retry.maxAttempts", "10"),
        (
            graph(a=task(retry={"backoffBase": "2s", "backoffCap": "1s"})),
            "states.a.retry.backoffCap",
            "at least backoffBase",
        ),
        (graph(a=task(inputPath="order")), "states.a.inputPath", "must start with $"),
        (graph(a=task(inputPath="$.a[")), "states.a.inputPath", "bad JSONPath"),
        (graph(a=task(inputPath="$[?@.a =~ /x/]")), "states.a.inputPath", "match() or search()"),
        (graph(a=task(resultPath="$.a[*]")), "states.a.resultPath", "several places"),
        (
            graph(a=task(catch=[{"errorType": "E", "next": "a"}] * 2)),
            "states.a.catch[1].errorType",
            "caught above",
        ),
        (graph(a=parallel(ONE, retry={"maxAttempts": 2})), "states.a.retry", "does not apply"),
        (graph(a=parallel(*[ONE] * 11)), "states.a.branches", "at most 10"),
        (graph(a=each(ONE, branches=[ONE, ONE])), "states.a.branches", "exactly one"),
        (graph(a=each(graph(b=each(ONE)))), "states.a.branches[0].states.b.type", "cannot hold"),
        (
            graph(a=each(graph(b=task(next="a")))),
            "states.a.branches[0].states.b.next",
            "no state 'a' here",
        ),
        (graph(**{f"s{i}": SUCCEED for i in range(101)}), "states", "between 1 and 100"),
        (
            graph(a=each(graph(**{f"s{i}": SUCCEED for i in range(21)}))),
            "states.a.branches[0].states",
            "between 1 and 20",
        ),
        ({"startAt": "a", "states": {"a/b": SUCCEED}}, "states['a/b']", "a state's name"),
        (graph(**{"7": task(next="8")}), "states[7].next", "no state '8'"),
        (choosing(variable="$.x"), "states.a.choices[0]", "exactly one of stringEquals"),
        (choosing(isNull=True), "states.a.choices[0].variable", "is required"),
        (choosing(**TO_B, **{"not": TO_B}), "states.a.choices[0]", "or else one of and"),
        (
            choosing(variable="$.x", numericEquals="lots"),
            "states.a.choices[0].numericEquals",
            "must be a number",
        ),
        (graph(a=wait(duration=30)), "states.a.duration", "30 has no unit"),
    ],
)
def test_a_refusal_names_the_state_and_the_field(spec, field, cause):
    assert cause in refusal(workflow(spec))[f"spec.{field}"]


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        (graph(a=task(retries=3)), "unknown field spec.states.a.retries"),
        (graph(a=each(ONE, "$.items[*]")), "spec.states.a.itemsPath may match several"),
        (
            graph(a=each(ONE, catch=[{"errorType": "SoldOut", "next": "b"}]), b=SUCCEED),
            "spec.states.a.catch never gets SoldOut",
        ),
        (
            graph(a=task(catch=[{"errorType": "Fission.TimeOut", "next": "b"}]), b=SUCCEED),
            "there is no error Fission.TimeOut; did you mean Fission.Timeout?",
        ),
        (graph(a=wait(duration="3d")), "waits 3d, but a run times out after 24h"),
        (
            graph(a=task(catch=[{"errorType": it, "next": "a"} for it in ("Fission.All", "E")])),
            "nothing after Fission.All",
        ),
    ],
)
def test_what_will_not_do_as_it_seems_gets_a_warning(spec, warning):
    (found,) = Workflow.parse(workflow(spec))[1]
    assert warning in found


@pytest.mark.parametrize(
    ("comparison", "holds_for", "fails_for"),
    [
        ({"stringEquals": ""}, [""], [None, ABSENT, 0, "a"]),
        ({"stringEquals": "1"}, ["1"], [1]),
        ({"numericEquals": 1}, [1, 1.0], [True, "1", ABSENT]),
        ({"numericEquals": 0.1}, [0.1], [0.2]),
        ({"numericEquals": "100m"}, [0.1], [100]),
        ({"numericEquals": 2**53 + 1}, [2**53 + 1], [2**53]),
        ({"numericGreaterThan": "1Ki"}, [1025], [1024, "2000", None]),
        ({"numericLessThan": "1e3"}, [999.5, -1], [1000, False, ABSENT]),
        ({"booleanEquals": False}, [False], [0, None, ABSENT, True]),
        ({"isPresent": True}, [None, 0], [ABSENT]),
        ({"isPresent": False}, [ABSENT], [None]),
        ({"isNull": True}, [None], [0, ABSENT]),
        ({"isNull": False}, [0, ABSENT], [None]),
    ],
)
def test_comparisons(comparison, holds_for, fails_for):
    written, _ = Workflow.parse(workflow(choosing(variable="$.x", **comparison)))
    (rule,) = Workflow.model_validate(written.to_json()).spec.states["a"].choices
    results = [rule.holds({} if x is ABSENT else {"x": x}) for x in holds_for + fails_for]
    assert results == [True] * len(holds_for) + [False] * len(fails_for)


def test_and_or_and_not():
    a, b = ({"variable": f"$.{name}", "booleanEquals": True} for name in "ab")
    documents = [{"a": x, "b": y} for x in (True, False) for y in (True, False)]
    for combined, wanted in [
        ({"and": [a, b]}, [1, 0, 0, 0]),
        ({"or": [a, b]}, [1, 1, 1, 0]),
        ({"not": a}, [0, 0, 1, 1]),
    ]:
        assert list(map(Rule.model_validate(combined | {"next": "n"}).holds, documents)) == wanted


ORDER = {
    "first-name": "Zoë",
    "a.b": 1,
    "note": '{"x": 1}',
    "items": [{"n": 1}, {"n": 5, "s": "ab"}],
}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$", ORDER),
        ("$.first-name", "Zoë"),
        ("$['a.b']", 1),
        ("$.items[-1].n", 5),
        ("$.items[*].n", 1),
        ("$..s", "ab"),
        ("$.items[?(@.n > 2)].n", 5),
        ("$.items[?match(@.s, 'a.')].n", 5),
        ("$.items[?match(@.s, 'a')]", ABSENT),
        ("$.items[2]", ABSENT),
        ("$.note.x", ABSENT),
        ("$.note[0]", ABSENT),
    ],
)
def test_reading(path, value):
    assert Path(path).read(ORDER) == value


def test_text_is_never_read_as_json():
    assert Path("$.*").read('{"x": 1}') is ABSENT


def test_placing_makes_missing_objects_and_changes_only_a_copy():
    before = {"items": [{"n": 1}], "none": None}
    assert Path("$.items[0].a.b").place(before, 2)["items"] == [{"n": 1, "a": {"b": 2}}]
    assert Path("$.none.a").place(before, 2)["none"] == {"a": 2}
    assert Path("$").place(before, 2) == 2
    assert before == {"items": [{"n": 1}], "none": None}
    for path, cause in [("$.items[1]", "a list of 1"), ("$.items[0].n.x", "a number")]:
        with pytest.raises(Invalid, match=cause):
            Path(path).place(before, 2)


def test_any_path_is_refused_cleanly_or_can_be_used():
    parts = [
        *"$.[]*?@()'\":,-!<|&#~^_ \\é\0",
        "..",
        "==",
        "&&",
        "items",
        "n",
        "0",
        "1e999",
        "9" * 30,
    ]
    parts += ["match(", "length(", "[?", "=~", "/", " in ", "\\ud800", "[?@.n", "[?match(@.s,'"]
    rng, usable = random.Random(1), 0
    for _ in range(5000):
        try:
            Path("$" + "".join(rng.choices(parts, k=rng.randint(1, 7)))).read(ORDER)
            usable += 1
        except Invalid:
            pass
    assert 100 < usable < 4000
