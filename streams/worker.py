"""One worker: the intake and order agents, a replica of the precedents, and their upkeep."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import redis
import redis.asyncio

from protocall.domain.errors import ServiceError, SettingsError
from protocall.domain.settings import Settings
from protocall.indexing.classifier import Classifier
from protocall.streams.batches import PASSING_FAULTS, BatchAgents
from protocall.streams.cluster import Cluster, connect
from protocall.streams.intake import Intake
from protocall.streams.owner import Owner
from protocall.streams.publishing import publish_catalogue
from protocall.streams.redis_cache import RedisCache
from protocall.streams.replica import Replica
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)
READY = "Worker ready"
Result = TypeVar("Result")


class Worker:
    def __init__(self, cluster: Cluster, store: StateStore, replica: Replica) -> None:
        self.cluster, self.replica = cluster, replica
        self._owner = Owner(cluster, store, replica)
        self._agents = BatchAgents(cluster.settings, group(cluster.settings), store.disown)
        public = [cluster.name(Topic.ORDERS), cluster.name(Topic.CONFIRMATIONS)]
        self._agents.add("intake", public, Intake(cluster).handle)
        self._agents.add("orders", [cluster.name(Topic.EVENTS)], self._owner.handle)
        self._parts: list[asyncio.Future[None]] = [self._agents.failure]

    async def watch(self, job: Awaitable[Result]) -> Result:
        """Await the job, unless some part of the worker fails first. Then raise that failure."""
        task = asyncio.ensure_future(job)
        try:
            awaited: list[asyncio.Future[Any]] = [task, *self._parts]
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            for part in self._parts:
                if part.done():
                    part.result()
            return task.result()
        finally:
            task.cancel()

    async def drain(self) -> None:
        """Return once a lone worker has handled and learnt all that was sent, and has refitted."""
        public, events = (Topic.ORDERS, Topic.CONFIRMATIONS), (Topic.EVENTS,)
        for topics in (public, events, events):  # Handling an event may add one more.
            for part, end in (await self.cluster.ends(self.cluster.partitions(*topics))).items():
                while self._agents.finished.get(part, 0) < end:  # noqa: ASYNC110
                    await asyncio.sleep(0.002)
        await self.replica.catch_up()
        await self.replica.settle(fits=True)

    async def _start(self, exits: AsyncExitStack, fits: bool) -> None:
        exits.push_async_callback(self._end_parts)
        self._parts.append(asyncio.create_task(self.replica.follow()))
        # Caught up before joining the group, so it is given no order that it cannot answer well.
        await self.watch(self.replica.catch_up())
        await self.watch(self.replica.settle(fits=False))
        exits.push_async_callback(self._agents.stop)
        await self.watch(self._agents.start())
        self._every(1, self._agents.commit)
        self._every(1, lambda: self._owner.sweep(self._owned()))
        # Kafka gives partition 0 to one worker at a time, and that is the election.
        self._every(0.2, lambda: self.replica.settle(fits=fits and 0 in self._owned()))

    def _owned(self) -> list[int]:
        return self._agents.owned(self.cluster.name(Topic.EVENTS))

    def _every(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await job()
                except PASSING_FAULTS as error:
                    log.warning("Upkeep will be retried after %s", type(error).__name__)

        self._parts.append(asyncio.create_task(repeat()))

    async def _end_parts(self) -> None:
        for part in self._parts:
            part.cancel()
        await asyncio.gather(*self._parts, return_exceptions=True)


def group(settings: Settings) -> str:
    return f"{settings.prefix}.workers"


@asynccontextmanager
async def running(settings: Settings, fits: bool = True) -> AsyncIterator[Worker]:
    """A started worker. With `fits=False` it refits only in `drain`."""
    async with AsyncExitStack() as exits:
        cluster = await exits.enter_async_context(connect(settings))
        blocking = exits.enter_context(redis_client(settings))
        assert settings.redis
        client = redis.asyncio.Redis.from_url(settings.redis.get_secret_value(), socket_timeout=5)
        await exits.enter_async_context(client)
        cache = RedisCache(blocking, settings.prefix)
        classifier = await asyncio.to_thread(Classifier, settings, cache=cache, refits=False)
        if classifier.catalogue:
            await publish_catalogue(cluster, classifier.catalogue)
        replica = Replica(cluster, classifier)
        exits.callback(replica.close)
        worker = Worker(cluster, StateStore(cluster, client), replica)
        await worker._start(exits, fits)
        log.info(READY)
        yield worker


def redis_client(settings: Settings) -> redis.Redis:
    if not settings.redis:
        raise SettingsError("Set PROTOCALL_REDIS to a redis:// URL. `protocall up` starts one.")
    try:
        client = redis.Redis.from_url(settings.redis.get_secret_value(), socket_timeout=5)
        client.ping()
    except (redis.RedisError, ValueError) as error:
        raise ServiceError(f"Redis at PROTOCALL_REDIS cannot be used: {error}") from None
    return client
