"""Answers a call whose function raised."""

import os
import sys
from typing import Any

from .connection import Call
from .loader import Source, log_traceback
from .responses import TEXT, ResponseBroken, from_wsgi, status_line, whole


class Failures:
    def __init__(
        self, source: Source, content_type: bytes = TEXT, page: bytes = b"Internal Server Error"
    ) -> None:
        self._source = source
        self._content_type = content_type
        self._page = page
        self._pid = os.getpid()

    def answer(self, call: Call, error: BaseException) -> bytes:
        if os.getpid() != self._pid:
            # A child that the handler forked must not go on as a second server.
            code = error.code if isinstance(error, SystemExit) else 1
            os._exit(code if isinstance(code, int) else int(code is not None))
        if isinstance(error, ResponseBroken):
            if not isinstance(error.__cause__, BrokenPipeError | ConnectionResetError):
                log_traceback(error.__cause__ or error)
            raise error
        # Only a function that has imported the SDK can raise its Reject or RetryAfter.
        if (sdk := sys.modules.get("fissile_sdk._errors")) and isinstance(error, sdk.Outcome):
            outcome: Any = error
            status = status_line(outcome.status)
            return from_wsgi(call, status, outcome.headers.items(), outcome.body)
        log_traceback(error)
        if call.debug:
            return self.explain(call, error)
        return whole(call, 500, self._content_type, self._page)

    def explain(self, call: Call, error: BaseException) -> bytes:
        """The traceback, which is only for the function's owner."""
        return whole(
            call, 500, TEXT, self._source.describe(error).encode(errors="backslashreplace")
        )
