"""Where an agent is in each partition, so that it is given every message once and in order.

Around a rebalance Faust drops what it has fetched, and counts on a seek back to the last commit.
That seek does nothing before a partition's first commit, and is given up if it is slow. So a jump
in offsets is never trusted, but read again from Kafka. A sender's transactions leave harmless ones.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from aiokafka import TopicPartition
from faust.types import TP, Message

from protocall.streams.cluster import Cluster


class Positions:
    def __init__(self, cluster: Cluster, group: str, consumer: Any) -> None:
        self._cluster, self._group, self._consumer = cluster, group, consumer
        self._next: dict[TP, int] = {}

    def disown(self) -> None:
        self._next.clear()

    async def due(self, messages: Sequence[Message], stops: Mapping[TP, int]) -> list[Message]:
        """All that is unfinished before these offsets, given what Faust has delivered."""
        due = list(messages)
        for part, stop in stops.items():
            offsets = [each.offset for each in messages if each.tp == part]
            start = await self._start(part, offsets[:1])
            if len(offsets) != stop - start or offsets != list(range(start, stop)):
                due = [each for each in due if each.tp != part]
                due += await self._read(part, start, stop)
        return due

    def finish(self, stops: Mapping[TP, int]) -> dict[TP, int]:
        """Follows `due`. Returns the positions that have moved."""
        moved = {part: stop for part, stop in stops.items() if stop > self._next[part]}
        self._next |= moved
        return moved

    async def _start(self, part: TP, first: list[int]) -> int:
        if part not in self._next:
            # Faust's note of the last commit may be missing or old, but is never ahead.
            start = self._consumer._committed_offset.get(part) or 0
            if first != [start]:
                places = await self._cluster.places(self._group, [TopicPartition(*part)])
                [(start, _)] = places.values()
            self._next[part] = start
        return self._next[part]

    async def _read(self, part: TP, start: int, stop: int) -> list[Message]:
        where, as_message = TopicPartition(*part), partial(self._consumer._to_message, part)
        batches = self._cluster.read({where: start}, {where: stop})
        return [as_message(record) async for records, _ in batches for record in records]
