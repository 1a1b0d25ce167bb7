"""Functions' logs in InfluxDB, through its 1.x HTTP API."""

import base64
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
import orjson
from pydantic import BaseModel, Field, SecretStr, field_validator

from fissile.bus.jetstream import Json
from fissile.model.errors import Invalid, NotFound, Unavailable
from fissile.model.names import token
from fissile.service.tls import trusting
from fissile.storage.logs.lines import Line, Selection

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
_PAGE = 5000
_LATEST_TIME = 2**63 - 2


class InfluxSettings(BaseModel):
    # A server with InfluxDB's 1.x API, which gets a copy of functions' logs.
    influxdb_url: str = Field(default="", repr=False)
    # Made if it is missing.
    influxdb_database: str = Field(default="fissile", pattern=r"^[-_a-zA-Z0-9]+$")
    # The account, if the server asks for one.
    influxdb_username: str = ""
    # That account's password.
    influxdb_password: SecretStr = SecretStr("")
    # For a new server of Fissile's own, which lets its first user be made without an account.
    influxdb_create_admin: bool = False
    # For a database that Fissile has to create. 0 keeps lines for ever.
    influxdb_retention_days: int = Field(default=30, ge=0, le=36_500)

    @field_validator("influxdb_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write it as http://HOST:8086")
        if parts.username is not None:
            raise ValueError(
                "give the account in FISSILE_INFLUXDB_USERNAME and FISSILE_INFLUXDB_PASSWORD"
            )
        return url.rstrip("/")


class InfluxDB:
    """Raises Invalid for what no repeat will mend, and Unavailable for the rest."""

    def __init__(self, settings: InfluxSettings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._session = session

    @classmethod
    @asynccontextmanager
    async def connect(cls, settings: InfluxSettings) -> AsyncIterator[Self]:
        headers = {}
        if user := settings.influxdb_username:
            account = f"{user}:{settings.influxdb_password.get_secret_value()}"
            headers["Authorization"] = f"Basic {base64.b64encode(account.encode()).decode()}"
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trusting(None)), headers=headers, timeout=_TIMEOUT
        ) as session:
            yield cls(settings, session)

    async def write(self, lines: Iterable[Line]) -> None:
        """A line that is written twice is stored once."""
        points = "".join(map(_point, lines)).encode()
        try:
            await self._post("write", points)
        except NotFound:
            await self._create_database()
            await self._post("write", points)

    async def recent(self, selection: Selection, last: int) -> list[Line]:
        """The newest lines that match, oldest first."""
        names = ("namespace", "function", "request_id", "trace_id", "instance")
        values = {name: value for name in names if (value := getattr(selection, name))}
        where = "".join(f'"{name}" = ${name} AND ' for name in values)
        page = _PAGE if selection.grep or selection.level or selection.versions else last
        page = min(page, _PAGE)
        found: list[Line] = []
        before = _LATEST_TIME
        while len(found) < last:
            span = f"time >= {min(selection.since_ns, _LATEST_TIME):d} AND time < {before:d}"
            statement = f'SELECT * FROM "log" WHERE {where}{span} ORDER BY time DESC LIMIT {page:d}'
            lines = [_line(row) for row in await self._query(statement, values)]
            found += filter(selection.matches, lines)
            if len(lines) < page:
                break
            before = lines[-1].time_ns
        return found[:last][::-1]

    async def _create_database(self) -> None:
        settings = self._settings
        if settings.influxdb_create_admin:
            user = _quoted(settings.influxdb_username)
            password = _quoted(settings.influxdb_password.get_secret_value(), "'")
            await self._query(
                f"CREATE USER {user} WITH PASSWORD {password} WITH ALL PRIVILEGES", {}
            )
        name, days = settings.influxdb_database, settings.influxdb_retention_days
        await self._query(f'CREATE DATABASE "{name}" WITH DURATION {days}d', {})

    async def _query(self, statement: str, values: dict[str, str]) -> list[Json]:
        form = {"q": statement, "params": orjson.dumps(values).decode()}
        try:
            result = orjson.loads(await self._post("query", form))["results"][0]
        except (NotFound, ValueError, LookupError, TypeError) as error:
            cause = error if isinstance(error, NotFound | Invalid) else "it is not InfluxDB's"
            raise Unavailable(
                f"no use of the answer from {self._settings.influxdb_url}: {cause}; "
                "check FISSILE_INFLUXDB_URL"
            ) from None
        if (problem := result.get("error")) and not problem.startswith("database not found"):
            raise Unavailable(f"InfluxDB refused a query: {problem}")
        return [
            dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", ())
            for row in series["values"]
        ]

    async def _post(self, path: str, data: Any) -> bytes:
        url = self._settings.influxdb_url
        query = {"db": self._settings.influxdb_database, "epoch": "ns"}
        try:
            async with self._session.post(
                f"{url}/{path}", params=query, data=data, allow_redirects=False
            ) as answer:
                status, body = answer.status, await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"cannot reach InfluxDB at {url}: {str(error) or 'no answer'}; "
                "start it, or check FISSILE_INFLUXDB_URL"
            ) from error
        if status < 300:
            return body
        said = f"InfluxDB answered {status}: {body[:200].decode(errors='replace').strip()}"
        if status in (401, 403):
            said += "; check FISSILE_INFLUXDB_USERNAME and FISSILE_INFLUXDB_PASSWORD"
        raise {400: Invalid, 404: NotFound}.get(status, Unavailable)(said)


def _point(line: Line) -> str:
    """Only names that were checked become tags, where escaping has more rules."""
    # Keeps instances that print in the same nanosecond apart, without a series for each.
    tags = (
        f"function={line.function},namespace={line.namespace},slot={token(line.instance, size=1)}"
    )
    texts = (
        f"text={_quoted(line.text)},instance={_quoted(line.instance)},"
        f"version={_quoted(line.version)},request_id={_quoted(line.request_id)},"
        f"trace_id={_quoted(line.trace_id)}"
    )
    return f"log,{tags} {texts},attempt={line.attempt}i,dropped={line.dropped}i {line.time_ns}\n"


def _quoted(text: str, quote: str = '"') -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote


def _line(row: Json) -> Line:
    return Line._make((row["time"], *(row[name] for name in Line._fields[1:])))
