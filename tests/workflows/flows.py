"""An app whose workflows play the scene that their input names. Effects are noted in a file."""

import asyncio
import dataclasses
import enum
import os
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from fissile_sdk import (
    App,
    AsyncSteps,
    CallError,
    Cancelled,
    Reject,
    ResultError,
    RetryAfter,
    RunFailed,
    SessionError,
    Steps,
    state,
)
from pydantic import BaseModel

app = App("flows")
VERSION = "first"
SCENES = {}


class Play(BaseModel):
    scene: str
    log: str
    size: int = 0
    id: str = ""

    def note(self, what):
        with Path(self.log).open("a") as file:
            file.write(f"{what}\n")
        return what

    def count(self, what):
        return Path(self.log).read_text().splitlines().count(what)

    def fail(self, what, error=None):
        """Unless the test has mended it."""
        self.note(what)
        if not self.count("mended"):
            raise error or Declined(what, 7)


class Declined(Exception):
    def __init__(self, who, code):
        super().__init__(f"{who} said no")
        self.code = code


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Parcel:
    grams: int
    sent: datetime


plays = app.topic("plays", Play)
news = app.topic("news")


@app.function(retries=2, backoff="10ms")
def work(play: Play) -> Parcel:
    play.note(f"work {play.size}")
    if play.size == -1:
        raise Reject("over the limit")
    if play.size == -2 and not play.count("mended"):
        raise RuntimeError("the bank is down")
    return Parcel(play.size, datetime(2030, 1, 2, tzinfo=UTC))


@app.function(rate="1000/s")
def double(number: int) -> int:
    return 2 * number


@app.function
def pad(size: int) -> str:
    return "x" * size


@app.function(key="data.id", concurrency_per_key=1, debounce="1h")
def in_turn(play: Play) -> int:
    play.note("in")
    time.sleep(0.05)
    play.note("out")
    return play.size


@app.workflow(on=plays, id="data.id", step_timeout=4)
def plain(step: Steps, play: Play) -> Any:
    return SCENES[play.scene](step, play)


@app.workflow
async def side(step: AsyncSteps, play: Play) -> Any:
    return await SCENES[play.scene](step, play)


@app.post("/hurried")
@app.workflow(timeout=1)
def hurried(step: Steps, play: Play) -> Any:
    return SCENES[play.scene](step, play)


@app.post("/do")
def do(order: dict[str, Any]) -> Any:
    """The tests' way to the SDK's handles."""
    workflow = {"plain": plain, "side": side, "hurried": hurried}[order["workflow"]]
    run = workflow.run(order["id"])
    try:
        match order["action"]:
            case "start":
                return workflow.start(order["data"], id=run.id).created
            case "signal":
                return run.signal(*order["data"])
            case "cancel":
                return run.cancel()
        return run.result(40)
    except RunFailed as error:
        cause = error.__cause__ and type(error.__cause__).__name__
        return {"phase": error.phase, "type": error.error_type, "text": str(error), "cause": cause}
    except (SessionError, ValueError) as error:
        return {"refused": str(error), "status": getattr(error, "status", None)}


def scene(fn):
    SCENES[fn.__name__] = fn
    return fn


def reserve(step, play, name="reserve"):
    return step.run(name, lambda: play.note(name), undo=lambda: play.note(f"undo {name}"))


@scene
def count(step, play):
    total = 0
    for _ in range(play.size):
        total = step.run("add", lambda n: n + 1, total)
    return total


@scene
def saga(step, play):
    reserve(step, play)
    parcel = step.call("work", work, play, undo=lambda it: it.note("undo work"))
    answer = step.wait_for("approved", timeout="3d")
    step.sleep("cool off", 0.01)
    step.run("ship", play.note if answer else play.fail, "ship")
    return [parcel.grams, parcel.sent.year, answer, VERSION]


@scene
def types(step, play):
    made = {
        "now": datetime.now(UTC),
        "mixed": [Decimal("1.10"), (1, b"\xff"), {3: Colour.RED}, {uuid.uuid4()}, float("inf")],
        "parcel": Parcel(3, datetime.now(UTC)),
        "model": play,
        "counter": Counter("aab"),
        "big": 2**80,
    }
    value = step.run("make", lambda: made)
    text = step.run("first", lambda: repr(value))
    step.sleep("replay", 0)
    return [repr(value) == text, repr(value) == repr(made), repr(value["mixed"][:3])]


@scene
def exceptions(step, play):
    caught = []
    errors = (Declined("bank", 7), FileNotFoundError(2, "gone", "/x"), KeyError("k"), Reject("no"))
    for error in errors:
        try:
            step.run("try", play.fail, "try", error)
        except Exception as again:
            caught.append([type(again) is type(error), str(again), vars(again) == vars(error)])
    step.sleep("replay", 0)
    return caught


@scene
def retries(step, play):
    def flaky():
        play.note(f"{step.key} {step.attempt}")
        state.add(play.log)
        if not play.count("postponed"):
            play.note("postponed")
            raise RetryAfter(0.01)
        if step.attempt < 3:
            raise OSError("again")
        return state.get(play.log)

    return step.run("flaky", flaky, retries=2, backoff=0.01)


@scene
def refused_calls(step, play):
    try:
        step.call("work", work, play.model_copy(update={"size": -1}))
    except Reject as error:
        reason = error.reason
    try:
        step.call("work", work, play.model_copy(update={"size": -2}))
    except CallError as error:
        return [reason, error.status, "the bank is down" in str(error)]


@scene
def signals(step, play):
    step.wait_for("go")
    got = [step.wait_for("vote", type=Colour if n == 2 else Any) for n in range(3)]
    try:
        step.wait_for("vote", timeout=0.01)
    except TimeoutError as error:
        return [*got[:2], got[2] is Colour.RED, str(error)]


@scene
def tidy(step, play):
    reserve(step, play, "a")
    reserve(step, play, "b")
    try:
        step.sleep("long", "30d")
    except Cancelled:
        step.run("tidy", play.note, "tidy")
        raise


@scene
def stuck_undo(step, play):
    reserve(step, play, "a")
    step.run("b", play.note, "b", undo=lambda _: play.fail("undo b", Reject("no way back")))
    step.run("c", play.fail, "c")


@scene
def mapped(step, play):
    return step.map("double", double, range(play.size), concurrency=8)


@scene
def mapped_work(step, play):
    items = [play.model_copy(update={"size": size}) for size in (1, -2, 3)]
    return [parcel.grams for parcel in step.map("work", work, items, concurrency=1)]


@scene
def mapped_past_failures(step, play):
    items = [play.model_copy(update={"size": size}) for size in (1, -1, -2, 3)]
    found = step.map("work", work, items, concurrency=1, return_exceptions=True)
    step.sleep("replay", 0)
    return [getattr(it, "grams", type(it).__name__) for it in found]


@scene
def mapped_children(step, play):
    items = [play.model_copy(update={"scene": "tidy"})]
    return len(step.map("children", plain, items, return_exceptions=True))


@scene
def unrecordable(step, play):
    with suppress(ResultError):
        step.run("book", threading.Lock, undo=lambda: play.note("undo book"))
    step.sleep("replay", 0)
    step.run("stop", play.fail, "stop", asyncio.CancelledError("gone"))


@scene
def calls(step, play):
    return sum(step.call("double", double, n) for n in range(play.size))


@scene
def turns(step, play):
    return step.map("turns", in_turn, [play.model_copy(update={"size": n}) for n in range(6)])


@scene
def calls_later(step, play):
    step.wait_for("approved")
    return [step.call("double", double, 21)]


@scene
def children(step, play):
    counts = [play.model_copy(update={"scene": "count", "size": n}) for n in (1, 2, 3)]
    totals = step.map("counts", plain, counts)
    try:
        step.call("child", plain, play.model_copy(update={"scene": "failing"}))
    except Declined as error:
        return [totals, error.code]


@scene
def failing(step, play):
    step.run("fail", play.fail, "child")


@scene
def pays(step, play):
    step.run("pay", play.note, "pay")
    step.run("mail", play.fail, "mail")
    return play.size


@scene
def paying_children(step, play):
    items = [play.model_copy(update={"scene": "pays", "size": n}) for n in range(play.size)]
    return step.map("children", plain, items) if play.size > 1 else step.call("one", plain, *items)


@scene
def changes_argument(step, play):
    cart = {"room": 1}
    step.run("book", len, cart, undo=lambda it: play.note(f"undo {it['room']}"))
    cart["room"] = 2
    raise Reject("no")


@scene
def too_large_a_call(step, play):
    step.call("pad", pad, 17 << 20, undo=lambda _: play.note("undo pad"))


@scene
def raises_in_replay(step, play):
    reserve(step, play)
    if play.count("changed"):
        raise KeyError("cents")
    return step.wait_for("go")


@scene
def cancelled_with_stuck_undo(step, play):
    reserve(step, play, "a")
    step.run("b", play.note, "b", undo=lambda _: play.fail("undo b", Reject("no way back")))
    step.sleep("long", "30d")


@scene
def pauses(step, play):
    step.run("erp", play.fail, "erp", retries=3, backoff=200)


@scene
def parent(step, play):
    reserve(step, play, "own")
    step.call("child", plain, play.model_copy(update={"scene": "tidy"}))


@scene
def forever(step, play):
    if (amount := step.wait_for("add")) is None:
        return play.size
    return step.continue_as_new(play.model_copy(update={"size": play.size + amount}))


@scene
def publishes(step, play):
    step.publish("tell", news, play.id)
    step.sleep("replay", 0)
    step.publish("tell", news, play.id)


@scene
def mistakes(step, play):
    found = []
    for mistake in (
        lambda: news.publish("outside"),
        lambda: state.get("outside"),
        lambda: step.key,
        lambda: step.run("outer", lambda: step.sleep("inner", 1)),
        lambda: step.run("anew", step.continue_as_new, play),
        lambda: step.run("open file", object),
        lambda: step.run("result", 5),
        lambda: step.call("plain", len),
        lambda: step.sleep("nap", "soon"),
        lambda: step.run("two\nlines", int),
        lambda: step.run("huge", lambda: "x" * (17 << 20)),
    ):
        try:
            mistake()
        except Exception as error:
            found.append(str(error))
    return found


@scene
def drifts(step, play):
    reserve(step, play)
    step.run("b" if play.count("changed") else "a", int)
    return step.wait_for("go")


@scene
def large(step, play):
    text = step.run("make", lambda: "é" * play.size)
    step.sleep("replay", 0)
    return len(text)


@scene
def slow(step, play):
    for number in range(play.size):
        step.run("nap", lambda n: time.sleep(1.5) or play.note(n), number)


@scene
def crashes(step, play):
    def die():
        play.note(step.key)
        if play.size or play.count(step.key) == 1:
            os._exit(1)

    reserve(step, play)
    step.run("die", die)


@scene
def forbidden(step, play):
    try:
        step.call("other", "not-ours")
    except CallError as error:
        return str(error)


@scene
async def together(step, play):
    async def meet(name, other):
        play.note(name)
        while not play.count(other):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return name

    async def branch(name, other):
        first = await step.run("meet", meet, name, other)
        return await step.run("shout", str.upper, first)

    play.note("begin")
    found = await asyncio.gather(branch("x", "y"), branch("y", "x"), step.call("d", double, 4))
    await step.sleep("replay", 0)
    return found


@scene
async def race(step, play):
    waits = [asyncio.create_task(step.wait_for("vote")), asyncio.create_task(step.sleep("nap", 0))]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    waits[0].cancel()
    await step.run("raced", play.note, "raced")
    return await step.wait_for("vote")


@scene
async def half_fails(step, play):
    async def late():
        while not play.count("fail"):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.05)

    await asyncio.gather(
        step.run("late", late, undo=lambda: play.note("undo late")),
        step.run("fail", play.fail, "fail"),
        step.sleep("never", "30d"),
    )


@scene
async def naps(step, play):
    await asyncio.sleep(1)


@scene
async def forgets(step, play):
    await step.run("first", int)
    step.run("second", play.note, "second")
