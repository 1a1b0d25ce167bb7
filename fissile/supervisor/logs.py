"""Log lines on standard error: text for a terminal, and JSON for anything else."""

import json
import logging
import os
import re
import socket
import sys
from datetime import UTC, datetime

from fissile.model.errors import Invalid

_LEVELS = ("warning", "debug", "info", "error")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Messages quote functions' errors, which must not send a terminal escape codes.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s", "%H:%M:%S")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        extras = "".join(f" {name}={value}" for name, value in _extras(record).items())
        return (super().formatMessage(record) + extras).replace("\n", "\\n")

    def format(self, record: logging.LogRecord) -> str:
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = _extras(record) | {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure() -> None:
    level = _choice("FISSILE_LOG_LEVEL", _LEVELS).upper()
    style = _choice("FISSILE_LOG_FORMAT", ("auto", "text", "json"))
    readable = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if readable else _Json())
    # Libraries stay at warnings: their debug lines may hold bodies and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("fissile").setLevel(level)
    logging.captureWarnings(True)
    logging.getLogger("asyncio").addFilter(lambda record: not _is_noise(record))


def _is_noise(record: logging.LogRecord) -> bool:
    text = str(record.msg)
    # uvloop abandons the name lookup of a connection that timed out, which its owner reports.
    if text.startswith("Future exception was never retrieved"):
        return bool(record.exc_info and isinstance(record.exc_info[1], socket.gaierror))
    # nats-py makes asyncio say this whenever a TLS connection ends.
    return text.startswith("returning true from eof_received()")


def _choice(variable: str, choices: tuple[str, ...]) -> str:
    chosen = os.environ.get(variable, "").lower() or choices[0]
    if chosen not in choices:
        raise Invalid(f"{variable} is {chosen!r}; use one of {', '.join(choices)}")
    return chosen


def _extras(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
