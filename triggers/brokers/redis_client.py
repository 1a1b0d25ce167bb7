"""The connection to Redis that lists and streams share."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import unquote

from redis import exceptions
from redis.asyncio import Connection, ConnectionPool, Redis, SSLConnection

from fissile.model.errors import Invalid
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError
from fissile.triggers.brokers.support import TIMEOUT, parse_url
from fissile.triggers.brokers.tls import tls_context


class _TLSConnection(SSLConnection):
    """redis-py takes a client's certificate only from files, and no context."""

    def __init__(self, context: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self.ssl_context.context = context


class RedisServer:
    def __init__(self, options: Options) -> None:
        address = options.require("address", "host")
        if not options.get("address") and options.get("port"):
            address += f":{options.get('port')}"
        url, host, port = parse_url("address", address, {"redis": 6379, "rediss": 6379})
        database = options.get("databaseIndex") or url.path[1:] or "0"
        if not (database.isdecimal() and len(database) < 10):
            raise Invalid("databaseIndex must be a number, such as 0")
        self.address = f"{host}:{port}"
        self.database = database
        # Fission's connector takes the value of `passwordFromEnv` as the password itself.
        password = options.get("password", "passwordFromEnv") or unquote(url.password or "")
        self._settings: dict[str, Any] = {
            "connection_class": Connection,
            "host": host,
            "port": port,
            "db": int(database),
            "username": options.get("username") or unquote(url.username or "") or None,
            "password": password or None,
            "protocol": 2,
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": TIMEOUT,
        }
        if context := tls_context(options, url.scheme == "rediss" or options.switch("enableTLS")):
            self._settings |= {"connection_class": _TLSConnection, "context": context}

    @asynccontextmanager
    async def connect(self, key: str, length: str) -> AsyncIterator[Any]:
        """A client that returns replies as Redis sends them. `length` checks the key's type."""
        client: Any = Redis.from_pool(ConnectionPool(**self._settings))
        client.response_callbacks.clear()
        try:
            with _translated(self.address, key):
                await client.execute_command(length, key)
                yield client
        finally:
            await client.aclose()


@contextmanager
def _translated(address: str, key: str) -> Iterator[None]:
    broker = f"Redis at {address}"
    try:
        yield
    except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
        problem = f"{broker} refused access; check username, password and their ACL ({error})"
        raise BrokerError("AccessDenied", problem) from error
    except exceptions.OutOfMemoryError as error:
        raise BrokerError("BrokerFull", f"{broker} is full; raise its maxmemory") from error
    except (exceptions.ConnectionError, exceptions.TimeoutError, OSError) as error:
        problem = f"cannot reach {broker}; check address and the tls settings ({error})"
        raise BrokerError("BrokerUnreachable", problem) from error
    except exceptions.ResponseError as error:
        if "WRONGTYPE" in str(error):
            raise Invalid(
                f"key {key!r} of {broker} has another type; "
                "--mqtype redis is for lists, and redis-streams for streams"
            ) from error
        if "DB index" in str(error):
            raise Invalid(f"{broker} has no such database; lower databaseIndex") from error
        advice = "see its log"
        if isinstance(error, exceptions.ReadOnlyError):
            advice = "give the address of its primary"
        raise BrokerError(
            "BrokerFailed", f"{broker} refused {key!r}; {advice} ({error})"
        ) from error
