"""Faust agents that take messages in batches and commit only what they have finished.

Faust's own acks are off. During a rebalance it acks messages that it skips, and a commit could
then pass them.
"""

import asyncio
import logging
import secrets
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP, Message
from redis import RedisError

from protocall.domain.errors import ServiceError
from protocall.domain.settings import Settings
from protocall.streams import metrics
from protocall.streams.cluster import Cluster
from protocall.streams.kafka_clients import ISOLATION, faust_credentials, keep_in_touch
from protocall.streams.positions import Positions
from protocall.streams.topics import Group

log = logging.getLogger(__name__)
Handler = Callable[[Sequence[Message]], Awaitable[None]]
PASSING_FAULTS = (KafkaError, RedisError, OSError)
BATCH = 1024
# A new cluster says this until it has made its offsets topic, and aiokafka just asks again.
logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(
    lambda record: "GroupCoordinatorNotAvailableError" not in record.getMessage()
)


class BatchAgents:
    """A handler must await its deliveries, and be safe to run again on the same batch."""

    def __init__(
        self, cluster: Cluster, group: Group, on_revoked: Callable[[], None] = lambda: None
    ) -> None:
        settings = cluster.settings
        # Faust makes this folder even with no tables, by default in the working one.
        self._folder = Path(tempfile.gettempdir(), f"protocall-{secrets.token_hex(8)}")
        self.group, self.retrying = group.named(settings.prefix), False
        self._app: Any = faust.App(
            self.group,
            broker=[f"kafka://{broker}" for broker in settings.brokers],
            broker_credentials=faust_credentials(settings.kafka_security),
            datadir=self._folder,
            web_enabled=False,
            worker_redirect_stdouts=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_recovery_delay=0,
            broker_session_timeout=6,  # the least that a broker allows by default
            broker_heartbeat_interval=1,
            broker_request_timeout=settings.kafka_timeout_seconds,
            producer_request_timeout=settings.kafka_timeout_seconds,
            broker_max_poll_records=BATCH,
            consumer_auto_offset_reset="earliest",
            # A leader elected just after a broker's restart may know of no topic, and so assign
            # nothing. Only its next look at the metadata mends that, by default 5 minutes later.
            consumer_metadata_max_age_ms=3000,
        )
        self._app.on_partitions_revoked.connect(self._revoke)
        consumer: Any = self._app.consumer
        thread = consumer._thread
        thread._create_consumer = partial(_adjusted, thread._create_consumer, settings)
        thread.shutdown_timeout = 2 * settings.kafka_timeout_seconds  # A minute by default.
        self._on_revoked = on_revoked
        self._queues: list[Any] = []
        self._agents: list[tuple[Sequence[str], Handler, asyncio.Lock]] = []
        self._positions = Positions(cluster, self.group, consumer)
        self._uncommitted: dict[TP, int] = {}
        self.finished: dict[TP, int] = {}
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def topics(self) -> list[str]:
        return [topic for topics, _handler, _busy in self._agents for topic in topics]

    def add(self, name: str, topics: Sequence[str], handler: Handler) -> None:
        # Raw bytes: a value that Faust cannot decode would end the stream.
        channel = self._app.topic(
            *topics, key_serializer="raw", value_serializer="raw", allow_empty=True, acks=False
        )
        self._agents.append((topics, handler, busy := asyncio.Lock()))

        async def agent(stream: Any) -> None:
            self._queues.append(queue := stream.channel.queue)
            async for first in stream.events():
                async with busy:
                    # Take what is already here. Waiting to fill a batch would only add delay.
                    await asyncio.sleep(0)
                    more = [queue.get_nowait() for _ in range(min(queue.qsize(), BATCH - 1))]
                    # What was fetched before a rebalance is read again from the last commit.
                    generation = self._app.consumer_generation_id
                    fetched = (event.message for event in (first, *more))
                    messages = [each for each in fetched if each.generation_id == generation]
                    stops = {each.tp: each.offset + 1 for each in messages}
                    await self._handle(messages, stops, handler)

        self._app.agent(channel, name=name)(agent)

    async def start(self) -> None:
        consumer = self._app.consumer
        consumer.wait_first = partial(self._deliver, consumer.wait_first)
        await self._app.start()
        shutil.rmtree(self._folder, ignore_errors=True)
        await self._app.tables.recovery.completed.wait()

    async def stop(self) -> None:
        self._app.flow_control.suspend()
        await self._revoke()
        await self._app.stop()

    def assigned(self) -> list[TopicPartition]:
        assigned = self._app.consumer.assignment() if self._app.flow_control.is_active() else []
        return [TopicPartition(*part) for part in assigned]

    def owned(self, topic: str) -> list[int]:
        return [part.partition for part in self.assigned() if part.topic == topic]

    async def commit(self) -> None:
        """Also raises whatever has made Faust give up."""
        if self._app.crashed:
            raise ServiceError(
                f"The Kafka consumer has stopped: {type(self._app.crash_reason).__name__}"
            )
        await self._commit()

    async def nudge(self, stuck: Collection[TopicPartition]) -> None:
        """Catch up with Faust where no later message has come to show that it has moved on."""
        for topics, handler, busy in self._agents:
            if not busy.locked():
                async with busy:
                    own = [TP(*p) for p in self.assigned() if p in stuck and p.topic in topics]
                    stops = {part: await self._app.consumer.position(part) for part in own}
                    await self._handle([], stops, handler)

    async def _deliver(self, race: Any, *racers: Any, **options: Any) -> Any:
        """Faust races each message's delivery against a rebalance, at the cost of two tasks.

        A delivery that cannot block needs no race. A whole fetch then arrives as one batch.
        """
        is_delivery = getattr(racers[0], "__name__", "") == "on_message"
        waits = self._app.topics._tp_to_callback_lock.locked() or any(
            q.full() for q in self._queues
        )
        if waits or not (is_delivery and self._app.flow_control.is_active()):
            return await race(*racers, **options)
        racers[1].close()
        return await racers[0]

    async def _commit(self) -> None:
        offsets, self._uncommitted = self._uncommitted, {}
        if offsets:
            await self._app.consumer._commit(offsets)

    async def _revoke(self, *_: Any, **__: Any) -> None:
        """Finish the batches in hand, so that the next owner starts after them."""
        async with AsyncExitStack() as held:
            for _topics, _handler, busy in self._agents:
                await held.enter_async_context(busy)
            await self._commit()
            self._positions.disown()
            self._on_revoked()

    async def _handle(
        self, messages: list[Message], stops: dict[TP, int], handler: Handler
    ) -> None:
        while stops and self._app.flow_control.is_active() and not self.failure.done():
            place = "{0.topic}[{0.partition}] before offset {1}".format(*min(stops.items()))
            try:
                if due := await self._positions.due(messages, stops):
                    await handler(due)
            except PASSING_FAULTS as error:
                log.warning("Will retry %s after %s", place, type(error).__name__)
                metrics.RETRIES.inc()
                self.retrying = True
                await asyncio.sleep(1)
            except Exception as error:
                # Not raised, because Faust would restart the agent past this batch.
                log.error("Stopping at %s after %s", place, type(error).__name__)
                self.failure.set_exception(error)
            else:
                # Last: a crash before this line repeats the batch, and never loses it.
                reached = self._positions.finish(stops)
                self._uncommitted |= reached
                self.finished |= reached
                self.retrying = False
                return


def _adjusted(create: Callable[..., Any], settings: Settings, **options: Any) -> Any:
    """Faust sets an isolation level only for an app that has transactions of its own."""
    consumer = create(**options)
    consumer._isolation_level = ISOLATION
    keep_in_touch(consumer._client, settings)
    return consumer
