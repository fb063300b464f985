"""The internal events. All of one order's events reach one owner, in one sequence."""

import base64
from typing import Literal, Self

from aiokafka.structs import RecordMetadata
from faust.types import Message

from protocall.domain.chain import Verdict
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import MAX_MESSAGE_BYTES, Moment, Record, Stored
from protocall.domain.suggestions import Reject
from protocall.streams.cluster import Outgoing
from protocall.streams.topics import Topic


class Source(Record):
    """Where on a public topic an event came from."""

    topic: str
    partition: int
    offset: int

    @classmethod
    def of(cls, message: Message | RecordMetadata) -> Self:
        return cls(topic=message.topic, partition=message.partition, offset=message.offset)

    @property
    def place(self) -> str:
        return f"{self.topic}/{self.partition}"

    def reject(self, cause: str, value: bytes) -> Reject:
        return Reject(
            **self.model_dump(),
            cause=cause,
            value_base64=base64.b64encode(value[:MAX_MESSAGE_BYTES]).decode(),
            truncated=len(value) > MAX_MESSAGE_BYTES,
        )


class Event(Stored):
    order_id: str
    at: Moment
    source: Source | None = None
    order: Order | None = None
    confirmation: Confirmation | None = None
    verdict: Verdict | None = None
    request: Literal["suggest", "reconsider", "expire", "forget", "unquote"] | None = None
    forgotten: str = ""
    """For `unquote`: the order whose text must go."""

    def outgoing(self) -> Outgoing:
        return Outgoing(Topic.EVENTS, self.order_id, self)

    def erased(self) -> Self:
        """With nothing that describes the patient."""
        chosen = self.confirmation and self.confirmation.erased()
        return self.model_copy(update={"order": None, "confirmation": chosen})
