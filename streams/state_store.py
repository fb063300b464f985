"""Order state: written to Kafka, read from Redis, and rebuilt from Kafka when Redis falls behind.

A partition's states share one Redis hash with the offset that they reflect, so Redis can lose or
evict them only together, and the loss always shows.
"""

from collections.abc import Sequence
from contextlib import aclosing
from datetime import datetime

from aiokafka import TopicPartition
from redis.asyncio import Redis

from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.order_state import OrderState
from protocall.streams.topics import Topic

OFFSET = ""  # the field that no order id can be
_WRITE_IF_CURRENT = """
if (redis.call('HGET', KEYS[1], '') or '0') ~= ARGV[1] then return 0 end
for i = 3, #ARGV, 3 do
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  if ARGV[i + 2] == '' then redis.call('ZREM', KEYS[2], ARGV[i])
  else redis.call('ZADD', KEYS[2], ARGV[i + 2], ARGV[i]) end
end
redis.call('HSET', KEYS[1], '', ARGV[2])
return 1
"""


class StateStore:
    def __init__(self, cluster: Cluster, redis: Redis) -> None:
        self._cluster, self._redis = cluster, redis
        self._write_if_current = redis.register_script(_WRITE_IF_CURRENT)
        self._ends: dict[int, int] = {}

    def disown(self) -> None:
        """Another worker may write from now on."""
        self._ends.clear()

    async def load(self, partition: int, order_ids: Sequence[str]) -> dict[str, OrderState]:
        while True:
            reflected, *values = await self._redis.hmget(
                self._keys(partition)[0], [OFFSET, *order_ids]
            )
            if int(reflected or 0) == self._ends.get(partition):
                return {
                    order_id: OrderState.read(value)
                    if isinstance(value, bytes)
                    else OrderState(order_id=order_id)
                    for order_id, value in zip(order_ids, values, strict=True)
                }
            await self._restore(partition, int(reflected or 0))

    async def save(self, partition: int, states: Sequence[OrderState]) -> None:
        """Follows a `load` of the same partition."""
        if not states:
            return
        # Unknown until Kafka answers, so that after a failure the next load asks.
        start = self._ends.pop(partition)
        entries = [(state, state.json_bytes()) for state in states]
        delivered = await self._cluster.publish(
            Outgoing(Topic.STATE, state.order_id, value, partition) for state, value in entries
        )
        end = delivered[-1].offset + 1
        if end == start + len(states):
            self._ends[partition] = end
            await self._write(partition, start, end, entries)

    async def peek(self, order_id: str) -> OrderState | None:
        """For anyone but the owner, who may be a moment ahead of this."""
        part = self._cluster.partition_of(Topic.STATE, order_id)
        reflected, value = await self._redis.hmget(
            self._keys(part.partition)[0], [OFFSET, order_id]
        )
        if reflected is None and (await self._cluster.ends([part]))[part]:
            raise ConnectionError("Redis has lost this partition, and its owner will rebuild it")
        return OrderState.read(value) if order_id and isinstance(value, bytes) else None

    async def overdue(self, partition: int, now: datetime) -> list[str]:
        """The orders whose confirmations have waited too long."""
        await self.load(partition, [])
        found = await self._redis.zrangebyscore(
            self._keys(partition)[1], 0, now.timestamp(), 0, 1000
        )
        return [each.decode() for each in found if isinstance(each, bytes)]

    async def _restore(self, partition: int, reflected: int) -> None:
        part = TopicPartition(self._cluster.name(Topic.STATE), partition)
        stop = await self._cluster.ends([part])
        self._ends[partition] = stop[part]
        if reflected > stop[part]:  # Redis has outlived the topic.
            await self._redis.delete(*self._keys(partition))
            return
        async with aclosing(self._cluster.read({part: reflected}, stop)) as batches:
            async for records, reached in batches:
                entries = [(OrderState.read(record.value), record.value) for record in records]
                start, reflected = reflected, min(reached[part], stop[part])
                if not await self._write(partition, start, reflected, entries):
                    return

    async def _write(
        self, partition: int, start: int, stop: int, entries: Sequence[tuple[OrderState, bytes]]
    ) -> bool:
        arguments: list[int | float | str | bytes] = [start, stop]
        for state, value in entries:
            arguments += [
                state.order_id,
                value,
                state.waits_until.timestamp() if state.waits_until else "",
            ]
        return bool(await self._write_if_current(self._keys(partition), arguments))

    def _keys(self, partition: int) -> list[str]:
        name = f"{{{self._cluster.settings.prefix}:{partition}}}"
        return [f"{name}:orders:1", f"{name}:waiting:1"]
