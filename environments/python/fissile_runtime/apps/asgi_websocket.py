"""One WebSocket of an ASGI app."""

import asyncio
import concurrent.futures
import threading
from contextlib import suppress
from functools import partial

from ..connection import Call
from ..coroutines import EventLoop
from ..loader import log_traceback
from ..responses import TEXT, whole
from ..websocket import WebSocket, accept
from .asgi_http import App, Message, framed, start_task

_NORMAL, _GOING_AWAY, _INTERNAL_ERROR = 1000, 1001, 1011

_open: set[WebSocket] = set()


def close_all() -> None:
    for ws in _open.copy():
        ws.close(_GOING_AWAY)


class Session:
    def __init__(self, call: Call, loop: EventLoop) -> None:
        self._call = call
        self._loop = loop
        self._ws: WebSocket | None = None
        self._offered = False
        self._changed = asyncio.Event()
        self._refusal: Message = {"status": 403}
        self._refusal_body = b""
        # The answer to a refused offer, or nothing once the socket is open.
        self._answer: concurrent.futures.Future[bytes] = concurrent.futures.Future()

    def run(self, app: App, scope: Message) -> bytes:
        """Returns after the handshake, so that a socket holds up no call."""
        offered = self._call.header(b"sec-websocket-protocol").decode("latin-1").split(",")
        del scope["method"]
        scope["type"] = "websocket"
        scope["scheme"] = "wss" if scope["scheme"] == "https" else "ws"
        scope["subprotocols"] = [name.strip() for name in offered if name.strip()]
        scope["extensions"] = {"websocket.http.response": {}}

        async def begin() -> None:
            start_task(self._produce(app, scope))

        self._loop.run(begin())
        return self._answer.result()

    async def _produce(self, app: App, scope: Message) -> None:
        code = _NORMAL
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:
            code = _INTERNAL_ERROR
            if not self._answer.done():
                self._answer.set_exception(error)
            elif not isinstance(error, ConnectionResetError):
                log_traceback(error)
        if self._ws is None:
            self._refuse()
        else:
            await asyncio.to_thread(self._ws.close, code)

    async def _receive(self) -> Message:
        if not self._offered:
            self._offered = True
            return {"type": "websocket.connect"}
        while True:
            self._changed.clear()
            ws = self._ws
            if ws and (data := ws.receive(0)) is not None:
                return {"type": "websocket.receive", "text" if type(data) is str else "bytes": data}
            if ws.closed if ws else self._answer.done():
                code, reason = ws.close_status if ws else (1006, "")
                return {"type": "websocket.disconnect", "code": code, "reason": reason}
            await self._changed.wait()

    async def _send(self, message: Message) -> None:
        ws = self._ws
        match message["type"]:
            case "websocket.send" if ws:
                if not ws.is_open:
                    raise ConnectionResetError("the WebSocket has closed")
                text = message.get("text")
                # On a thread, because a slow client blocks it.
                await asyncio.to_thread(ws.send, message["bytes"] if text is None else text)
            case "websocket.close" if ws:
                code, reason = message.get("code", _NORMAL), message.get("reason") or ""
                await asyncio.to_thread(ws.close, code, reason)
            case "websocket.close":
                self._refuse()
            case "websocket.accept" if not self._answer.done():
                self._accept(message)
            case "websocket.http.response.start" if not ws:
                self._refusal = message
            case "websocket.http.response.body" if not ws:
                self._refusal_body += message.get("body", b"")
                if not message.get("more_body"):
                    self._refuse()
            case other:
                raise RuntimeError(f"the ASGI message {other!r} does not fit the socket's state")
        self._changed.set()

    def _accept(self, message: Message) -> None:
        call = self._call
        try:
            ws = accept(call, message.get("subprotocol"), message.get("headers") or ())
        except ValueError as error:
            text = f"this is not a WebSocket handshake: {error}\n"
            self._answer.set_result(whole(call, 400, TEXT, text.encode()))
            raise ConnectionResetError(text) from None
        ws.on_change = partial(asyncio.get_running_loop().call_soon_threadsafe, self._changed.set)
        self._ws = ws
        _open.add(ws)
        call.sequel = threading.Thread(target=self._listen, args=(ws,), daemon=True)
        call.sequel.start()
        self._answer.set_result(b"")

    def _listen(self, ws: WebSocket) -> None:
        try:
            ws.listen(self._call.after_offer or b"")
        finally:
            _open.discard(ws)
            ws.release()

    def _refuse(self) -> None:
        status, headers = self._refusal["status"], self._refusal.get("headers", ())
        with suppress(concurrent.futures.InvalidStateError):
            self._answer.set_result(framed(self._call, status, headers, self._refusal_body))
