"""Lets `abort(n)` take any status. Werkzeug raises LookupError for one that it has no class for."""

import sys
from typing import Any


class _AnyStatus(dict[int, Any]):
    def __contains__(self, code: object) -> bool:
        return super().__contains__(code) or (isinstance(code, int) and 200 <= code < 600)

    def __missing__(self, code: int) -> Any:
        # The function may have brought its own Werkzeug.
        base = sys.modules["werkzeug.exceptions"].HTTPException
        return self.setdefault(code, type(f"Status{code}", (base,), {"code": code}))


def allow_any_status(app: object) -> None:
    """For `flask.abort`, which asks the app, and for Werkzeug's own `abort`."""
    shared = getattr(sys.modules.get("werkzeug.exceptions"), "_aborter", None)
    for aborter in (getattr(app, "aborter", None), shared):
        if aborter is not None and type(aborter.mapping) is dict:
            aborter.mapping = _AnyStatus(aborter.mapping)
