"""An idempotent producer that outlasts outages and refused writes.

Faust's own is not idempotent: a retry could reorder an order's events.
"""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError
from aiokafka.structs import RecordMetadata

from protocall.domain.settings import Settings
from protocall.streams.kafka_clients import ATTEMPTS, client_options, keep_in_touch, patiently
from protocall.streams.topics import LARGEST_RECORD


class Producer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._current = asyncio.create_task(self._start())
        self._is_spoilt = False
        self._sending: asyncio.Task[None] | None = None

    async def started(self) -> None:
        await asyncio.shield(self._current)

    async def send(self, records: Iterable[dict[str, Any]]) -> list[RecordMetadata]:
        """Each record is the arguments of aiokafka's `send`."""
        if self._is_spoilt:
            self._current = asyncio.create_task(self._start(after=self._current))
            self._is_spoilt = False
        current = self._current
        try:
            send = (await asyncio.shield(current)).send
            deliveries = [await patiently(partial(send, **each)) for each in records]
            with suppress(TimeoutError):
                async with asyncio.timeout(ATTEMPTS * self._settings.kafka_timeout_seconds):
                    return list(await asyncio.gather(*deliveries))
            raise KafkaTimeoutError
        except KafkaError:
            # A batch that fails leaves a gap in its partition's sequence, and the broker would
            # refuse every later one from the same producer.
            self._is_spoilt |= self._current is current
            raise

    async def close(self) -> None:
        """What Kafka does not take soon is given up. No one has been told that it was sent."""
        stopping = asyncio.create_task(_stop(self._current))
        await asyncio.wait([stopping], timeout=self._settings.kafka_timeout_seconds)
        if self._sending:
            self._sending.cancel()
        await stopping

    async def _start(self, after: asyncio.Task[AIOKafkaProducer] | None = None) -> AIOKafkaProducer:
        if after:
            await _stop(after)  # It delivers what it holds first, so nothing is overtaken.
        producer = AIOKafkaProducer(
            **client_options(self._settings),
            enable_idempotence=True,
            max_request_size=LARGEST_RECORD,
            max_batch_size=256 * 1024,
        )
        keep_in_touch(producer.client, self._settings)
        # aiokafka drops a batch that has waited for a leader, and may still send the one behind it.
        producer._message_accumulator._batch_ttl = math.inf
        try:
            await producer.start()
        except KafkaError:
            await producer.stop()
            raise
        self._sending = producer._sender.sender_task
        return producer


async def _stop(starting: asyncio.Task[AIOKafkaProducer]) -> None:
    with suppress(KafkaError):
        await (await starting).stop()
