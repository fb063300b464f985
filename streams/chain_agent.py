"""The chain's agent: takes escalations, and sends each verdict back to the order's owner."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from faust.types import Message

from protocall.domain.chain import Escalation, Promoted
from protocall.domain.errors import FormatError
from protocall.domain.settings import Settings
from protocall.models.loading import load_chain
from protocall.streams.batches import BatchAgents
from protocall.streams.cluster import Cluster, connect
from protocall.streams.events import Event
from protocall.streams.following import Follower
from protocall.streams.published import Published
from protocall.streams.service import Service
from protocall.streams.topics import Group, Topic

if TYPE_CHECKING:
    from protocall.models.chain import Chain

log = logging.getLogger(__name__)


class ChainAgent(Service):
    def __init__(self, cluster: Cluster, exits: AsyncExitStack) -> None:
        super().__init__(cluster, BatchAgents(cluster, Group.CHAINS), exits)
        self._agents.add("chain", [cluster.name(Topic.ESCALATIONS)], self._handle)
        self._published = Published()
        self._follower = Follower(cluster, [Topic.PARAMETERS], self._published.take)
        self._chain: Chain | None = None
        self._switching = asyncio.Lock()

    async def start(self) -> None:
        self.keep(self._follower.follow())
        await self.watch(self._follow())
        await self._join()
        self._every(1, self._follow)

    async def _follow(self) -> None:
        """Take up the latest promotion or rollback."""
        async with self._switching:
            await self._follower.catch_up()
            wanted = self._published.promotions.live
            if (wanted and wanted.offer.version) != (self._chain and self._chain.offer.version):
                self._chain = None  # frees its memory first
                self._chain = await asyncio.to_thread(self._load, wanted) if wanted else None
                log.info("Serving %s", f"chain {wanted.offer.version}" if wanted else "no chain")

    def _load(self, promoted: Promoted) -> "Chain":
        chain = load_chain(Path(promoted.folder), self.cluster.settings.device)
        if chain.offer.version != promoted.offer.version:
            raise FormatError(f"{promoted.folder} no longer holds chain {promoted.offer.version}.")
        return chain

    async def _handle(self, messages: Sequence[Message]) -> None:
        await self._follow()
        if chain := self._chain:
            escalations = [Escalation.read(message.value or b"") for message in messages]
            verdicts, now = await asyncio.to_thread(chain.answer, escalations), datetime.now(UTC)
            await self.cluster.publish(
                Event(order_id=each.order_id, at=now, verdict=verdict).outgoing()
                for each, verdict in zip(escalations, verdicts, strict=True)
                if verdict
            )


@asynccontextmanager
async def running_chain(settings: Settings) -> AsyncIterator[ChainAgent]:
    async with AsyncExitStack() as exits:
        agent = ChainAgent(await exits.enter_async_context(connect(settings)), exits)
        await agent.start()
        log.info("Chain agent ready")
        yield agent
