"""An agent is given each committed message once and in order, whatever Faust drops."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer
from clients import PATIENCE

from protocall.streams.batches import BatchAgents
from protocall.streams.cluster import Outgoing, connect
from protocall.streams.service import Service
from protocall.streams.topics import Group, Topic

pytestmark = pytest.mark.stack


class Collector(Service):
    def __init__(self, cluster, exits):
        super().__init__(cluster, BatchAgents(cluster, Group.WORKERS), exits)
        self.part, self.values = cluster.partitions(Topic.ORDERS)[0], []
        self.consumer = self._agents._app.consumer
        self._agents.add("collect", [self.part.topic], self._collect)

    async def _collect(self, messages):
        self.values += [int(each.value) for each in messages]

    async def send(self, *numbers):
        await self.cluster.publish(Outgoing(Topic.ORDERS, None, b"%d" % n, 0) for n in numbers)

    async def drop(self, *numbers):
        """As in a rebalance: the flow stops while a fetch is under way, and no seek follows."""
        dropped = asyncio.Event()
        fetch = self.consumer._getmany

        async def stop_meanwhile(**options):
            if records := await fetch(**options):
                self.consumer.stop_flow()
            return records

        async def fail_to_seek():
            dropped.set()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.consumer, "_getmany", stop_meanwhile)
            patch.setattr(self.consumer, "perform_seek", fail_to_seek)
            await asyncio.sleep(1.5)  # The fetch that began before the patch ends.
            await self.send(*numbers)
            await dropped.wait()
        self.consumer.resume_flow()

    async def committed(self):
        """What it has been given, once its commit has reached the partition's end."""
        while True:
            [(done, end)] = (await self.cluster.places(self._agents.group, [self.part])).values()
            if done == end:
                return self.values
            await self.watch(asyncio.sleep(0.1))


@asynccontextmanager
async def collecting(settings):
    async with connect(settings) as cluster, AsyncExitStack() as exits, asyncio.timeout(PATIENCE):
        await (collector := Collector(cluster, exits))._join()
        yield collector


def test_what_faust_drops_is_read_again_at_the_start_in_the_middle_and_at_the_end(live):
    async def run():
        async with collecting(live) as collector:
            await collector.drop(0, 1)
            await collector.send(2)
            assert await collector.committed() == [0, 1, 2]
            await collector.drop(3)
            await collector.send(4, 5)
            assert await collector.committed() == [0, 1, 2, 3, 4, 5]
            await collector.drop(6)
            assert await collector.committed() == [0, 1, 2, 3, 4, 5, 6]
        async with collecting(live) as successor:
            await successor.drop(7)
            await successor.send(8)
            assert await successor.committed() == [7, 8]

    asyncio.run(run())


def test_an_aborted_transaction_is_not_handled_and_its_marker_is_no_backlog(live):
    async def run():
        sender = AIOKafkaProducer(bootstrap_servers=live.kafka, transactional_id=live.prefix)
        async with collecting(live) as collector, sender:
            commit, abort = sender.commit_transaction, sender.abort_transaction
            for number, end in enumerate([commit, abort, commit, abort]):
                await sender.begin_transaction()
                await sender.send_and_wait(collector.part.topic, b"%d" % number, partition=0)
                await end()
            await collector.send(4)
            async with sender.transaction():
                await sender.send(collector.part.topic, b"5", partition=0)
            while 5 not in collector.values:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            assert await collector.committed() == [0, 2, 4, 5]

    asyncio.run(run())
