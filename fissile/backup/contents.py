"""What a backup holds: a gzipped tar of a label, and then the data folder's persistent files.

A backup from Kubernetes has each NATS server's store instead.
"""

import json
from dataclasses import asdict, dataclass
from typing import Self

LABEL_FILE = "fissile-backup.json"
STORE = "bus"


def store_of(server: int) -> str:
    return f"{STORE}-{server}"


@dataclass(frozen=True)
class Label:
    # The data folder's.
    format: int
    # The release that made the backup, and when, in RFC 3339.
    version: str
    created: str
    # How many NATS servers of the chart it is from. None are in a data folder's.
    servers: int = 0

    @classmethod
    def decode(cls, text: bytes) -> Self | None:
        try:
            found = json.loads(text)
            number, servers = int(found["format"]), int(found.get("servers", 0))
            return cls(number, str(found["version"]), str(found["created"]), servers)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()
