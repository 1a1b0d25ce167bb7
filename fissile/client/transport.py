"""HTTP to one server. It reads no proxy variable, follows no redirect and repeats no request."""

import http.client
import json
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlencode, urlsplit

from fissile.client.documents import Json
from fissile.client.trust import context_for
from fissile.model import errors
from fissile.model.errors import FissileError, Forbidden, Invalid, Unavailable

CONNECT_TIMEOUT = 5.0
ANSWER_TIMEOUT = 120.0
# A write waits while functions load their new code.
WRITE_TIMEOUT = 3600.0

_CHUNK = 256 * 1024
_WARNING = re.compile(r'299 \S+ ("(?:[^"\\]|\\.)*")')
_ERRORS = {
    error.status: error
    for error in (
        Invalid,
        Forbidden,
        errors.NotFound,
        errors.Conflict,
        errors.NotServing,
        errors.TooLarge,
        Unavailable,
        errors.Full,
    )
}

Body = bytes | Iterable[bytes] | None
Query = Mapping[str, Any]
Headers = Sequence[tuple[str, str]]


class Unreachable(Unavailable):
    """No connection was made, so nothing happened."""


class Problem(NamedTuple):
    # An index into an apply's items.
    item: int | None
    path: tuple[str | int, ...]
    message: str


class Problems(Exception):
    """The cause of an error from the API: what is wrong, field by field."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems


def problems_in(error: FissileError) -> Sequence[Problem]:
    return error.__cause__.problems if isinstance(error.__cause__, Problems) else ()


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str = ""
    # Where it came from, such as the name of a variable.
    source: str = "the address"

    @classmethod
    def parse(cls, text: str, source: str = "the address") -> Self:
        """A URL, with or without its scheme."""
        text = text.strip()
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            is_plain = re.fullmatch("[!-~]+", text) and not (url.username or url.query)
            if is_plain and url.scheme in ("http", "https") and url.hostname:
                url.hostname.encode("idna")
                port = url.port or (443 if url.scheme == "https" else 80)
                return cls(url.scheme, url.hostname, port, url.path.rstrip("/"), source)
        raise Invalid(f"{source} is not usable; write it as HOST:PORT, or as an http or https URL")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


def segment(text: str) -> str:
    """Any text as one part of a path."""
    return quote(os.fsencode(text), safe="")


@dataclass
class Answer:
    address: Address
    response: http.client.HTTPResponse

    @property
    def status(self) -> int:
        return self.response.status

    def header(self, name: str) -> str:
        return self.response.getheader(name) or ""

    def chunks(self) -> Iterator[bytes]:
        with _translated(self.address):
            while chunk := self.response.read1(_CHUNK):
                yield chunk
            if self.response.length:
                raise http.client.IncompleteRead(b"")

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def json(self) -> Any:
        return self._parse(self.read() or b"null")

    def objects(self) -> Iterator[Json]:
        """A stream of one JSON object a line."""
        started: list[bytes] = []
        for chunk in self.chunks():
            *ended, rest = chunk.split(b"\n")
            for end in ended:
                line, started = b"".join([*started, end]), []
                if line.strip():
                    found = self._parse(line)
                    if "error" in found:
                        raise FissileError(found["error"])
                    yield found
            started.append(rest)

    def _parse(self, text: bytes) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise Unavailable(f"{self.address} does not answer as Fissile's API does") from None


@contextmanager
def exchange(
    address: Address, method: str, target: str, headers: Headers, body: Body, timeout: float | None
) -> Iterator[Answer]:
    """One request on a connection of its own. `timeout` bounds each silence of the server."""
    connection = _connection(address)
    try:
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(
                f"the certificate of {address} is refused: {error.verify_message.rstrip('.')}; "
                "use a name that it holds, or set FISSILE_CA_FILE to its authority's certificate"
            ) from None
        except ssl.SSLError:
            raise Unreachable(f"{address} does not speak TLS; check {address.source}") from None
        except OSError as error:
            raise Unreachable(
                f"cannot reach {address}: {_cause(error)}; "
                f"check {address.source}, and that `fissile up` or your `kubectl port-forward` runs"
            ) from None
        connection.sock.settimeout(timeout)
        with _translated(address):
            # A server that refuses a large body hangs up early, and its answer says why.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                _send(connection, method, address.path + target, headers, body)
            response = connection.getresponse()
        with response:
            yield Answer(address, response)
    finally:
        connection.close()


def _connection(address: Address) -> http.client.HTTPConnection:
    host, port = address.host, address.port
    if address.scheme == "http":
        return http.client.HTTPConnection(host, port, timeout=CONNECT_TIMEOUT)
    context = context_for(host, port)
    return http.client.HTTPSConnection(host, port, timeout=CONNECT_TIMEOUT, context=context)


def _send(
    connection: http.client.HTTPConnection, method: str, target: str, headers: Headers, body: Body
) -> None:
    names = {name.lower() for name, _ in headers}
    connection.putrequest(method, target, skip_host="host" in names, skip_accept_encoding=True)
    for name, value in headers:
        connection.putheader(name, os.fsencode(value))
    if body is None and method in ("POST", "PUT", "PATCH"):
        body = b""
    chunked = False
    if body is not None and "content-length" not in names:
        if isinstance(body, bytes):
            connection.putheader("Content-Length", str(len(body)))
        else:
            chunked = True
            connection.putheader("Transfer-Encoding", "chunked")
    connection.endheaders(body, encode_chunked=chunked)


@contextmanager
def _translated(address: Address) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise Unavailable(f"{address} did not answer in time") from error
    except (OSError, http.client.HTTPException) as error:
        unanswered = isinstance(error, ConnectionResetError) and address.scheme == "http"
        hint = "; if it has TLS, write https://" if unanswered else ""
        raise Unavailable(
            f"{address} broke off its answer ({_cause(error)}); "
            f"what was asked may or may not have happened{hint}"
        ) from None


def _cause(error: Exception) -> str:
    return (getattr(error, "strerror", None) or type(error).__name__).lower()


@dataclass(frozen=True)
class Transport:
    """Requests to the API: with the token, and with its errors and warnings understood."""

    address: Address
    token: str = field(repr=False)
    on_warning: Callable[[str], None] | None = None
    on_request: Callable[[str], None] | None = None

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Body = None,
        headers: Headers = (),
        timeout: float | None = ANSWER_TIMEOUT,
    ) -> Iterator[Answer]:
        """In `query`, None, False and the empty text leave a parameter out."""
        wanted = {
            name: "true" if value is True else value
            for name, value in (query or {}).items()
            if value is not None and value is not False and value != ""
        }
        encoded = urlencode(wanted, doseq=True, errors="surrogateescape", quote_via=quote)
        target = f"{path}?{encoded}" if encoded else path
        headers = [*headers, ("Accept", "application/problem+json, */*")]
        if self.token:
            headers.append(("Authorization", f"Bearer {self.token}"))
        if self.on_request:
            self.on_request(f"{method} {self.address}{path}")
        with exchange(self.address, method, target, headers, body, timeout) as answer:
            if answer.status >= 300:
                self._refuse(answer)
            for warning in _WARNING.findall(answer.header("Warning")):
                if self.on_warning:
                    self.on_warning(json.loads(warning))
            yield answer

    def call(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        document: Any = None,
        timeout: float | None = ANSWER_TIMEOUT,
    ) -> Any:
        """JSON in, JSON out."""
        body = None if document is None else json.dumps(document).encode()
        headers = [("Content-Type", "application/json")] if body else []
        with self.open(method, path, query, body, headers, timeout) as answer:
            return answer.json()

    def _refuse(self, answer: Answer) -> None:
        if answer.status == 401:
            cause = "refused the token" if self.token else "needs a token"
            raise Forbidden(
                f"{self.address} {cause}; set FISSILE_TOKEN to the content of the file `token` "
                "in that server's data folder (on Kubernetes, that key of the Secret "
                "fissile-credentials), or to one from `fissile token create`"
            )
        error = _ERRORS.get(answer.status, FissileError)
        if answer.header("Content-Type").startswith("application/problem+json") and (
            refusal := answer.json()
        ):
            found = refusal.get("problems") or ()
            problems = [Problem(one["item"], tuple(one["path"]), one["message"]) for one in found]
            raise error(refusal["detail"]) from Problems(problems)
        text = next(answer.chunks(), b"")[:200].decode(errors="replace").strip()
        raise error(f"{self.address} answered {answer.status}: {text or answer.response.reason}")
