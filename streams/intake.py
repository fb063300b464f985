"""Validates public messages and re-keys them, because clients partition keys differently."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from faust.types import Message

from protocall.domain.errors import InputError
from protocall.domain.orders import Confirmation, Order
from protocall.streams import metrics
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Event, Source
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Intake:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def handle(self, messages: Sequence[Message]) -> None:
        await self._cluster.publish(map(self._route, messages))

    def _route(self, message: Message) -> Outgoing:
        source = Source.of(message)
        # Producers choose the timestamp, and may give none or an absurd one.
        stamped = 0 < (message.timestamp or 0) < _LAST_SECOND
        at = datetime.fromtimestamp(message.timestamp, UTC) if stamped else datetime.now(UTC)
        try:
            if message.value is None:
                raise InputError("the message's value is null")
            if message.topic == self._cluster.name(Topic.ORDERS):
                order = Order.parse(message.value)
                event = Event(order_id=order.order_id, at=at, source=source, order=order)
            else:
                chosen = Confirmation.parse(message.value)
                event = Event(order_id=chosen.order_id, at=at, source=source, confirmation=chosen)
        except InputError as error:
            # Not the cause: it may name a key of the message, which is the sender's text.
            log.warning(
                "Rejected %s[%d] at offset %d", source.topic, source.partition, source.offset
            )
            metrics.REJECTS.labels("intake").inc()
            return Outgoing(Topic.REJECTS, None, source.reject(str(error), message.value or b""))
        return event.outgoing()
