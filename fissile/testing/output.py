"""What functions printed during a test."""

from datetime import UTC, datetime

from fissile.client import Client
from fissile.client.logs import read_logs
from fissile.model.errors import FissileError
from fissile.testing.platform import Platform


def printed_since(platform: Platform, start: float) -> str:
    since = datetime.fromtimestamp(start, UTC).isoformat()
    everywhere = Client(platform.api, platform.token, namespace="")
    try:
        with read_logs(everywhere, since=since) as lines:
            return "\n".join(f"{line['function']}: {line['text']}" for line in lines)
    except FissileError as error:
        return f"It cannot be read: {error}\n{platform.log()}"
