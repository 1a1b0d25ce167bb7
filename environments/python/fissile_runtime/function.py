"""Calls a handler as Flask calls a view, and turns its result into a response.

This module is imported afresh when a function brings its own Flask.
"""

import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flask
from werkzeug.exceptions import HTTPException, InternalServerError

from . import output, responses
from .connection import Call
from .coroutines import EventLoop
from .entrypoints import takes
from .failures import Failures
from .loader import Source, load_entry
from .responses import HTML, JSON, NO_CONTENT, STATUS_LINES, whole
from .sockets import Sockets
from .statuses import allow_any_status
from .wsgi import close_body, environ_of, run_wsgi


def _flask_is_known() -> bool:
    """Whether this is a 3.1 release whose context keeps its session behind a property."""
    folder = Path(flask.__file__).parent.parent
    return any(folder.glob("[Ff]lask-3.1.*.dist-info")) and isinstance(
        getattr(flask.ctx.RequestContext, "session", None), property
    )


_LAZY = _flask_is_known()
if _LAZY:
    from .lazy_flask import LazyRequestContext, current_call, enter

_ERROR_PAGE = InternalServerError().get_body().encode()
_HOOKS = (
    "before_request_funcs",
    "after_request_funcs",
    "teardown_request_funcs",
    "teardown_appcontext_funcs",
    "error_handler_spec",
)


class _App(flask.Flask):
    view: Callable[[], Any]

    def dispatch_request(self, *_: object) -> Any:
        result = self.view()
        return ("", 204) if result is None else result


class Function:
    """A Flask app, made ahead of need, and the handler that is later loaded into it."""

    _handler: Callable[[], Any]
    _failures: Failures
    # How the entry point is called. Empty until the code is imported.
    _kind = ""
    respond: Callable[[Call], bytes]

    def __init__(self, loop: EventLoop) -> None:
        self._loop = loop
        self._app = app = _App("function", root_path=str(Path.cwd()))
        self._json: Any = getattr(app, "json", None)
        allow_any_status(app)
        app.view = self._call_handler
        app.config["PROPAGATE_EXCEPTIONS"] = True
        handler = logging.StreamHandler(sys.stdout)
        handler.setFormatter(logging.Formatter("%(asctime)s - %(levelname)s - %(message)s"))
        app.logger.handlers[:] = [handler]
        app.logger.setLevel(logging.DEBUG)
        app.logger.propagate = False

    def import_code(self, source: Source, entrypoint: str, call: Call) -> None:
        """Import the code inside `call`'s request, so that `current_app` works at module level."""
        app = self._app
        self._failures = Failures(source, HTML, _ERROR_PAGE)
        if source.is_folder:
            app.root_path = source.path
        if _LAZY:
            enter(app, call)
            self._handler, self._kind = load_entry(source, entrypoint)
        else:
            with app.request_context(environ_of(call)):
                self._handler, self._kind = load_entry(source, entrypoint)

    def load(self, source: Source, entrypoint: str, call: Call) -> None:
        app = self._app
        if not self._kind:
            self.import_code(source, entrypoint, call)
        elif _LAZY:
            enter(app, call)
        if self._kind != "fission":
            from .apps import serve

            self.respond = serve(self._kind, self._handler, source, self._loop)
            return
        if inspect.iscoroutinefunction(self._handler):
            self._loop.prepare()
        customized = "wsgi_app" in vars(app) or any(getattr(app, hooks) for hooks in _HOOKS)
        lazily = _LAZY and not customized
        self.respond = self._respond_lazily if lazily else self._respond_in_full
        output.find_call = current_call if lazily else output.running.get
        if takes(self._handler, 2):
            plain = self.respond if takes(self._handler, 0) else None
            self.respond = Sockets(app, self._handler, plain).respond

    def _call_handler(self) -> Any:
        return self._settle(self._handler())

    def _settle(self, result: Any) -> Any:
        if inspect.isawaitable(result):
            result = self._loop.run(result)
        if inspect.isasyncgen(result):
            return self._loop.iterate(result)
        if isinstance(result, tuple) and result and inspect.isasyncgen(result[0]):
            return (self._loop.iterate(result[0]), *result[1:])
        return result

    def _respond_lazily(self, call: Call) -> bytes:
        context = enter(self._app, call)
        try:
            try:
                result = self._handler()
                if type(result) is str and len(context.__dict__) == 2:
                    return whole(call, 200, HTML, result.encode())
                if type(result) not in (str, bytes, dict):
                    result = self._settle(result)
            except HTTPException as error:
                result = error
            return self._convert(call, context, result)
        except BaseException as error:
            return self._failures.answer(call, error)
        finally:
            request = context.__dict__.get("request")
            if request is not None and "files" in request.__dict__:
                request.close()

    def _convert(self, call: Call, context: "LazyRequestContext", result: Any) -> bytes:
        app, touched = self._app, context.__dict__
        hooked = "_session" in touched or "_after_request_functions" in touched
        if not hooked and (direct := self._convert_directly(call, result)) is not None:
            return direct
        response = app.make_response(("", 204) if result is None else result)
        if hooked:
            response = app.process_response(response)
        body, status, headers = response.get_wsgi_response(context.request.environ)
        try:
            content = b"".join(body) if response.is_sequence else body
            return responses.from_wsgi(call, status, headers, content)
        finally:
            close_body(body)

    def _convert_directly(self, call: Call, result: Any) -> bytes | None:
        """The response for the common results, without the cost of a `Response`."""
        if result is None:
            return NO_CONTENT
        status = 200
        if type(result) is tuple and len(result) == 2 and type(result[1]) is int:
            result, status = result
            if status not in STATUS_LINES:
                return None
        kind = type(result)
        if kind is str:
            return whole(call, status, HTML, result.encode())
        if kind is bytes:
            return whole(call, status, HTML, result)
        provider: Any = self._app.json
        if (kind is dict or kind is list) and provider is self._json and provider.compact is None:
            text = provider.dumps(result, separators=(",", ":"))
            return whole(call, status, JSON, f"{text}\n".encode())
        return None

    def _respond_in_full(self, call: Call) -> bytes:
        output.running.set(call)
        try:
            return run_wsgi(self._app, environ_of(call), call)
        except BaseException as error:
            return self._failures.answer(call, error)
