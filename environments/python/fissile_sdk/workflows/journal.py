"""The requests by which a workflow's function reads and extends its run's journal."""

from __future__ import annotations

import json
from typing import NamedTuple

from .. import _session, _types
from .history import Entry

_PATH = "/-/journal"
_JSON = {"Content-Type": "application/json"}


class Over(Exception):
    """The run has gone on without this call, or has ended."""


class Refused(Exception):
    """The journal will never take these entries."""


class Interrupted(Exception):
    """This call cannot go on, through no fault of the code's. It is to be made again."""


class Appended(NamedTuple):
    stored: bool
    # What the journal has gained, if that is not just what was sent.
    entries: list[Entry] | None


class Journal:
    def __init__(self, url: str) -> None:
        self.url = url
        self.run_name = ""
        # Seconds that the function has for each step.
        self.timeout = 60.0

    def open(self) -> list[Entry]:
        response = self._request("GET", _PATH)
        self.run_name = response.headers["fissile-run"]
        self.timeout = float(response.headers["fissile-timeout"])
        entries: list[Entry] = json.loads(response.body)
        return entries

    def append(self, entries: list[Entry]) -> Appended:
        return _appended(self._request("POST", _PATH, _types.dump(entries)))

    def continue_as_new(self, text: str) -> Appended:
        return _appended(self._request("POST", f"{_PATH}/continue", text.encode()))

    def wait(self, seconds: float) -> list[Entry]:
        response = self._request("GET", f"{_PATH}?wait={seconds:.3f}s")
        return json.loads(response.body) if response.status == 200 else []

    def _request(self, method: str, path: str, body: bytes = b"") -> _session.Response:
        outer = _session.publish_url.set(self.url)
        try:
            response = _session.request(method, path, body, _JSON if body else None)
        except _session.SessionError as error:
            raise Interrupted(str(error)) from error
        finally:
            _session.publish_url.reset(outer)
        if response.status < 300 or response.status == 409:
            return response
        if response.status == 410:
            raise Over
        if response.status in (400, 413):
            raise Refused(response.text)
        raise Interrupted(response.text)


def _appended(response: _session.Response) -> Appended:
    return Appended(response.status != 409, json.loads(response.body) if response.body else None)
