"""Every namespace's routes, and which of them fit a host and path, best first."""

import logging
import re
from dataclasses import dataclass
from operator import attrgetter

from fissile.model.errors import Invalid
from fissile.model.plans import Route
from fissile.model.resources.patterns import Pattern
from fissile.router.routes.index import PathIndex

log = logging.getLogger(__name__)

_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")


@dataclass(slots=True)
class Match:
    route: Route
    methods: frozenset[bytes]
    # What the function is given: its path, still encoded, and a header line for each parameter.
    path: bytes
    parameter_lines: bytes
    # The lowest wins.
    rank: tuple[bool, float, float, str, str]


class _Entry:
    __slots__ = ("_header_names", "_methods", "_pattern", "_template_line", "host", "route")

    def __init__(self, route: Route) -> None:
        self.route = route
        self.host = route.host.encode()
        self._pattern = Pattern.parse(route.path)
        self._methods = frozenset(method.encode() for method in route.methods)
        if route.cors:
            self._methods |= {b"OPTIONS"}
        self._header_names = {name: _header_name(name) for name in self._pattern.names}
        # For Lambda's `routeKey`. A plain path is its own template, and is spared the header.
        self._template_line = b""
        if route.is_prefix or self._header_names:
            template = route.path.removesuffix("/") + "/*" if route.is_prefix else route.path
            self._template_line = b"X-Fissile-Route: %s\r\n" % _header_value(template)

    def match(self, path: bytes, text: str) -> Match | None:
        route = self.route
        if route.is_prefix:
            parameters, rest = self._pattern.match_prefix(text) or (None, "")
        else:
            parameters, rest = self._pattern.match(text), ""
        if parameters is None:
            return None
        lines = [
            b"%s: %s\r\n" % (self._header_names[name], _header_value(value))
            for name, value in parameters.items()
        ]
        if not (route.is_prefix and route.keep_prefix):
            path = rest.encode(errors="surrogateescape") or b"/"
        # A prefix that is the whole path ranks as an exact route.
        looseness = 1 / len(route.path) if rest else 0.0
        rank = (not route.host, looseness, route.created, route.namespace, route.name)
        return Match(route, self._methods, path, b"".join(lines) + self._template_line, rank)


class RouteTable:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        # By host; the routes for every host are under the empty one.
        self._indexes: dict[bytes, PathIndex[_Entry]] = {}
        # The answers for paths that a route spells out. Callers cannot make it outgrow the table.
        self._literals: dict[tuple[bytes, bytes], list[Match]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, route: Route) -> None:
        self.remove(route)
        try:
            entry = self._entries[route.key] = _Entry(route)
        except Invalid as error:
            log.warning("not serving route %s/%s: %s", route.namespace, route.name, error)
            return
        self._indexes.setdefault(entry.host, PathIndex()).add(route.path, route.is_prefix, entry)
        self._literals.clear()

    def remove(self, route: Route) -> None:
        if entry := self._entries.pop(route.key, None):
            index = self._indexes[entry.host]
            index.remove(entry.route.path, entry.route.is_prefix, entry)
            if not index:
                del self._indexes[entry.host]
            self._literals.clear()

    def find(self, host: bytes, path: bytes) -> list[Match]:
        """The routes that fit, whatever their methods. `host` is in lower case."""
        if host not in self._indexes:
            host = b""
        return self._literals.get((host, path)) or self._search(host, path)

    def _search(self, host: bytes, path: bytes) -> list[Match]:
        text = path.decode(errors="surrogateescape")
        matches = []
        for name in {host, b""}:
            if index := self._indexes.get(name):
                for entry in index.candidates(text):
                    if match := entry.match(path, text):
                        matches.append(match)
                        if entry.route.path == text and len(self._literals) < 2 * len(self):
                            self._literals[host, path] = matches
        matches.sort(key=attrgetter("rank"))
        return matches


def _header_name(parameter: str) -> bytes:
    return "-".join(map(str.capitalize, f"x-fission-params-{parameter}".split("-"))).encode()


def _header_value(value: str) -> bytes:
    """Control characters stay encoded, so that a parameter cannot end its line."""
    if value.isprintable():
        return value.encode()
    return _CONTROL.sub(lambda found: b"%%%02X" % found[0][0], value.encode())
