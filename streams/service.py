"""What a running set of agents needs: upkeep on a timer, and a way to hear that a part failed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from protocall.domain.errors import ServiceError
from protocall.streams import metrics
from protocall.streams.batches import PASSING_FAULTS, BatchAgents
from protocall.streams.cluster import Cluster
from protocall.streams.progress import Progress
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class Parts:
    """Tasks that should run until the exit."""

    def __init__(self, exits: AsyncExitStack) -> None:
        self._parts: list[asyncio.Future[None]] = []
        exits.push_async_callback(self._end_parts)

    async def watch(self, job: Awaitable[Result]) -> Result:
        """Await the job, unless some part of the service fails first. Then raise that failure."""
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

    def stall(self) -> str:
        """Why a restart would help, if it would."""
        return ""

    def unreadiness(self) -> str:
        return self.stall()

    def keep(self, part: Coroutine[Any, Any, None]) -> None:
        self._parts.append(asyncio.create_task(part))

    async def _end_parts(self) -> None:
        for part in self._parts:
            part.cancel()
        await asyncio.gather(*self._parts, return_exceptions=True)


class Service(Parts):
    def __init__(self, cluster: Cluster, agents: BatchAgents, exits: AsyncExitStack) -> None:
        super().__init__(exits)
        self.cluster, self._agents, self._exits = cluster, agents, exits
        self._parts.append(agents.failure)
        self._progress = Progress()

    def stall(self) -> str:
        return self._progress.stall()

    def unreadiness(self) -> str:
        waiting = "waiting for Kafka, Redis or a RIS" if self._agents.retrying else ""
        return self._progress.unreadiness() or waiting

    async def handled(self, *topics: Topic) -> None:
        """Return once all that these topics hold now is handled. Only for a group's lone member."""
        for part, end in (await self.cluster.ends(self.cluster.partitions(*topics))).items():
            while self._agents.finished.get(part, 0) < end:  # noqa: ASYNC110
                await asyncio.sleep(0.002)

    async def _join(self) -> None:
        self._exits.push_async_callback(self._agents.stop)
        await self.watch(self._agents.start())
        self._every(1, self._agents.commit)
        with suppress(*PASSING_FAULTS):
            await self._check_progress()
        self._every(3, self._check_progress)
        self._every(3, lambda: self._agents.nudge(self._progress.stuck()))

    async def _check_progress(self) -> None:
        places = await self.cluster.places(self._agents.group, self._agents.assigned())
        self._progress.note(places, self._agents.retrying)
        for topic in self._agents.topics:
            own = [end - done for part, (done, end) in places.items() if part.topic == topic]
            metrics.LAG.labels(topic).set(sum(own))
            metrics.OWNED.labels(topic).set(len(own))
        if stall := self.stall():
            raise ServiceError(f"Stopping, so as to be restarted: {stall}.")

    def _every(self, seconds: float, job: Callable[[], Awaitable[None]], rest: float = 0) -> None:
        """With `rest`, it also waits that many times as long as the job took, up to a minute."""

        async def repeat() -> None:
            took = 0.0
            while True:
                await asyncio.sleep(max(seconds, min(rest * took, 60)))
                try:
                    start, took = time.monotonic(), 0
                    await job()
                    took = time.monotonic() - start
                except PASSING_FAULTS as error:
                    log.warning("Upkeep will be retried after %s", type(error).__name__)

        self.keep(repeat())
