"""A line of a function's log, and how lines are stored: a batch of one function's to a message."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import orjson

from fissile.bus.jetstream import SECOND, Json
from fissile.bus.reader import Stored

_LEVEL_WORD = re.compile(
    r"\b(DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b"
    r"|(?i:\b(?:level|severity)\"?[=:] ?\"?(debug|info|warn(?:ing)?|error|critical|fatal)\b)"
)
_SYNONYMS = {"warn": "warning", "critical": "error", "fatal": "error"}
_LEVEL_WITHIN = 200


class Origin(NamedTuple):
    namespace: str
    function: str
    version: str
    instance: str


class Line(NamedTuple):
    time_ns: int
    namespace: str
    function: str
    version: str
    instance: str
    request_id: str
    attempt: int
    trace_id: str
    text: str
    # Above zero in a line of Fissile's own, which stands for this many.
    dropped: int

    @property
    def level(self) -> str:
        """The first level that the text names, as logging libraries write one; else nothing."""
        found = _LEVEL_WORD.search(self.text, 0, _LEVEL_WITHIN)
        word = (found[1] or found[2]).lower() if found else ""
        return _SYNONYMS.get(word, word)

    def to_json(self) -> Json:
        seconds, fraction = divmod(self.time_ns, SECOND)
        moment = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{fraction:09}Z"
        return {"time": moment} | dict(zip(self._fields[1:], self[1:], strict=True))


@dataclass(frozen=True)
class Selection:
    """Which lines are wanted. What is left empty selects all."""

    namespace: str = ""
    function: str = ""
    since_ns: int = 0
    request_id: str = ""
    trace_id: str = ""
    instance: str = ""
    versions: tuple[str, ...] = ()
    level: str = ""
    grep: str = ""
    ignore_case: bool = False

    @property
    def subject(self) -> str:
        return log_subject(self.namespace or "*", self.function or "*")

    def matches(self, line: Line) -> bool:
        return (
            line.time_ns >= self.since_ns
            and self.request_id in ("", line.request_id)
            and self.trace_id in ("", line.trace_id)
            and self.instance in ("", line.instance)
            and (not self.versions or line.version in self.versions)
            and self._holds_text(line.text)
            and (not self.level or self.level == line.level)
        )

    def _holds_text(self, text: str) -> bool:
        return self.grep.casefold() in text.casefold() if self.ignore_case else self.grep in text

    def among(self, batch: Stored) -> list[Line]:
        if not all(needle in batch.data for needle in self._needles):
            return []
        return [line for line in unpack(batch) if self.matches(line)]

    @cached_property
    def _needles(self) -> list[bytes]:
        """What a batch must hold to be worth decoding."""
        texts = self.request_id, self.trace_id, self.instance, "" if self.ignore_case else self.grep
        return [orjson.dumps(text)[1:-1] for text in texts if text]


def log_subject(namespace: str, function: str) -> str:
    return f"fissile.logs.{namespace}.{function}"


def pack(line: Line) -> bytes:
    """A row of a batch. Its subject holds the namespace and the function."""
    return orjson.dumps((line.time_ns, *line[3:]))


def unpack(batch: Stored) -> list[Line]:
    namespace, function = batch.subject.split(".")[2:]
    # A later release may add to a row.
    return [
        Line._make((row[0], namespace, function, *row[1:8])) for row in orjson.loads(batch.data)
    ]
