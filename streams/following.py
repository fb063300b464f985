"""Reads whole topics from their start, and keeps up with them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiokafka import ConsumerRecord

from protocall.streams.cluster import Cluster, Offsets
from protocall.streams.topics import Topic


class Follower:
    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[Topic],
        take: Callable[[Sequence[ConsumerRecord]], Awaitable[None]],
    ) -> None:
        self._cluster, self._take = cluster, take
        self._reached = dict.fromkeys(cluster.partitions(*topics), 0)
        self._progress = asyncio.Condition()
        self.is_starting = True
        """It has not yet read all that was there when it began."""

    async def follow(self) -> None:
        """Runs until cancelled."""
        ends = await self._cluster.ends(list(self._reached))
        async for records, reached in self._cluster.read(self._reached):
            if records:
                await self._take(records)
            async with self._progress:
                self._reached = reached
                self.is_starting = bool(self._short_of(ends))
                self._progress.notify_all()

    async def lag(self) -> int:
        return self._short_of(await self._cluster.ends(list(self._reached)))

    async def catch_up(self, most: float = float("inf")) -> None:
        """Return once all that was published before the call is taken, unless that is too much."""
        ends = await self._cluster.ends(list(self._reached))
        if self._short_of(ends) <= most:
            async with self._progress:
                await self._progress.wait_for(lambda: not self._short_of(ends))

    def _short_of(self, ends: Offsets) -> int:
        return sum(max(0, end - self._reached[part]) for part, end in ends.items())
