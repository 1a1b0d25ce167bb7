"""What a failed attempt means for its event. Pure: time and chance are passed in."""

from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from fissile.model.envelope import one_line
from fissile.model.errors import Invalid
from fissile.model.plans import Retry
from fissile.model.resources.durations import format_duration, parse_duration
from fissile.router.dispatch.delivery import Answer
from fissile.router.instances.call import Failure
from fissile.service.backoff import doubled
from fissile.storage.lanes.attempts import LONGEST_ANSWER, Attempts

FREE_CRASHES = 3
LONGEST_RETRY_AFTER = 24 * 3600
# A function may ask for a later try without spending an attempt, within these limits.
SHORTEST_POSTPONEMENT = 0.1
LONGEST_POSTPONEMENT = 7 * 24 * 3600
_LONGEST_REASON = 400


def is_refusal(status: int) -> bool:
    """The function has rejected the event itself, so another attempt would change nothing."""
    return 400 <= status < 500 and status not in (408, 429)


def judge(
    earlier: Attempts,
    outcome: Answer | Failure,
    retry: Retry,
    due: float,
    now: float,
    chance: float,
    shared: bool = False,
) -> Attempts:
    """The record after one more failure: with a verdict, or with the time of the next attempt.

    A `shared` failure may be another event's doing or the bus's, so it never ends the attempts.
    """
    if isinstance(outcome, Answer) and (pause := postponement(outcome)):
        return _postponed(earlier, outcome, pause, is_too_old(retry, due, now + pause), now)
    crashed = isinstance(outcome, Failure) and outcome.component == "function"
    # A function that asks for less load is not sent each event of the batch by itself.
    overloaded = isinstance(outcome, Answer) and outcome.status in (429, 503)
    excused = shared and not crashed and not (overloaded and earlier.spent + 1 < retry.attempts)
    spent, crashes = earlier.spent + (not (crashed or excused)), earlier.crashes + crashed
    delay = backoff(retry, spent + crashes, chance)
    if isinstance(outcome, Failure):
        status, answer, problem = 0 if crashed else outcome.status, b"", outcome.message
    else:
        status, answer = outcome.status, outcome.body[:LONGEST_ANSWER]
        problem = f"the function answered {_status_line(status)}"
        if is_refusal(status) and outcome.header(b"x-fissile-reject"):
            reason = one_line(answer.decode(errors="replace").strip())[:_LONGEST_REASON]
            problem = f"the function rejected it: {reason}"
        delay = max(delay, retry_after(outcome.header(b"retry-after"), now))

    verdict = ""
    if shared:
        pass
    elif is_refusal(status):
        verdict = "Http4xx"
    elif crashed and crashes > FREE_CRASHES and spent + crashes >= retry.attempts:
        verdict = "InstanceCrashed"
    elif not crashed and spent >= retry.attempts:
        verdict = "RetriesExhausted"
    elif is_too_old(retry, due, now + delay):
        verdict = "EventAgeExceeded"
    return Attempts(
        spent=spent,
        crashes=crashes,
        shared=earlier.shared + excused,
        postponed=earlier.postponed,
        status=status,
        answer=answer,
        problem=problem,
        retry_at=0 if verdict else now + delay,
        verdict=verdict,
    )


def postponement(answer: Answer) -> float:
    """The seconds after which the function wants the event again, or 0 if it did not say so."""
    if answer.status == 503 and (text := answer.header(b"x-fissile-retry-after")):
        with suppress(Invalid):
            return min(max(parse_duration(text), SHORTEST_POSTPONEMENT), LONGEST_POSTPONEMENT)
    return 0.0


def _postponed(
    earlier: Attempts, answer: Answer, pause: float, too_old: bool, now: float
) -> Attempts:
    problem = f"the function asked for another try in {format_duration(pause)}"
    changes = {
        "postponed": earlier.postponed + 1,
        "status": answer.status,
        "answer": answer.body[:LONGEST_ANSWER],
        "problem": f"{problem}, which is past its maximum age" if too_old else problem,
        "retry_at": 0 if too_old else now + pause,
        "verdict": "EventAgeExceeded" if too_old else "",
    }
    return earlier.model_copy(update=changes)


def must_run_alone(attempts: Attempts, retry: Retry) -> bool:
    """Outside any batch, and in an instance with no other call, so that a failure is its own."""
    return bool(attempts.crashes or attempts.shared or 0 < attempts.spent >= retry.attempts - 1)


def is_too_old(retry: Retry, due: float, now: float) -> bool:
    return retry.max_age is not None and now - due > retry.max_age


def backoff(retry: Retry, failures: int, chance: float) -> float:
    """Doubles up to the cap. With jitter it is between half of that and all of it."""
    delay = doubled(retry.base, retry.cap, failures - 1)
    return delay * (1 - chance / 2) if retry.jitter else delay


def retry_after(header: str, now: float) -> float:
    """Seconds, from a number or an HTTP date; 0 for anything else."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        is_number = header.replace(".", "", 1).isdigit()
        seconds = float(header) if is_number else parsedate_to_datetime(header).timestamp() - now
    return min(max(seconds, 0.0), LONGEST_RETRY_AFTER)


def describe_loop(trail: list[str]) -> str:
    """`trail` ends where the event is now."""
    here = trail[-1]
    if here not in trail[:-1]:
        return f"a chain of {len(trail) - 1} events, each caused by the last: {' -> '.join(trail)}"
    start = max(index for index, step in enumerate(trail[:-1]) if step == here)
    return f"stopped after {len(trail) - 1} steps in the cycle {' -> '.join(trail[start:])}"


def _status_line(status: int) -> str:
    with suppress(ValueError):
        return f"{status} {HTTPStatus(status).phrase}"
    return str(status)
