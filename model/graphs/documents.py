"""How the document flows through a state, and the errors that a `catch` can route."""

from typing import Any

import orjson

from fissile.model import runs
from fissile.model.errors import Invalid
from fissile.model.resources.json_paths import ABSENT, path_of
from fissile.model.resources.states import BranchState
from fissile.model.runs import RunError

INVALID_PATH = "Fission.InvalidPath"
NO_CHOICE_MATCHED = "Fission.NoChoiceMatched"
FAILED = "Fission.Failed"

_LONGEST_MESSAGE = 1024


class Failure(Exception):
    """Of one state. `cause` is any JSON value."""

    def __init__(self, error_type: str, cause: Any, message: str = "") -> None:
        self.error_type = error_type
        self.cause = cause
        message = message or (cause if isinstance(cause, str) else orjson.dumps(cause).decode())
        self.message = message[:_LONGEST_MESSAGE]

    @property
    def document(self) -> dict[str, Any]:
        return {"errorType": self.error_type, "cause": self.cause}

    @property
    def is_transient(self) -> bool:
        return self.error_type in (runs.FUNCTION_ERROR, runs.TIMEOUT)


def failure_of(error: RunError) -> Failure:
    """A function's answer may name an error of its own."""
    try:
        answer = orjson.loads(error.data)
        # JSON can be read at a greater depth than it can be written, and errors get wrapped.
        orjson.dumps([[[answer]]])
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        answer = error.data or error.message
    named = answer.get("errorType") if isinstance(answer, dict) else None
    if named and isinstance(named, str):
        return Failure(named[: runs.LONGEST_NAME], answer.get("cause"))
    return Failure(error.type, answer, error.message)


def decode(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Failure(runs.LIMIT_EXCEEDED, f"the document cannot be read: {error}") from None


def encode(document: Any) -> str:
    try:
        text = orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise Failure(runs.LIMIT_EXCEEDED, "the document is nested over 254 levels deep") from None
    check_size(len(text))
    return text.decode()


def check_size(size: int) -> None:
    if size > runs.LARGEST_VALUE:
        limit = runs.LARGEST_VALUE >> 20
        cause = f"the document is over {limit} MiB; store the data elsewhere, and pass its name"
        raise Failure(runs.LIMIT_EXCEEDED, cause)


def pick(path: str, document: Any) -> Any:
    """No path picks all of it. What is absent is null."""
    try:
        value = path_of(path).read(document) if path else document
    except Invalid as error:
        raise Failure(INVALID_PATH, str(error)) from None
    return None if value is ABSENT else value


def place(path: str, document: Any, value: Any) -> Any:
    """With no path, the value replaces the document."""
    try:
        return path_of(path).place(document, value) if path else value
    except Invalid as error:
        raise Failure(INVALID_PATH, str(error)) from None


def with_result(state: BranchState, document: Any, result: Any) -> Any:
    return pick(state.output_path, place(state.result_path, document, result))


def choose(state: BranchState, document: Any) -> str:
    try:
        chosen = next((rule.next for rule in state.choices if rule.holds(document)), state.default)
    except Invalid as error:
        raise Failure(INVALID_PATH, str(error)) from None
    if not chosen:
        raise Failure(NO_CHOICE_MATCHED, "no rule holds, and there is no default")
    return chosen
