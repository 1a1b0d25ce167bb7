"""A function's revision while `fissile dev --debug` has it. No resource says so."""

from fissile.model.names import token
from fissile.model.plans import Revision, Streaming, Variable

# The Python runtime reads in it how to reach `fissile dev`.
_VARIABLE = "FISSILE_DEBUG"
_NO_LIMIT = 365 * 86_400.0


def for_debugging(revision: Revision, session: str) -> Revision:
    """One instance that stays, so that a debugger sees every call, and no time limit."""
    changes = {
        "id": token(revision.id, session),
        "variables": (*revision.variables, Variable(name=_VARIABLE, value=session)),
        "timeout": _NO_LIMIT,
        "specialization_timeout": _NO_LIMIT,
        "streaming": revision.streaming and Streaming(idle_timeout=_NO_LIMIT),
        "min_instances": 1,
        "max_instances": 1,
        "retained_instances": 0,
        "once_only": False,
        "preload": False,
        # The debugger's own would count against it.
        "memory_limit": 0,
    }
    return revision.model_copy(update=changes)


def is_debugged(plan: object, session: str) -> bool:
    return isinstance(plan, Revision) and Variable(name=_VARIABLE, value=session) in plan.variables
