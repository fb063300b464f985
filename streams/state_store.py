"""Order state: written to Kafka, read from Redis, and rebuilt from Kafka when Redis falls behind.

A partition's states share one Redis hash with the offset that they reflect, so Redis can lose or
evict them only together, and the loss always shows.

Each record names the offset at which its writer expected it to land. If it lands elsewhere,
someone else wrote first, as when a frozen worker wakes after its partition has moved on. Such a
record is void: readers pass over it, and its writer publishes nothing that follows from it.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from datetime import datetime, timedelta
from enum import Enum
from functools import partial
from itertools import chain

import orjson
from aiokafka import ConsumerRecord, TopicPartition
from redis.asyncio import Redis

from protocall.domain.orders import Case
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.order_state import OrderState, Standing
from protocall.streams.topics import Topic

OFFSET = ""  # the field that no order id can be
EXPECTED = "expected-offset"
_WRITE_IF_CURRENT = """
local states, due, open, void = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
if (redis.call('HGET', states, '') or '0') ~= ARGV[1] then return 0 end
for i = 3, #ARGV, 4 do
  local id, state, when, case = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if state == 'void' then redis.call('SADD', void, id) else
    redis.call('SREM', void, id)
    if state == '' then redis.call('HDEL', states, id)
    else redis.call('HSET', states, id, state) end
    if when == '' then redis.call('ZREM', due, id) else redis.call('ZADD', due, when, id) end
    if case == '' then redis.call('HDEL', open, id) else redis.call('HSET', open, id, case) end
  end
end
redis.call('HSET', states, '', ARGV[2])
return 1
"""
Reflect = Callable[[], Awaitable[object]]
Entry = tuple[str, bytes, float | str, bytes]


class Key(Enum):
    STATES, DUE, OPEN, VOID = "orders", "due", "open", "void"


class OvertakenError(ConnectionError):
    """Another worker wrote first. A retry reads what it wrote."""


def is_void(record: ConsumerRecord) -> bool:
    return int(dict(record.headers).get(EXPECTED, record.offset)) != int(record.offset)


class StateStore:
    def __init__(self, cluster: Cluster, redis: Redis) -> None:
        self._cluster, self._redis = cluster, redis
        self._write_if_current = redis.register_script(_WRITE_IF_CURRENT)
        self._keep = timedelta(days=cluster.settings.retention.closed_order_days)
        self._ends: dict[int, int] = {}

    def disown(self) -> None:
        """Another worker may write from now on."""
        self._ends.clear()

    async def load(self, partition: int, order_ids: Sequence[str]) -> dict[str, OrderState]:
        while True:
            reflected, *values = await self._redis.hmget(
                self._key(partition, Key.STATES), [OFFSET, *order_ids]
            )
            if int(reflected or 0) == self._ends.get(partition):
                return {
                    order_id: OrderState.read(value)
                    if isinstance(value, bytes)
                    else OrderState(order_id=order_id)
                    for order_id, value in zip(order_ids, values, strict=True)
                }
            await self._restore(partition, int(reflected or 0))

    async def save(self, partition: int, states: Sequence[OrderState]) -> Reflect:
        """Follows a `load` of the same partition. A blank state is deleted.

        It writes to Kafka, and returns a function that lets Redis, and so the gateway, show it.
        """
        # Unknown until Kafka answers, so that after a failure the next load asks.
        if (start := self._ends.pop(partition, None)) is None:
            raise OvertakenError
        entries = [
            self._entry(each, b"" if each.is_blank else each.json_bytes()) for each in states
        ]
        delivered = await self._cluster.publish(
            Outgoing(Topic.STATE, order_id, value or None, partition, [(EXPECTED, b"%d" % offset)])
            for offset, (order_id, value, _, _) in enumerate(entries, start)
        )
        if (end := delivered[-1].offset + 1) != start + len(states):
            raise OvertakenError
        self._ends[partition] = end
        return partial(self._write, partition, start, end, entries)

    async def mend(self, partition: int) -> None:
        """Write again each state that a void record follows, before compaction prefers that."""
        part = self._part(partition)
        if (await self._cluster.ends([part]))[part] != self._ends.get(partition):
            self._ends.pop(partition, None)
        await self.load(partition, [])
        if void := _texts(await self._redis.smembers(self._key(partition, Key.VOID))):
            reflect = await self.save(partition, list((await self.load(partition, void)).values()))
            await reflect()

    async def peek(self, order_id: str) -> Standing | None:
        """For anyone but the owner, who may be a moment ahead of this."""
        part = self._cluster.partition_of(Topic.STATE, order_id)
        reflected, value = await self._redis.hmget(
            self._key(part.partition, Key.STATES), [OFFSET, order_id]
        )
        if reflected is None and (await self._cluster.ends([part]))[part]:
            raise ConnectionError("Redis has lost this partition, and its owner will rebuild it")
        return Standing.read(value) if order_id and isinstance(value, bytes) else None

    async def overdue(self, partition: int, now: datetime) -> list[str]:
        """Orders with a confirmation that has waited too long, or that closed long enough ago.

        None is returned again for a minute. Otherwise a worker that is behind would keep adding
        the same requests to its own backlog.
        """
        due = self._key(partition, Key.DUE)
        if found := _texts(await self._redis.zrangebyscore(due, 0, now.timestamp(), 0, 1000)):
            await self._redis.zadd(due, dict.fromkeys(found, now.timestamp() + 60), xx=True)
        return found

    async def open_cases(self, partition: int) -> dict[str, Case]:
        found = await self._redis.hgetall(self._key(partition, Key.OPEN))
        cases = (Case(*orjson.loads(each)) for each in found.values())
        return dict(zip(_texts(found), cases, strict=True))

    async def _restore(self, partition: int, reflected: int) -> None:
        part = self._part(partition)
        stop = await self._cluster.ends([part])
        self._ends[partition] = stop[part]
        if reflected > stop[part]:  # Redis has outlived the topic.
            await self._redis.delete(*(self._key(partition, key) for key in Key))
            return
        async with aclosing(self._cluster.read({part: reflected}, stop)) as batches:
            async for records, reached in batches:
                start, reflected = reflected, min(reached[part], stop[part])
                if not await self._write(partition, start, reflected, map(self._read, records)):
                    return

    def _read(self, record: ConsumerRecord) -> Entry:
        if is_void(record) or record.value is None:
            return record.key.decode(), b"void" if is_void(record) else b"", "", b""
        return self._entry(Standing.read(record.value), record.value)

    def _entry(self, state: Standing, value: bytes) -> Entry:
        due = state.due(self._keep) if value else None
        case = orjson.dumps(tuple(state.order.case)) if state.order and state.is_open else b""
        return state.order_id, value, due.timestamp() if due else "", case

    async def _write(self, partition: int, start: int, stop: int, entries: Iterable[Entry]) -> bool:
        arguments = [start, stop, *chain.from_iterable(entries)]
        return bool(await self._write_if_current([self._key(partition, k) for k in Key], arguments))

    def _part(self, partition: int) -> TopicPartition:
        return TopicPartition(self._cluster.name(Topic.STATE), partition)

    def _key(self, partition: int, key: Key) -> str:
        return f"{{{self._cluster.settings.prefix}:{partition}}}:{key.value}:1"


def _texts(found: Iterable[object]) -> list[str]:
    return [each.decode() for each in found if isinstance(each, bytes)]
