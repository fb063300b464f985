"""A worker that wakes after its partition has moved on can overwrite nothing."""

import asyncio
from datetime import UTC, datetime

import pytest
from clients import records
from helpers import at

from protocall.domain.precedents import Precedent
from protocall.streams.cluster import Outgoing, connect
from protocall.streams.order_state import OrderState
from protocall.streams.redis_clients import async_redis
from protocall.streams.state_store import OvertakenError, StateStore
from protocall.streams.topics import Topic

pytestmark = pytest.mark.stack


def test_a_late_state_is_void_for_its_writer_for_readers_and_after_compaction(live):
    def state(offset):
        return [OrderState(order_id="A", offset=offset, changed_at=at(0))]

    async def race():
        async with connect(live) as cluster, async_redis(live) as redis:
            frozen, successor, rebuilt = (StateStore(cluster, redis) for _ in range(3))
            await frozen.load(0, ["A"])
            await successor.load(0, ["A"])
            await (await successor.save(0, state(2)))()
            with pytest.raises(OvertakenError):
                await frozen.save(0, state(1))
            await redis.flushall()
            assert (await rebuilt.load(0, ["A"]))["A"].offset == 2
            await successor.mend(0)
            await successor.mend(0)

    asyncio.run(race())
    assert [OrderState.read(each.value).offset for each in records(live, Topic.STATE)] == [2, 1, 2]


def test_a_late_precedent_is_followed_by_the_standing_one(live, ehr, services):
    new, old = (
        Precedent(order_id="A", reason="pain", protocol=name, confirmed_at=at(hour))
        for name, hour in [("new", 2), ("old", 1)]
    )

    async def publish():
        async with connect(live) as cluster:
            await cluster.publish(Outgoing(Topic.PRECEDENTS, "A", each) for each in (new, old))

    asyncio.run(publish())
    services.start("worker")
    ehr.until(lambda: len(records(live, Topic.PRECEDENTS)) == 3)
    assert Precedent.read(records(live, Topic.PRECEDENTS)[-1].value) == new


def test_an_overdue_order_is_asked_about_once_while_its_request_waits(live):
    async def ask_twice():
        async with connect(live) as cluster, async_redis(live) as redis:
            await (store := StateStore(cluster, redis)).load(0, [])
            await (await store.save(0, [OrderState(order_id="A", changed_at="2001-01-01")]))()
            return [await store.overdue(0, datetime.now(UTC)) for _ in range(2)]

    assert asyncio.run(ask_twice()) == [["A"], []]
