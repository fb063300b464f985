"""A whole pipeline on scratch topics, driven one step at a time, that leaves nothing behind."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from protocall.domain.catalogue import Catalogue
from protocall.domain.chain import Promoted, Promotions
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import Settings
from protocall.domain.suggestions import Suggestion
from protocall.models.chain_format import read_manifest
from protocall.streams.chain_agent import ChainAgent, running_chain
from protocall.streams.cluster import Outgoing, administer, connect
from protocall.streams.published import publish, publish_catalogue
from protocall.streams.publishing import publish_history
from protocall.streams.redis_clients import blocking_redis
from protocall.streams.topics import Topic
from protocall.streams.worker import Worker, running


class ScratchPipeline:
    """It sends and reads through Kafka as any client would. The worker runs only during a call."""

    def __init__(self, runner: asyncio.Runner, worker: Worker, chain: ChainAgent | None) -> None:
        self._chain = chain
        self._runner, self._worker, self._cluster = runner, worker, worker.cluster
        self._reached = dict.fromkeys(self._cluster.partitions(Topic.SUGGESTIONS), 0)
        self._reader = self._cluster.read(self._reached)

    def prepare(self, orders: Sequence[Order]) -> None:
        self._runner.run(self._worker.replica.call(lambda classifier: classifier.embed(orders)))

    def suggest(self, orders: Sequence[Order]) -> list[Suggestion]:
        answers = {each.order_id: each for each in self.send([(Topic.ORDERS, o) for o in orders])}
        return [answers[order.order_id] for order in orders]

    def confirm(self, rows: Sequence[LabelledOrder]) -> None:
        fields = {"order_id", "protocol", "reviewer", "confirmed_at", "exception"}
        self.send(
            [(Topic.CONFIRMATIONS, Confirmation(**row.model_dump(include=fields))) for row in rows]
        )

    def send(self, messages: Sequence[tuple[Topic, Order | Confirmation]]) -> list[Suggestion]:
        """Return the suggestions that follow, once every label among the messages is learnt."""
        return self._runner.run(self._worker.watch(self._send(messages)))

    async def close(self) -> None:
        await self._reader.aclose()

    async def _send(
        self, messages: Sequence[tuple[Topic, Order | Confirmation]]
    ) -> list[Suggestion]:
        await self._cluster.publish(
            Outgoing(topic, each.order_id, each) for topic, each in messages
        )
        await self._worker.drain()
        if self._chain:
            await self._chain.watch(self._chain.handled(Topic.ESCALATIONS))
            await self._worker.drain()
        ends, found = await self._cluster.ends(list(self._reached)), []
        while self._reached != ends:
            records, self._reached = await anext(self._reader)
            found += [Suggestion.model_validate_json(record.value) for record in records]
        return found


@contextmanager
def scratch_pipeline(
    settings: Settings,
    catalogue: Catalogue,
    history: Sequence[Precedent],
    chain: Path | None = None,
) -> Iterator[ScratchPipeline]:
    scratch = settings.changed(
        prefix=f"{settings.prefix[:80]}-replay-{secrets.token_hex(4)}", catalogue=None
    )
    with asyncio.Runner() as runner:
        exits = AsyncExitStack()
        try:
            worker = runner.run(
                exits.enter_async_context(_worker(scratch, catalogue, history, chain))
            )
            agent = runner.run(exits.enter_async_context(running_chain(scratch))) if chain else None
            pipeline = ScratchPipeline(runner, worker, agent)
            exits.push_async_callback(pipeline.close)
            yield pipeline
        finally:
            runner.run(exits.aclose())


@asynccontextmanager
async def _worker(
    settings: Settings, catalogue: Catalogue, history: Sequence[Precedent], chain: Path | None
) -> AsyncIterator[Worker]:
    with blocking_redis(settings) as client:
        try:
            async with connect(settings) as cluster:
                await publish_catalogue(cluster, catalogue)
                await publish_history(cluster, history)
                if chain:
                    promoted = Promoted(folder=str(chain), offer=read_manifest(chain).offer)
                    await publish(cluster, Promotions(chains=[promoted]))
            async with running(settings, stepped=True) as worker:
                yield worker
        finally:
            for pattern in (f"{settings.prefix}:*", f"{{{settings.prefix}:*"):
                for key in client.scan_iter(pattern, count=1000):
                    client.unlink(key)
            async with administer(settings) as admin:
                await admin.delete_topics([topic.named(settings.prefix) for topic in Topic])
