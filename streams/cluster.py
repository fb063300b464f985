"""Kafka, as Protocall uses it outside the agents: publishing, end offsets and plain reads."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError, KafkaTimeoutError
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.structs import RecordMetadata

from protocall.domain.errors import ServiceError, SettingsError, UnreachableError
from protocall.domain.records import Record
from protocall.domain.settings import Settings
from protocall.streams import topics
from protocall.streams.kafka_clients import ISOLATION, client_options, keep_in_touch, patiently
from protocall.streams.producer import Producer
from protocall.streams.topics import Topic

Offsets = dict[TopicPartition, int]
READ_BATCH = 1024


class Outgoing(NamedTuple):
    topic: Topic
    key: str | None
    value: Record | bytes | None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


class Cluster:
    def __init__(
        self,
        settings: Settings,
        admin: AIOKafkaAdminClient,
        producer: Producer,
        asker: AIOKafkaConsumer,
        counts: Mapping[Topic, int],
    ) -> None:
        self.settings, self._producer, self._asker, self._counts = settings, producer, asker, counts
        self.admin, self._names = admin, {topic: topic.named(settings.prefix) for topic in Topic}

    def name(self, topic: Topic) -> str:
        return self._names[topic]

    def partitions(self, *topics: Topic) -> list[TopicPartition]:
        return [TopicPartition(self.name(t), p) for t in topics for p in range(self._counts[t])]

    async def publish(self, messages: Iterable[Outgoing]) -> list[RecordMetadata]:
        """Return where each message is, once every replica in sync has it."""
        return await self._producer.send(
            {
                "topic": self.name(topic),
                "value": value.json_bytes() if isinstance(value, Record) else value,
                "key": None if key is None else key.encode(),
                "partition": partition,
                "headers": headers,
            }
            for topic, key, value, partition, headers in messages
        )

    def partition_of(self, topic: Topic, key: str) -> TopicPartition:
        partitions = self.partitions(topic)
        return DefaultPartitioner()(key.encode(), partitions, partitions)

    async def start_group_at_end(self, group: str, topic: Topic) -> None:
        """Only where the group has no offset yet."""
        ends = await self.ends(self.partitions(topic))
        async with AIOKafkaConsumer(
            **client_options(self.settings), group_id=group, enable_auto_commit=False
        ) as consumer:
            consumer.assign(list(ends))
            if new := {
                part: end for part, end in ends.items() if await consumer.committed(part) is None
            }:
                await consumer.commit(new)

    async def starts(self, partitions: list[TopicPartition]) -> Offsets:
        return await self._ask(lambda: self._asker.beginning_offsets(partitions))

    async def ends(self, partitions: list[TopicPartition]) -> Offsets:
        return await self._ask(lambda: self._asker.end_offsets(partitions))

    async def _ask(self, question: Callable[[], Awaitable[Offsets]]) -> Offsets:
        """On a connection that never fetches: a request would queue behind a long poll."""

        async def once() -> Offsets:
            try:
                return dict(await question())
            except KafkaTimeoutError:
                # aiokafka would go on asking a silent leader until its metadata is 5 minutes old.
                self._asker._client.force_metadata_update()
                raise

        return await patiently(once)

    async def places(
        self, group: str, partitions: list[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, int]]:
        """The group's committed offset in each partition, and the partition's end."""
        if not partitions:
            return {}
        committed = await self.admin.list_consumer_group_offsets(group, partitions=partitions)
        starts, ends = await self.starts(partitions), await self.ends(partitions)
        return {
            part: (max(starts[part], committed[part].offset if part in committed else 0), end)
            for part, end in ends.items()
        }

    async def read(
        self, start: Offsets, stop: Offsets | None = None
    ) -> AsyncGenerator[tuple[list[ConsumerRecord], Offsets]]:
        """Yield records, and the offsets reached, until `stop` or for ever. No group is joined."""
        reached = {
            part: offset for part, offset in start.items() if not stop or offset < stop[part]
        }
        if not reached:
            return
        async with _consumer(self.settings, longest_wait_ms=20 if stop else 500) as consumer:
            consumer.assign(list(reached))
            for part, offset in reached.items():
                consumer.seek(part, offset)
            while not stop or any(offset < stop[part] for part, offset in reached.items()):
                found = await consumer.getmany(timeout_ms=200, max_records=READ_BATCH)
                reached = {part: await consumer.position(part) for part in reached}
                yield (
                    [
                        r
                        for part, records in found.items()
                        for r in records
                        if not stop or r.offset < stop[part]
                    ],
                    reached,
                )

    async def everything(self, *topics: Topic) -> AsyncIterator[ConsumerRecord]:
        partitions = self.partitions(*topics)
        async for records, _ in self.read(
            dict.fromkeys(partitions, 0), await self.ends(partitions)
        ):
            for record in records:
                yield record


@asynccontextmanager
async def administer(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    if not settings.kafka:
        raise SettingsError(
            "Set PROTOCALL_KAFKA to a broker's host:port. `protocall up` starts one."
        )
    # No order waits on it, and creating topics is slow.
    admin = AIOKafkaAdminClient(**client_options(settings, patience=3))
    keep_in_touch(admin._client, settings)
    try:
        await admin.start()
        yield admin
    except KafkaError as error:
        raise UnreachableError(
            f"Kafka at {settings.kafka} cannot be used: {error!r}. "
            "Check that it is running, and that kafka_security suits it."
        ) from None
    finally:
        await admin.close()


@asynccontextmanager
async def connect(settings: Settings, create: bool = True) -> AsyncIterator[Cluster]:
    """Create any missing topics, and refuse those that are set up to lose data."""
    async with AsyncExitStack() as exits:
        admin = await exits.enter_async_context(administer(settings))
        if create:
            await topics.create(admin, settings)
        # Asking about a topic that is missing would let a broker create it, with its own defaults.
        elif missing := await topics.missing(admin, settings.prefix):
            raise ServiceError(
                f"There is no topic {missing[0].named(settings.prefix)}. Check `prefix`, or start "
                "a worker, which creates it."
            )
        for attempts_left in reversed(range(100 if create else 1)):
            try:
                counts = await topics.partition_counts(admin, settings.prefix)
                break
            except KafkaError:  # Brokers hear of a new topic a moment after it is created.
                if not attempts_left:
                    raise
                await asyncio.sleep(0.1)
        exits.push_async_callback((producer := Producer(settings)).close)
        await producer.started()
        asker = await exits.enter_async_context(_consumer(settings))
        yield Cluster(settings, admin, producer, asker, counts)


@asynccontextmanager
async def _consumer(
    settings: Settings, longest_wait_ms: int = 500
) -> AsyncIterator[AIOKafkaConsumer]:
    async with AIOKafkaConsumer(
        **client_options(settings),
        auto_offset_reset="earliest",
        isolation_level=ISOLATION,
        fetch_max_wait_ms=longest_wait_ms,
    ) as consumer:
        keep_in_touch(consumer._client, settings)
        try:
            yield consumer
        finally:
            # Its stop raises CancelledError if one of its tasks has not yet had a turn.
            await asyncio.sleep(0)
