"""What a run hears of a call that it made. Such a call leaves no result and no dead letter."""

from fissile.model import runs
from fissile.model.plans import Retry
from fissile.model.runs import Outcome, RunError, Ticket
from fissile.router.dispatch.delivery import Answer, Delivery
from fissile.storage.lanes.attempts import Attempts

_ONCE = Retry(attempts=1)


def call_ticket(delivery: Delivery) -> Ticket | None:
    """None unless it is a step's call. An activation finds out by itself that it is over."""
    text = delivery.envelope.ticket
    ticket = Ticket.model_validate_json(text) if text else None
    return ticket if ticket and ticket.step else None


def retry_policy(delivery: Delivery, usual: Retry) -> Retry:
    return _ONCE if Ticket.model_validate_json(delivery.envelope.ticket).once else usual


def success(delivery: Delivery, answer: Answer) -> Outcome | None:
    """None for an activation that has left its run in order."""
    ticket = Ticket.model_validate_json(delivery.envelope.ticket)
    data, problem = "null", ""
    if ticket.activation:
        if answer.header(b"fissile-activation") == "done":
            return None
        problem = "it answered like a plain function; declare it with @app.workflow"
    elif len(answer.body) > runs.LARGEST_VALUE:
        problem = f"its answer is larger than {runs.LARGEST_VALUE >> 20} MiB"
    else:
        data = runs.as_json(answer.body)
    kind = runs.PERMANENT_ERROR if ticket.activation else runs.LIMIT_EXCEEDED
    error = RunError(type=kind, message=problem, status=answer.status)
    return Outcome(
        ticket=ticket,
        data=data,
        error=error if problem else None,
        attempts=delivery.attempt,
        invocation=delivery.invocation,
    )


def failure(delivery: Delivery, attempts: Attempts) -> Outcome:
    kind = runs.FUNCTION_ERROR
    if attempts.verdict in ("Http4xx", "LoopDetected", "ResponseRefused"):
        kind = runs.PERMANENT_ERROR
    elif attempts.status == 504 and not attempts.answer:
        kind = runs.TIMEOUT
    text = attempts.answer.decode(errors="replace")
    return Outcome(
        ticket=Ticket.model_validate_json(delivery.envelope.ticket),
        error=RunError(type=kind, message=attempts.explanation, status=attempts.status, data=text),
        attempts=attempts.count,
        invocation=delivery.invocation,
    )
