"""What every door shares: sending to the public topics, and reading an order's state."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from protocall.domain.errors import ServiceError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import refuse_too_large
from protocall.streams.batches import PASSING_FAULTS
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Source
from protocall.streams.order_state import Standing
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

KAFKA_SECONDS = 15
UNANSWERED = "no worker has answered yet, but your choice is saved and is waiting for one"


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


@asynccontextmanager
async def reaching_kafka() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(KAFKA_SECONDS):
            yield
    except PASSING_FAULTS:
        raise ServiceError("Kafka is not available. Send it again later.") from None


class Door:
    def __init__(self, cluster: Cluster, store: StateStore) -> None:
        self._cluster, self._store = cluster, store

    async def send(self, messages: Sequence[Outgoing]) -> list[Receipt]:
        """Return once Kafka has them all. After an error, it is safe to send them again."""
        async with reaching_kafka():
            delivered = await self._cluster.publish(messages)
        return [
            Receipt(message.key or "", Source.of(each))
            for message, each in zip(messages, delivered, strict=True)
        ]

    async def decide(self, confirmations: Sequence[Confirmation]) -> list[dict[str, Any]]:
        """For each, the `revision` that it led to, or the `cause` why it has led to none."""
        receipts, results = await self.send(list(map(outgoing, confirmations))), []
        for receipt, state in zip(
            receipts, await self.handled(receipts, KAFKA_SECONDS), strict=True
        ):
            cause = state.cause_of_reject(receipt.source) if state else UNANSWERED
            revision = state and state.suggestion and state.suggestion.revision
            outcome = {"cause": cause} if cause else {"revision": revision}
            results.append({"order_id": receipt.order_id, **outcome})
        return results

    async def state(self, order_id: str) -> Standing | None:
        try:
            async with asyncio.timeout(KAFKA_SECONDS):
                return await self._store.peek(order_id)
        except PASSING_FAULTS:
            raise ServiceError("Order state is not available. Ask again later.") from None

    async def handled(self, receipts: Sequence[Receipt], seconds: float) -> list[Standing | None]:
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
