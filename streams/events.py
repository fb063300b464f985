"""The internal events. All of one order's events reach one owner, in one sequence."""

import base64
from typing import Literal

from protocall.domain.chain import Verdict
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import MAX_MESSAGE_BYTES, Moment, Record, Stored
from protocall.domain.suggestions import Reject


class Source(Record):
    """Where on a public topic an event came from."""

    topic: str
    partition: int
    offset: int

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
    request: Literal["suggest", "expire"] | None = None
