import asyncio
from contextlib import asynccontextmanager

import pytest

from fissile.model.errors import Full, Invalid, Unavailable
from fissile.service.tasks import stop
from fissile.service.work_queue import WorkQueue

# Sleeping takes no real time here.
pytestmark = pytest.mark.looptime


class Handler:
    """Notes when each key is handled, and raises each key's errors in turn."""

    def __init__(self, takes=0, **errors):
        self.seen, self.takes, self.errors = [], takes, errors
        self.start = asyncio.get_running_loop().time()

    async def __call__(self, key):
        self.seen.append((key, round(asyncio.get_running_loop().time() - self.start, 3)))
        await asyncio.sleep(self.takes)
        if self.errors.get(key):
            raise self.errors[key].pop(0)

    def times(self, key):
        return [time for seen, time in self.seen if seen == key]


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    yield
    await asyncio.sleep(1000)
    assert not task.done()
    await stop(task)


async def test_a_key_waits_once_and_comes_again_if_added_while_it_is_handled():
    queue, handle = WorkQueue("try"), Handler(takes=2)
    queue.add("a", "b", "a")
    async with running(queue.run(handle)):
        await asyncio.sleep(1)
        queue.add("a", "a")
    assert handle.seen == [("a", 0), ("b", 0), ("a", 2)]


async def test_a_failing_key_backs_off_alone_and_success_resets_it(caplog):
    queue = WorkQueue("try", first_pause=1, longest_pause=5)
    handle = Handler(bad=[Invalid("no")] * 5)
    queue.add("bad")
    async with running(queue.run(handle)):
        await asyncio.sleep(8)
        queue.add("good")
        await asyncio.sleep(92)
        handle.errors["bad"] = [KeyError("bug")]
        queue.add("bad")
    assert handle.times("bad") == [0, 1, 3, 7, 12, 17, 100, 101]
    assert handle.times("good") == [8]
    assert caplog.messages == ["could not try bad: no", "could not try bad: 'bug'"]


async def test_an_outage_pauses_every_key_for_as_long_as_the_server_asks():
    outage = Unavailable("busy")
    outage.retry_after = 30
    queue, handle = WorkQueue("try"), Handler(a=[outage])
    queue.add("a")
    async with running(queue.run(handle)):
        await queue.caught_up.wait()
        queue.add("b")
    assert handle.seen == [("a", 0), ("a", 30), ("b", 30)]


async def test_the_earliest_delay_counts_and_a_delay_can_be_removed_or_cut_short():
    queue, handle = WorkQueue("try"), Handler()
    async with running(queue.run(handle)):
        for key, seconds in [("a", 9), ("a", 3), ("a", 6), ("removed", 1), ("hurried", 5000)]:
            queue.add_later(key, seconds)
        assert (queue.remove("removed"), queue.remove("removed")) == (True, False)
        await asyncio.sleep(20)
        queue.hurry()
    assert handle.seen == [("a", 3), ("hurried", 20)]


async def test_a_caller_takes_its_turn_at_a_key_and_hears_of_the_failure_that_is_retried():
    queue, handle = WorkQueue("try", first_pause=1), Handler(takes=10)
    queue.add("a")
    async with running(queue.run(handle)):
        await asyncio.sleep(1)
        attempt = asyncio.create_task(queue.process("a", handle))
        await asyncio.sleep(10)
        handle.errors["a"] = [Invalid("no")]
        with pytest.raises(Invalid):
            await attempt
    assert handle.times("a") == [0, 10, 21]


@pytest.mark.parametrize("error", [Full, asyncio.CancelledError])
async def test_a_batch_that_does_not_finish_goes_back(error):
    queue = WorkQueue("try", batch_size=2)
    queue.add("a", "b", "c")
    with pytest.raises(error), queue.batch():
        raise error
    with queue.batch() as first, queue.batch() as second:
        assert (first, second, queue.empty) == (["c", "a"], ["b"], True)
