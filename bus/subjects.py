"""What a stream holds, by subject."""

import os

from fissile.bus.jetstream import SECOND, JetStream


async def count_messages(jetstream: JetStream, stream: str, pattern: str, start: int = 1) -> int:
    """From a sequence on. The server counts for a new consumer, and lists nothing."""
    name = f"count-{os.urandom(8).hex()}"
    config = {
        "name": name,
        "filter_subject": pattern,
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": start,
        "ack_policy": "none",
        "inactive_threshold": SECOND,
        "mem_storage": True,
        "num_replicas": 1,
    }
    request = {"stream_name": stream, "config": config}
    return int((await jetstream.call(f"CONSUMER.CREATE.{stream}.{name}", request))["num_pending"])


async def subject_counts(jetstream: JetStream, stream: str, pattern: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    offset = 0
    while True:
        request = {"subjects_filter": pattern, "offset": offset}
        page = await jetstream.call(f"STREAM.INFO.{stream}", request)
        found = page["state"].get("subjects") or {}
        counts |= found
        offset += len(found)
        if not found or offset >= page.get("total", 0):
            return counts
