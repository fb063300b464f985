"""A worker's own classifier, kept current from the precedents and parameters topics."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from aiokafka import ConsumerRecord

from protocall.domain.catalogue import Catalogue
from protocall.domain.records import digest
from protocall.indexing.classifier import Classifier
from protocall.indexing.history import Lesson
from protocall.indexing.parameters import Parameters
from protocall.streams import metrics
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.following import Follower
from protocall.streams.learning import Learning
from protocall.streams.published import Published
from protocall.streams.publishing import BULK
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)
# More than this is a large import, and live orders should not wait for that.
LONGEST_WAIT_RECORDS = 2000
Result = TypeVar("Result")


class Replica:
    def __init__(self, cluster: Cluster, classifier: Classifier) -> None:
        self._cluster, self.learning, self.published = cluster, Learning(classifier), Published()
        self.follower = Follower(cluster, [Topic.PRECEDENTS, Topic.PARAMETERS], self._take)
        self._in_force: tuple[Catalogue, str, str] | None = None
        self._switching = asyncio.Lock()
        # One thread, so that calls run off the event loop and in the order that they were made.
        self._thread = ThreadPoolExecutor(1, "classifier")

    async def call(self, work: Callable[[Classifier], Result]) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, lambda: work(self.learning.live))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def catch_up(self) -> None:
        """Return once all that was published before the call is learnt, but for a large import."""
        await self.follower.catch_up(LONGEST_WAIT_RECORDS)
        if 0 < len(self.learning.backlog) <= LONGEST_WAIT_RECORDS:
            await self.call(lambda _: self.learning.absorb())

    async def embed_backlog(self) -> None:
        """Beside the classifier's thread, so that it keeps answering."""
        while lessons := await self.call(lambda _: self.learning.to_embed()):
            cases = [each.case for each in lessons]
            await asyncio.to_thread(self.learning.live.embeddings.keep, cases)

    async def mend(self) -> None:
        """Publish again each precedent that an older record follows: compaction keeps the last."""
        await self.follower.catch_up()
        standing = await self.call(lambda _: self.learning.take_overwritten())
        await self._cluster.publish(Outgoing(Topic.PRECEDENTS, e.order_id, e) for e in standing)

    async def settle(self, fits: Callable[[], bool]) -> None:
        """Take up an import, the catalogue and the parameters and, with `fits`, any refit due.

        The work is done on a fork, in another thread, while the live classifier keeps answering.
        `fits` is asked before each round, since the election can move during one.
        """
        async with self._switching:
            while not self._is_current() or await self.call(partial(self._is_worn, fits())):
                with metrics.REBUILDING.track_inprogress():
                    await self._switch(fits())

    def _is_current(self) -> bool:
        if not self._in_force:
            return False
        _, fingerprint, _ = self._in_force
        latest = digest(self.published.parameters[fingerprint].value)
        return self._in_force == (self.published.catalogue, fingerprint, latest)

    def _is_worn(self, fits: bool, live: Classifier) -> bool:
        return self.learning.wants_fork or live.needs_rebuild or (fits and live.needs_refit)

    async def _switch(self, fits: bool) -> None:
        catalogue, learning = self.published.catalogue, self.learning
        try:
            backlog = await self.call(lambda _: learning.start_fork())
            fork = await asyncio.to_thread(_fork, learning.live, catalogue, backlog)
            if record := self.published.parameters.get(fork.fingerprint):
                await asyncio.to_thread(fork.adopt, Parameters.read(record.value))
            # Any worker fits if no one has under its settings, as in a rolling upgrade, or if an
            # import has outgrown the parameters.
            if not record or ((fits or backlog) and fork.needs_refit):
                fitted = await asyncio.to_thread(fork.refit)
                await self._cluster.publish([Outgoing(Topic.PARAMETERS, fork.fingerprint, fitted)])
                await self.follower.catch_up()
            parameters = await asyncio.to_thread(lambda: fork.parameters)
            await self.call(lambda _: learning.swap(fork, backlog))
        finally:
            learning.abandon_fork()
        self._in_force = catalogue, fork.fingerprint, parameters.version
        metrics.MODEL.info({"fingerprint": fork.fingerprint, "parameters": parameters.version})
        log.info(
            "Parameters %s, fitted on %d cases, are in force",
            parameters.version,
            parameters.basis.cases,
        )

    async def _take(self, records: Sequence[ConsumerRecord]) -> None:
        name = self._cluster.name(Topic.PRECEDENTS)
        if precedents := [
            (r.key.decode(), r.value, BULK in r.headers) for r in records if r.topic == name
        ]:
            await self.call(lambda _: self.learning.take(precedents))
        await self.published.take(each for each in records if each.topic != name)


def _fork(live: Classifier, catalogue: Catalogue, backlog: list[Lesson]) -> Classifier:
    fork = live.fork(catalogue, sheds=True)
    fork.learn(backlog)
    return fork
