"""Keyspaces and their values."""

from collections.abc import Iterator

from fissile.client.documents import Json
from fissile.client.transport import Transport, segment


def keyspaces(transport: Transport, namespace: str | None) -> list[Json]:
    return list(transport.call("GET", "/v2/keyspaces", {"namespace": namespace}))


class Keyspace:
    def __init__(self, transport: Transport, namespace: str, name: str) -> None:
        self.name = name
        self._transport = transport
        self._path = f"/v2/keyspaces/{segment(name)}"
        self._here = {"namespace": namespace}

    def keys(self, prefix: str = "") -> Iterator[Json]:
        query = self._here | {"prefix": prefix, "limit": "1000"}
        while True:
            page = self._transport.call("GET", f"{self._path}/keys", query)
            yield from page["keys"]
            if not page["cursor"]:
                return
            query["cursor"] = page["cursor"]

    def get(self, key: str) -> Json:
        return dict(self._transport.call("GET", f"{self._path}/value", self._here | {"key": key}))

    def put(self, key: str, value: bytes, ttl: str = "", version: int | None = None) -> int:
        query = self._query(key, version) | {"ttl": ttl}
        with self._transport.open("PUT", f"{self._path}/value", query, value) as answer:
            return int(answer.json()["version"])

    def delete(self, key: str, version: int | None = None) -> None:
        self._transport.call("DELETE", f"{self._path}/value", self._query(key, version))

    def purge(self) -> None:
        self._transport.call("DELETE", self._path, self._here)

    def _query(self, key: str, version: int | None) -> dict[str, str]:
        return self._here | {"key": key, "version": "" if version is None else str(version)}
