"""Calls an AWS Lambda handler with the event that AWS would send, and answers as AWS would."""

import asyncio
import base64
import hashlib
import inspect
import json
import threading
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qs
from uuid import uuid4

from ..connection import Call
from ..coroutines import EventLoop
from ..loader import Source
from ..responses import JSON, NO_CONTENT, TEXT, from_wsgi, status_line, whole
from ..wsgi import open_body
from . import Respond
from .events import Event, events_of, is_batch, topic_of
from .forwarding import client_address, client_path, route_parameters, route_template

Json = dict[str, Any]

_REGION, _ACCOUNT = "local", "000000000000"
_BINARY_TYPES = ("application/octet-stream", "multipart/", "image/", "audio/", "video/")


def adapt(handler: Callable[[Json, "Context"], Any], source: Source, loop: EventLoop) -> Respond:
    thread = threading.local()

    def invoke(call: Call, event: Json) -> Any:
        # Lambda calls on the main thread, so handlers such as Mangum's expect it to have a loop.
        if threading.current_thread() is not threading.main_thread() and not vars(thread):
            thread.loop = asyncio.new_event_loop()
            asyncio.set_event_loop(thread.loop)
        result = handler(event, Context(call, source.options.get("timeout", 60)))
        return loop.run(result) if inspect.isawaitable(result) else result

    def respond(call: Call) -> bytes:
        if topic := topic_of(call):
            events = events_of(call)
            result = invoke(call, {"Records": [_sqs_record(event, topic) for event in events]})
            return _sqs_answer(call, result, events)
        if timer := call.header(b"x-fission-timer-name").decode():
            result = invoke(call, _scheduled_event(call, timer))
            return NO_CONTENT if result is None else _http_answer(call, result)
        return _http_answer(call, invoke(call, _http_event(call)))

    return respond


class Context:
    memory_limit_in_mb = "128"
    identity = None
    client_context = None
    tenant_id = None

    def __init__(self, call: Call, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout
        self.function_name = name = call.header(b"x-fission-function-name").decode()
        self.function_version = call.header(b"x-fissile-function-version").decode() or "$LATEST"
        self.invoked_function_arn = _arn("lambda", f"function:{name}")
        self.aws_request_id = _request_id(call)
        self.log_group_name = f"/aws/lambda/{name}"
        self.log_stream_name = name

    def get_remaining_time_in_millis(self) -> int:
        return max(int((self._deadline - time.monotonic()) * 1000), 0)


def _http_event(call: Call) -> Json:
    """The HTTP API's payload format 2.0."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in call.headers:
        name, value = raw_name.decode().lower(), raw_value.decode(errors="replace")
        separator = ";" if name == "cookie" else ","
        headers[name] = headers[name] + separator + value if name in headers else value
    cookies = [cookie.strip() for cookie in headers.pop("cookie", "").split(";") if cookie.strip()]
    own_path, _, query = call.url.decode(errors="replace").partition("?")
    method, host = call.method.decode(), headers.get("host", "")
    path, template = client_path(call).decode(errors="replace"), route_template(call)
    route_key = f"{method} {template or path}"
    if template.endswith("/*") or path.startswith("/fission-function/"):
        # Under a prefix, the handler does its own routing.
        path, route_key = own_path, "$default"
    body, is_base64 = _as_text(open_body(call).read(), headers.get("content-type", ""))
    parameters = parse_qs(query, keep_blank_values=True)
    optional = {
        "cookies": cookies,
        "queryStringParameters": {name: ",".join(values) for name, values in parameters.items()},
        "pathParameters": route_parameters(call),
        "body": body,
    }
    return {
        "version": "2.0",
        "routeKey": route_key,
        "rawPath": path,
        "rawQueryString": query,
        "headers": headers,
        "requestContext": {
            "accountId": _ACCOUNT,
            "apiId": "fissile",
            "domainName": host,
            "domainPrefix": host.partition(".")[0],
            "http": {
                "method": method,
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": client_address(call),
                "userAgent": headers.get("user-agent", ""),
            },
            "requestId": _request_id(call),
            "routeKey": route_key,
            "stage": "$default",
            "time": time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime()),
            "timeEpoch": int(time.time() * 1000),
        },
        "isBase64Encoded": is_base64,
        **{name: value for name, value in optional.items() if value},
    }


def _http_answer(call: Call, result: Any) -> bytes:
    if not isinstance(result, dict) or "statusCode" not in result:
        return whole(call, 200, JSON, result.encode() if isinstance(result, str) else _json(result))
    headers = [(name, str(value)) for name, value in (result.get("headers") or {}).items()]
    for name, values in (result.get("multiValueHeaders") or {}).items():
        headers += [(name, str(value)) for value in values]
    headers += [("Set-Cookie", cookie) for cookie in result.get("cookies") or ()]
    if not any(name.lower() == "content-type" for name, _ in headers):
        headers.append(("Content-Type", TEXT.decode()))
    body = result.get("body")
    if not isinstance(body, str | bytes | None):
        raise TypeError(f'the "body" must be text, not {type(body).__name__}; use json.dumps')
    content = body.encode() if isinstance(body, str) else body or b""
    if result.get("isBase64Encoded"):
        content = base64.b64decode(content)
    return from_wsgi(call, status_line(int(result["statusCode"])), headers, content)


def _sqs_record(event: Event, topic: str) -> Json:
    body, _ = _as_text(event.body)
    now = str(int(time.time() * 1000))
    return {
        "messageId": event.id,
        "receiptHandle": event.id,
        "body": body,
        "attributes": {
            "ApproximateReceiveCount": str(event.attempt),
            "SentTimestamp": now,
            "SenderId": _ACCOUNT,
            "ApproximateFirstReceiveTimestamp": now,
            **({"MessageGroupId": event.key} if event.key else {}),
        },
        "messageAttributes": {
            name: {
                "stringValue": value,
                "stringListValues": [],
                "binaryListValues": [],
                "dataType": "String",
            }
            for name, value in event.headers.items()
        },
        "md5OfBody": hashlib.md5(body.encode(), usedforsecurity=False).hexdigest(),
        "eventSource": "aws:sqs",
        "eventSourceARN": _arn("sqs", topic),
        "awsRegion": _REGION,
    }


def _sqs_answer(call: Call, result: Any, events: list[Event]) -> bytes:
    if not isinstance(result, dict) or "batchItemFailures" not in result:
        if result is None:
            return NO_CONTENT
        if is_batch(call):
            return whole(call, 200, JSON, _json({"responses": {events[0].id: result}}))
        if isinstance(result, str):
            return whole(call, 200, TEXT, result.encode())
        return whole(call, 200, JSON, _json(result))
    failed = [item["itemIdentifier"] for item in result["batchItemFailures"] or ()]
    if not failed:
        return NO_CONTENT
    why = "the handler listed it in batchItemFailures"
    if not is_batch(call):
        return whole(call, 500, TEXT, why.encode())
    return whole(call, 200, JSON, _json({"failed": [{"id": one, "error": why} for one in failed]}))


def _scheduled_event(call: Call, timer: str) -> Json:
    """EventBridge's."""
    return {
        "version": "0",
        "id": _request_id(call),
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": _ACCOUNT,
        "time": call.header(b"x-fission-timer-scheduled").decode(),
        "region": _REGION,
        "resources": [_arn("events", f"rule/{timer}")],
        "detail": {},
    }


def _as_text(body: bytes, content_type: str = "") -> tuple[str, bool]:
    """The text, and whether it is base64."""
    try:
        if not body or not content_type.lower().startswith(_BINARY_TYPES):
            return body.decode(), False
    except UnicodeDecodeError:
        pass
    return base64.b64encode(body).decode(), True


def _json(value: Any) -> bytes:
    return json.dumps(value, default=_plain).encode()


def _plain(value: object) -> object:
    """Lambda takes these too. DynamoDB gives every number as a Decimal."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return value.decode()
    raise TypeError(f"the handler's result holds a {type(value).__name__}, which is not JSON")


def _request_id(call: Call) -> str:
    """A batch comes without one."""
    return call.header(b"x-fission-request-id").decode() or str(uuid4())


def _arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{_REGION}:{_ACCOUNT}:{resource}"
