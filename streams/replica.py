"""A worker's own classifier, kept current from the precedents and parameters topics."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import TypeVar

from aiokafka import ConsumerRecord

from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Case
from protocall.domain.precedents import Precedent
from protocall.domain.records import digest
from protocall.indexing.classifier import Classifier
from protocall.indexing.parameters import Parameters
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.published import Published
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)
# Further behind than this, it is reading an import, and live orders should not wait for that.
LONGEST_WAIT_RECORDS = 2000
Result = TypeVar("Result")


class Replica:
    def __init__(self, cluster: Cluster, classifier: Classifier) -> None:
        self._cluster, self._classifier = cluster, classifier
        self.published = Published()
        self.corrected: list[Case] = []
        self._in_force: tuple[Catalogue, str, str] | None = None
        self._reached = dict.fromkeys(cluster.partitions(Topic.PRECEDENTS, Topic.PARAMETERS), 0)
        self._progress = asyncio.Condition()
        self._switching = asyncio.Lock()
        self._missed: list[Sequence[ConsumerRecord]] | None = None
        # One thread, so that calls run off the event loop and in the order that they were made.
        self._thread = ThreadPoolExecutor(1, "classifier")

    async def call(self, work: Callable[[Classifier], Result]) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, lambda: work(self._classifier))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def follow(self) -> None:
        """Runs until cancelled."""
        async for records, reached in self._cluster.read(self._reached):
            precedents = [r for r in records if r.topic == self._cluster.name(Topic.PRECEDENTS)]
            if precedents:
                await self.call(partial(self._learn_live, precedents))
            for record in records:
                if record.topic == self._cluster.name(Topic.PARAMETERS):
                    self.published.note(record)
            async with self._progress:
                self._reached = reached
                self._progress.notify_all()

    async def catch_up(self, most: float = float("inf")) -> None:
        """Return once all that was published before the call is learnt, unless that is too much."""
        ends = await self._cluster.ends(list(self._reached))
        if sum(end - self._reached[part] for part, end in ends.items()) <= most:
            async with self._progress:
                await self._progress.wait_for(
                    lambda: all(self._reached[part] >= end for part, end in ends.items())
                )

    async def settle(self, fits: bool) -> None:
        """Take up the published catalogue and parameters and, with `fits`, publish any refit due.

        The work is done on a fork, in another thread, while the live classifier keeps answering.
        """
        async with self._switching:
            while True:
                current = self._in_force is not None and self._in_force == self._wanted(
                    self._in_force[1]
                )
                if current and not (fits and await self.call(lambda live: live.needs_refit)):
                    return
                await self._switch(refit=current)

    async def _switch(self, refit: bool) -> None:
        try:
            fork = await self.call(partial(self._fork, self.published.catalogue))
            if (record := self.published.parameters.get(fork.fingerprint)) and not refit:
                published = Parameters.read(record.value)
                await asyncio.to_thread(fork.adopt, published)
                await asyncio.to_thread(lambda: fork.parameters)
            else:
                # Any worker fits if no one has under its settings, as in a rolling upgrade.
                published = await asyncio.to_thread(fork.refit)
                await self._cluster.publish(
                    [Outgoing(Topic.PARAMETERS, fork.fingerprint, published)]
                )
                await self.catch_up()
            await self.call(partial(self._swap, fork))
        finally:
            self._missed = None
        self._in_force = fork.catalogue, fork.fingerprint, published.version
        log.info(
            "Parameters %s, fitted on %d cases, are in force",
            published.version,
            published.basis.cases,
        )

    def _wanted(self, fingerprint: str) -> tuple[Catalogue, str, str]:
        return (
            self.published.catalogue,
            fingerprint,
            digest(self.published.parameters[fingerprint].value),
        )

    def _fork(self, catalogue: Catalogue, live: Classifier) -> Classifier:
        self._missed = []
        return live.fork(catalogue)

    def _swap(self, fork: Classifier, _: Classifier) -> None:
        for records in self._missed or []:
            _learn(records, fork)
        self._classifier = fork

    def _learn_live(self, records: Sequence[ConsumerRecord], live: Classifier) -> None:
        for record in records:
            if record.value and self._in_force:
                new = Precedent.read(record.value)
                old = live.precedent(new.order_id)
                if new.is_news:
                    self.corrected.append(new.case)
                elif old and old.protocol and old.protocol != new.protocol:
                    self.corrected.append(old.case)
        _learn(records, live)
        if (missed := self._missed) is not None:
            missed.append(records)


def _learn(records: Sequence[ConsumerRecord], classifier: Classifier) -> None:
    for deleted, run in groupby(records, lambda record: record.value is None):
        if deleted:
            classifier.forget([record.key.decode() for record in run])
        else:
            classifier.learn([Precedent.read(record.value) for record in run])
