"""What the pages read: the state, audit, precedents and parameters topics, as SQL tables.

The database is a nameless temporary file. It is rebuilt from Kafka at each start, owes nothing to
Redis, and leaves nothing on disk.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from aiokafka import ConsumerRecord

from protocall.gateway.review import tables
from protocall.streams.cluster import Cluster
from protocall.streams.following import Follower
from protocall.streams.published import Published
from protocall.streams.topics import Topic

Result = TypeVar("Result")


class Ledger:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.published = cluster, Published()
        self.version = 0
        """Rises with every change to an order or the catalogue."""
        self._changed = asyncio.Condition()
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.row_factory = sqlite3.Row
        self._database.executescript(tables.SCHEMA)
        # One each, so that years of audit records do not hold up the worklist.
        self.followers = {
            topic: Follower(cluster, [topic], partial(self._take, topic))
            for topic in (Topic.PARAMETERS, *tables.WRITERS)
        }

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._database.close()

    async def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        return await self._call(lambda: self._database.execute(sql, values).fetchall())

    async def catch_up(self, *topics: Topic, seconds: float = 2) -> bool:
        """Whether it now holds all that these topics did. If not, it is still reading them."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(self.followers[topic].catch_up() for topic in topics))
                return True
        return False

    async def change_from(self, version: int, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                await self._changed.wait_for(lambda: self.version != version)

    async def _take(self, topic: Topic, records: Sequence[ConsumerRecord]) -> None:
        if topic is Topic.PARAMETERS:
            await self.published.take(records)
        else:
            await self._call(partial(self._write, topic, records))
        if topic in (Topic.STATE, Topic.PARAMETERS):
            async with self._changed:
                self.version += 1
                self._changed.notify_all()

    def _write(self, topic: Topic, records: Sequence[ConsumerRecord]) -> None:
        with self._database:
            for record in records:
                tables.WRITERS[topic](self._database, record)

    async def _call(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
