"""Our own record of a Kafka reader's offsets, which outlasts its group's and shows losses."""

import time

from aiokafka import AIOKafkaConsumer, TopicPartition

from fissile.triggers.brokers.checkpoint import Checkpoint


class Offsets:
    def __init__(self, consumer: AIOKafkaConsumer, checkpoint: Checkpoint, *scope: str) -> None:
        self._consumer = consumer
        self._checkpoint = checkpoint
        # By partition: the next offset, and a time that all the records before it are older than.
        self._saved = checkpoint.position_in(*scope)

    async def begin(self, partitions: list[TopicPartition], earliest: bool) -> None:
        """Fixes where a new trigger starts. A partition that is added later is read whole."""
        if not self._saved:
            consumer = self._consumer
            ask = consumer.beginning_offsets if earliest else consumer.end_offsets
            for partition, offset in (await ask(partitions)).items():
                self.remember(partition, offset)

    def remember(self, partition: TopicPartition, offset: int, timestamp: int = 0) -> None:
        if offset != self._next(partition):
            self._saved[str(partition.partition)] = [offset, max(_now(), timestamp + 1)]

    async def restore(self) -> dict[TopicPartition, int]:
        """After an assignment. Returns the offsets that the group lacks, to be committed."""
        consumer, missing = self._consumer, {}
        for partition in consumer.assignment():
            offset = await consumer.committed(partition)
            if offset is None:
                offset = missing[partition] = await self._recall(partition)
                consumer.seek(partition, offset)
            self.remember(partition, offset)
        return missing | await self._skip_deleted()

    async def check_retention(self) -> None:
        """While no received record waits to be settled."""
        consumer = self._consumer
        reached = {each: await consumer.position(each) for each in consumer.assignment()}
        if moved := await self._skip_deleted():
            await consumer.commit(moved)
        # The position has also passed markers and aborted records, which are no loss.
        for partition in reached.keys() - moved.keys():
            self.remember(partition, reached[partition])

    async def check_gaps(self, firsts: dict[TopicPartition, int]) -> None:
        """Markers and compaction leave gaps too, but only retention moves a partition's start."""
        if gaps := [each for each, first in firsts.items() if first > self._next(each) >= 0]:
            starts = await self._consumer.beginning_offsets(gaps)
            self._report({each: min(start, firsts[each]) for each, start in starts.items()})

    async def _recall(self, partition: TopicPartition) -> int:
        consumer = self._consumer
        start = int((await consumer.beginning_offsets([partition]))[partition])
        offset, since = self._saved.get(str(partition.partition), (start, 0))
        if offset <= start:
            return int(offset)
        # A topic that was made anew has other records at our offsets, and they are newer.
        newer = (await consumer.offsets_for_times({partition: since}))[partition]
        if offset > (await consumer.end_offsets([partition]))[partition]:
            self._checkpoint.report_dropped(
                0, f"topic {partition.topic!r} was made anew or cut short; what was unread is lost"
            )
            return start
        return int(min(offset, newer.offset) if newer else offset)

    async def _skip_deleted(self) -> dict[TopicPartition, int]:
        assigned = list(self._consumer.assignment())
        moved = self._report(await self._consumer.beginning_offsets(assigned) if assigned else {})
        for partition, start in moved.items():
            self._consumer.seek(partition, start)
        return moved

    def _report(self, starts: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        """Returns the partitions that now start after our offset."""
        moved = {each: start for each, start in starts.items() if start > self._next(each) >= 0}
        if moved:
            count = sum(start - self._next(each) for each, start in moved.items())
            self._checkpoint.report_dropped(
                count,
                f"Kafka deleted up to {count} records of {next(iter(moved)).topic!r} before they "
                "were read; raise the topic's retention.ms or retention.bytes",
            )
        for partition, start in moved.items():
            self.remember(partition, start)
        return moved

    def _next(self, partition: TopicPartition) -> int:
        return int(self._saved.get(str(partition.partition), (-1,))[0])


def _now() -> int:
    return int(time.time() * 1000)
