"""What calls a handler: a route, a topic, a timer or a watch. Each compiles to one trigger."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from .. import _stage
from .declarations import Json, here, merged
from .options import DELIVERY, FLOW, duration, fields, listed
from .topics import name_of

# Starlette's converters, as the router's regular expressions.
_CONVERTERS = {"path": ".*", "int": "[0-9]+", "str": "[^/]+"}
_PARAMETER = re.compile(r"\{([-.\w]+)(?::((?:[^{}]|\{[^{}]*\})*))?\}")
# The router refuses the plain path `/`, as Fission's does. This template matches it alone.
_ROOT = "/{fissile-root:x{0}}"
_ONLY_IF_STORED = {*FLOW, "retries", "backoff", "max_backoff", "max_age", "delay", "deduplicate"}


class Trigger:
    kind: ClassVar[str]

    def __init__(self, subject: str, options: Mapping[str, Any], spec: Json | None = None) -> None:
        """`subject` tells it from the handler's other triggers of its kind."""
        self.subject = subject
        self.options = options
        self.where = here()
        self._spec = spec or {}

    def spec(self, function_ref: Json) -> Json:
        spec = {"functionref": function_ref} | self._fields() | self._spec
        return merged(spec, self.options.get("trigger", {}))

    def _fields(self) -> Json:
        spec = fields(DELIVERY, self.options)
        for option, field in (("reply_to", "respTopic"), ("errors_to", "errorTopic")):
            if topic := self.options.get(option):
                spec[field] = _stage.topic(name_of(topic))
        return spec


class TopicTrigger(Trigger):
    kind = "MessageQueueTrigger"

    def __init__(self, topic: object, options: Mapping[str, Any], spec: Json | None = None) -> None:
        super().__init__(name_of(topic), options, spec)
        self.topic = topic

    def _fields(self) -> Json:
        return {"topic": _stage.topic(self.subject)} | super()._fields()


class TimeTrigger(Trigger):
    kind = "TimeTrigger"

    def _fields(self) -> Json:
        return {"cron": self.subject} | super()._fields()


class WatchTrigger(Trigger):
    kind = "KubernetesWatchTrigger"

    def _fields(self) -> Json:
        return {"type": self.subject} | super()._fields()


class Route(Trigger):
    kind = "HTTPTrigger"

    def __init__(self, method: str, path: str, options: Mapping[str, Any]) -> None:
        """With no method, it is a prefix that takes every method."""
        super().__init__(f"{method} {path}", options)
        self.method = method
        self.path = path

    @property
    def parameters(self) -> list[str]:
        return [found[1] for found in _PARAMETER.finditer(self.path)]

    @property
    def plain_path(self) -> str:
        """With no patterns in its parameters, as OpenAPI writes it."""
        return _PARAMETER.sub(r"{\1}", self.path)

    def match(self, path: str) -> dict[str, str] | None:
        """The parameters, if the router would send this path here. For tests with no router."""
        pattern, end = "", 0
        for index, found in enumerate(_PARAMETER.finditer(self.path)):
            regex = _CONVERTERS.get(found[2] or "str", found[2])
            pattern += f"{re.escape(self.path[end : found.start()])}(?P<p{index}>{regex})"
            end = found.end()
        if (whole := re.fullmatch(pattern + re.escape(self.path[end:]), path)) is None:
            return None
        return {name: whole[f"p{index}"] for index, name in enumerate(self.parameters)}

    def _fields(self) -> Json:
        if not self.path.startswith("/"):
            raise ValueError(f"the path {self.path!r} must start with /")
        options = self.options
        if not options.get("background") and (idle := sorted(_ONLY_IF_STORED & options.keys())):
            raise ValueError(f"{idle[0]}= is for calls that are stored; add background=True")
        path = _stage.path(_PARAMETER.sub(_routers_parameter, self.path))
        path = _ROOT if path == "/" else path
        spec: Json = {"relativeurl" if self.method else "prefix": path}
        spec["methods"] = [self.method or "ANY"]
        for option, field in (
            ("host", "host"),
            ("public", "skipLogin"),
            ("signature", "signature"),
        ):
            if value := options.get(option):
                spec[field] = value
        if cors := options.get("cors"):
            spec["corsConfig"] = _cors(cors)
        if options.get("background"):
            spec["invocationMode"] = "async"
        if (delay := options.get("delay")) is not None:
            spec["delay"] = duration(delay, "delay")
        if by := options.get("deduplicate"):
            header = by.removeprefix("header:")
            spec["deduplicate"] = {"field": by} if header == by else {"header": header}
        return spec


def _routers_parameter(found: re.Match[str]) -> str:
    return f"{{{found[1]}:{_CONVERTERS[found[2]]}}}" if found[2] in _CONVERTERS else found[0]


def _cors(given: Any) -> Json:
    if isinstance(given, Mapping):
        return dict(given)
    origins = ["*"] if given is True else listed(given, "cors")
    # A browser asks before it sends JSON or a token.
    return {"allowOrigins": origins, "allowHeaders": ["Authorization", "Content-Type"]}
