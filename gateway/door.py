"""What every door shares: sending to the public topics, and reading an order's state."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from protocall.domain.errors import ServiceError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import refuse_too_large
from protocall.streams.batches import PASSING_FAULTS
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Source
from protocall.streams.order_state import OrderState
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

KAFKA_SECONDS = 15


class Receipt(NamedTuple):
    order_id: str
    source: Source


def outgoing(message: Order | Confirmation) -> Outgoing:
    """Checked here, so that what a door accepts, intake never rejects."""
    value = message.model_dump_json(exclude_defaults=True).encode()
    refuse_too_large(value)
    return Outgoing(
        Topic.ORDERS if isinstance(message, Order) else Topic.CONFIRMATIONS, message.order_id, value
    )


class Door:
    def __init__(self, cluster: Cluster, store: StateStore) -> None:
        self._cluster, self._store = cluster, store

    async def send(self, messages: Sequence[Outgoing]) -> list[Receipt]:
        """Return once Kafka has them all. After an error, it is safe to send them again."""
        try:
            async with asyncio.timeout(KAFKA_SECONDS):
                delivered = await self._cluster.publish(messages)
        except PASSING_FAULTS:
            raise ServiceError("Kafka is not available. Send it again later.") from None
        return [
            Receipt(
                message.key or "",
                Source(topic=each.topic, partition=each.partition, offset=each.offset),
            )
            for message, each in zip(messages, delivered, strict=True)
        ]

    async def state(self, order_id: str) -> OrderState | None:
        try:
            async with asyncio.timeout(KAFKA_SECONDS):
                return await self._store.peek(order_id)
        except PASSING_FAULTS:
            raise ServiceError("Order state is not available. Ask again later.") from None

    async def handled(self, receipts: Sequence[Receipt], seconds: float) -> list[OrderState | None]:
        """Each order's state once its owner has handled that message, or None if time ran out."""
        deadline, states = time.monotonic() + seconds, []
        for order_id, source in receipts:
            found, pause = None, 0.002
            while found is None and time.monotonic() < deadline:
                with suppress(ServiceError):
                    found = await self.state(order_id)
                if not (found and found.has_seen(source)):
                    found = None
                    await asyncio.sleep(pause := min(1.3 * pause, 0.1))
            states.append(found)
        return states
