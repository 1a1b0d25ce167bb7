"""A whole ASGI or WSGI app as one handler. The runtime serves it as it does any such app."""

import inspect

from .handlers import Handler
from .triggers import Trigger


class Mount(Handler):
    @property
    def protocol(self) -> str:
        signature = inspect.signature(self.fn)
        for name, count in (("asgi", 3), ("wsgi", 2)):
            if len(signature.parameters) == count:
                return name
        raise TypeError(f"mount takes an ASGI or WSGI app, and this takes {signature}")

    def prepare(self) -> None:
        pass

    def check(self) -> None:
        _ = self.protocol

    def _check_trigger(self, trigger: Trigger) -> None:
        pass
