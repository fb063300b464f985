"""One worker: the intake and order agents, a replica of the precedents, and their upkeep."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from protocall.domain.doubts import Doubts
from protocall.domain.settings import Settings
from protocall.indexing.classifier import Classifier
from protocall.streams import metrics
from protocall.streams.batches import BatchAgents
from protocall.streams.cluster import Cluster, connect
from protocall.streams.intake import Intake
from protocall.streams.owner import Owner
from protocall.streams.published import publish, publish_catalogue
from protocall.streams.reconsidering import Reconsiderer
from protocall.streams.redis_cache import RedisCache
from protocall.streams.redis_clients import async_redis, blocking_redis
from protocall.streams.replica import Replica
from protocall.streams.service import Service
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Group, Topic
from protocall.streams.vector_snapshot import VectorSnapshot

log = logging.getLogger(__name__)


class Worker(Service):
    def __init__(
        self, cluster: Cluster, store: StateStore, replica: Replica, exits: AsyncExitStack
    ) -> None:
        super().__init__(cluster, BatchAgents(cluster, Group.WORKERS, store.disown), exits)
        self.replica, self.owner = replica, Owner(cluster, store, replica)
        public = [cluster.name(Topic.ORDERS), cluster.name(Topic.CONFIRMATIONS)]
        self._agents.add("intake", public, Intake(cluster).handle)
        self._agents.add("orders", [cluster.name(Topic.EVENTS)], self.owner.handle)

    async def start(self, stepped: bool) -> None:
        replica = self.replica
        vectors = VectorSnapshot(self.cluster.settings, replica.learning)
        await vectors.restore()
        self.keep(replica.follower.follow())
        # Caught up before joining the group, so it is given no order that it cannot answer well.
        await self.watch(replica.follower.catch_up())
        await self.watch(replica.settle(fits=lambda: False))
        await self._join()
        self._every(1, self._sweep)
        self._every(0.2, replica.embed_backlog)
        self._every(0.2, lambda: replica.settle(fits=lambda: self._is_elected and not stepped))
        if not stepped:
            reconsiderer = Reconsiderer(self.cluster, self.owner, replica)
            self._every(0.1, lambda: reconsiderer.run(self._owned()), rest=8)
            self._every(2, self._publish_doubts, rest=50)
            self._every(2, vectors.save, rest=20)

    async def _sweep(self) -> None:
        await self.owner.sweep(self._owned())
        count, checksum = await self.replica.call(lambda live: (len(live), live.checksum))
        metrics.PRECEDENTS.set(count)
        metrics.CHECKSUM.set(checksum)
        behind = len(self.replica.learning.backlog) + await self.replica.follower.lag()
        metrics.UNLEARNT.set(behind)
        if self._is_elected:
            await self.replica.mend()

    async def drain(self) -> None:
        """Return once a lone worker has handled and learnt all that was sent, and has refitted."""
        await self.handled(Topic.ORDERS, Topic.CONFIRMATIONS)
        for _ in range(2):  # Handling an event may add one more.
            await self.handled(Topic.EVENTS)
        await self.replica.follower.catch_up()
        await self.replica.call(lambda _: self.replica.learning.absorb())
        await self.replica.settle(fits=lambda: True)

    @property
    def _is_elected(self) -> bool:
        """Kafka gives partition 0 to one worker at a time, and that is the election."""
        return 0 in self._owned()

    async def _publish_doubts(self) -> None:
        if self._is_elected:
            doubts = Doubts(doubts=await self.replica.call(Classifier.doubts))
            if doubts != self.replica.published.doubts:
                await publish(self.cluster, doubts)

    def _owned(self) -> list[int]:
        return self._agents.owned(self.cluster.name(Topic.EVENTS))


@asynccontextmanager
async def running(settings: Settings, stepped: bool = False) -> AsyncIterator[Worker]:
    """A started worker. If `stepped`, it does nothing unasked, and refits only in `drain`."""
    async with AsyncExitStack() as exits:
        cluster = await exits.enter_async_context(connect(settings))
        blocking = exits.enter_context(blocking_redis(settings))
        client = await exits.enter_async_context(async_redis(settings))
        cache = RedisCache(blocking, settings)
        classifier = await asyncio.to_thread(Classifier, settings, cache=cache, refits=False)
        if classifier.catalogue:
            await publish_catalogue(cluster, classifier.catalogue)
        replica = Replica(cluster, classifier)
        exits.callback(replica.close)
        worker = Worker(cluster, StateStore(cluster, client), replica, exits)
        await worker.start(stepped)
        log.info("Worker ready")
        yield worker
