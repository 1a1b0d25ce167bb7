"""Serves the console's files in front of the API, and turns other sites' pages away from both."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from fissile.components.controller.console.codes import redeem
from fissile.components.controller.console.guards import Guard
from fissile.components.controller.services import Services
from fissile.model.errors import FissileError

_ROOT = "/console/"
_FOLDER = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A folder that is named after the content of all files, so a browser may keep them for good.
_VERSIONED = re.compile(r"(?:v-([0-9a-f]+)/)?(.*)", re.DOTALL)
_KEEP = "max-age=31536000, immutable"


class _File(NamedTuple):
    body: bytes
    media_type: str


def console(services: Services, hosts: Iterable[str] = ()) -> Middleware:
    """`hosts` are the public names by which browsers may reach this server."""
    guard = Guard(hosts)

    @web.middleware
    async def serve(request: web.Request, handler: Handler) -> web.StreamResponse:
        origin, path = request.headers.get("Origin"), request.path
        if origin is not None and (reason := guard.refuse_origin(origin, request.host)):
            return web.Response(status=403, text=f"{reason}\n")
        is_visit = path == "/" and "text/html" in request.headers.get("Accept", "")
        if not is_visit and not f"{path}/".startswith(_ROOT):
            return await handler(request)
        if reason := guard.refuse_host(request.host):
            return web.Response(status=403, text=f"{reason}\n")
        if not path.startswith(_ROOT):
            # Relative, so that it holds behind a proxy that adds a prefix.
            return web.Response(status=302, headers={"Location": "console/"})
        if (request.method, path) == ("POST", f"{_ROOT}sign-in"):
            return await _sign_in(request, services)
        return _send(request, path.removeprefix(_ROOT) or "index.html")

    return serve


async def _sign_in(request: web.Request, services: Services) -> web.Response:
    try:
        token = await redeem(services.bus, await request.read())
    except FissileError as error:
        return web.Response(status=error.status, text=f"{error}\n")
    return web.json_response({"token": token}, headers={"Cache-Control": "no-store"})


def _send(request: web.Request, path: str) -> web.Response:
    [(asked, name), *_] = _VERSIONED.findall(path)
    version, files = _site()
    file = files.get(name)
    if file is None:
        return web.Response(status=404, text=f"the console has no such file; open {_ROOT}\n")
    if request.method not in ("GET", "HEAD"):
        return web.Response(status=405, headers={"Allow": "GET, HEAD"})
    headers = _HEADERS | {"ETag": f'"{version}"'}
    # During an upgrade, a page from another controller may ask for another version.
    headers["Cache-Control"] = _KEEP if asked == version else "no-cache"
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    return web.Response(
        body=file.body, content_type=file.media_type, charset="utf-8", headers=headers
    )


@cache
def _site() -> tuple[str, dict[str, _File]]:
    """The version, and the files by name, so that no request's path ever reaches the disk."""
    files = {
        path.relative_to(_FOLDER).as_posix(): _File(path.read_bytes(), _TYPES[path.suffix])
        for path in sorted(_FOLDER.rglob("*"))
        if path.suffix in _TYPES
    }
    version = hashlib.sha256(b"".join(it.body for it in files.values())).hexdigest()[:16]
    # Else the browser learns of each module only from the one that imports it.
    scripts = (f'<link rel="modulepreload" href="{it}">' for it in files if it.endswith(".js"))
    page = files["index.html"].body.decode().replace("</head>", "".join(scripts) + "</head>")
    page = re.sub(r'( href="| src=")', rf"\1v-{version}/", page)
    return version, files | {"index.html": _File(page.encode(), "text/html")}
