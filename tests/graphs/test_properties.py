"""Random graphs under random outcomes, repeats, signals, cancels and redrives."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from fissile.model import runs
from fissile.model.graphs.interpreter import Graph
from fissile.model.run_state import Run
from tests.graphs.simulation import Refusal, Simulation
from tests.graphs.specs import FAIL, SUCCEED, choice, each, graph, parallel, task, wait
from tests.safety.properties import FUZZ

ERRORS = ["Own", "Fission.BranchFailed", "Fission.Timeout", "Fission.InvalidPath", "Fission.All"]
# What the interpreter writes, apart from closing the steps of abandoned branches.
DECISIONS = ("StepScheduled", "BranchesJoined", "RunSucceeded", "RunFailed")


def document(rng):
    return {"n": rng.randrange(3), "items": [{"n": n} for n in range(rng.randrange(5))]}


def random_graph(rng, in_branch=False):
    names = [f"s{i}" for i in range(rng.randint(1, 3 if in_branch else 5))]

    def state(index):
        onward = {"next": names[index + 1]} if index + 1 < len(names) else {}
        catch = [
            {"errorType": it, "next": rng.choice(names), "resultPath": rng.choice(["", "$.e"])}
            for it in rng.sample(ERRORS, rng.randrange(3))
        ]
        fields = onward | {"catch": catch, "resultPath": rng.choice(["", "$.r", "$.r", "$.n.x"])}
        rule = {"variable": "$.n", "numericEquals": 0, "next": rng.choice(names)}
        options = [
            task(retry={"maxAttempts": rng.randint(1, 3)}, **fields),
            task(**fields),
            wait(duration="1m", **onward),
            wait(signal="go", timeout="1h", **fields),
            choice(rule, default=onward["next"]) if onward else rng.choice([SUCCEED, FAIL]),
        ]
        if not in_branch:
            branches = [random_graph(rng, True) for _ in range(rng.randint(1, 3))]
            fields["maxConcurrency"] = rng.randrange(3)
            options += [parallel(*branches, **fields), each(branches[0], "$.items", **fields)] * 2
        return rng.choice(options)

    return graph(**{name: state(index) for index, name in enumerate(names)})


def play(seed):
    rng = random.Random(seed)
    run, sent = Simulation(random_graph(rng), document(rng)), []
    while len(run.journal) < 200:
        if run.run.end:
            if rng.random() < 0.3 or run.run.phase not in ("Failed", "TimedOut"):
                break
            run.redrive()
            continue
        assert run.run.open, "it waits for nothing, and would never end"
        roll = rng.random()
        if roll < 0.01:
            run.send(runs.Cancel())
        elif roll < 0.1:
            run.signal("go", document(rng))
        elif roll < 0.15 or not run.calls:
            run.ring()
        else:
            rng.shuffle(run.calls)
            failures = [Refusal(500), Refusal(400), Refusal(500, {"errorType": "Own"})]
            batch = [
                run.outcome(run.calls.pop()[0], rng.choice([document(rng)] * 9 + failures))
                for _ in range(rng.randint(1, len(run.calls)))
            ]
            sent += batch
            run.send(*batch, rng.choice(sent))
    run.send(*sent)
    return run.journal


@pytest.fixture(scope="module")
def journals():
    played = {seed: play(seed) for seed in range(500 * (FUZZ or 1))}
    kinds = Counter(entry.type for journal in played.values() for entry in journal)
    ends = ("RunSucceeded", "RunFailed", "RunCancelled", "RunRedriven", "BranchesJoined")
    assert all(kinds[kind] >= 5 for kind in ends), kinds
    return played


def test_a_replay_decides_the_same(journals):
    for seed, journal in journals.items():
        stored = runs.ENTRIES.validate_json(runs.ENTRIES.dump_json(journal))
        replay = Run.begin(stored[0], Graph)
        for entry in stored[1:]:
            if entry.type in DECISIONS:
                assert entry.model_copy(update={"time": 0}) in replay.interpreter.decide(), seed
            replay.apply(entry)
        assert replay.decide(stored[-1].time) == [], seed


def test_each_attempt_has_at_most_one_result_and_a_step_succeeds_once(journals):
    for seed, journal in journals.items():
        under_way, succeeded = set(), set()
        for entry in journal:
            if entry.type == "StepScheduled":
                assert entry.step not in under_way | succeeded, seed
                under_way.add(entry.step)
            elif entry.type in ("StepSucceeded", "StepFailed"):
                assert entry.step in under_way, seed
                under_way.remove(entry.step)
                if entry.type == "StepSucceeded" and not entry.step.endswith(":backoff"):
                    succeeded.add(entry.step)
            elif entry.type == "RunRedriven":
                under_way.clear()
                # A result that could not be placed is a failure of its step.
                succeeded.clear()
        assert journal[-1].type != "RunSucceeded" or not under_way, seed


def test_nothing_but_a_redrive_follows_an_end(journals):
    for seed, journal in journals.items():
        for entry, following in pairwise(journal):
            assert not isinstance(entry, runs.End) or following.type == "RunRedriven", seed


def test_a_join_happens_once_after_all_of_its_branches(journals):
    for seed, journal in journals.items():
        joined = set()
        for entry in journal:
            step = getattr(entry, "step", "")
            assert entry.type == "RunFailed" or step.partition("/")[0] not in joined, seed
            if entry.type == "BranchesJoined":
                joined.add(step)
