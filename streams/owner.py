"""The owner of a partition of events: the only publisher for its orders."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar, cast

from faust.types import Message

from protocall.domain.holds import Holds
from protocall.domain.orders import Case
from protocall.indexing.classifier import Classifier
from protocall.streams import metrics
from protocall.streams.audit import AuditRecord
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Event
from protocall.streams.forecast import Forecast
from protocall.streams.lifecycle.steps import advance
from protocall.streams.lifecycle.transition import Surroundings
from protocall.streams.order_state import OrderState, Step
from protocall.streams.replica import Replica
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

Numbered = list[tuple[int, Event]]
Result = TypeVar("Result")


class Owner:
    def __init__(self, cluster: Cluster, store: StateStore, replica: Replica) -> None:
        self._cluster, self._store, self._replica = cluster, store, replica
        self._wait = timedelta(seconds=cluster.settings.confirmation_wait_seconds)
        self._keep = timedelta(days=cluster.settings.retention.closed_order_days)
        self._turn = asyncio.Lock()

    async def handle(self, messages: Sequence[Message]) -> None:
        events: Numbered = []
        owned: dict[int, dict[str, None]] = defaultdict(dict)
        for message in messages:
            event = Event.read(message.value or b"")
            events.append((message.offset, event))
            owned[message.partition][event.order_id] = None
        async with self._turn:
            loading = asyncio.ensure_future(self._load(owned))
            await _all([loading, self._replica.catch_up()])
            states = loading.result()
            changed = await self._replica.call(partial(self._apply, events, states))
            # State first, with its outbox. After a crash from here on, the replay publishes the
            # very same revisions instead of deciding again.
            saved = {p: [states[i] for i in ids if i in changed] for p, ids in owned.items()}
            reflections = await _all(self._store.save(p, each) for p, each in saved.items() if each)
            steps = [
                (p, step) for p, ids in owned.items() for i in ids for step in states[i].outbox
            ]
            # Precedents next, so whoever sees `confirmed` knows that every next answer has it.
            await self._cluster.publish(
                Outgoing(Topic.PRECEDENTS, s.event.order_id, s.precedent)
                for _, s in steps
                if s.precedent
            )
            results = (message for each in steps for message in _results(*each))
            await _all([self._cluster.publish(results), *(reflect() for reflect in reflections)])
        metrics.count(step for _, step in steps if step.event.order_id in changed)

    async def sweep(self, partitions: Sequence[int]) -> None:
        """Mend the state topic, and ask through the events topic for what is overdue to expire."""
        now = datetime.now(UTC)
        async with self._turn:
            await _all(map(self._store.mend, partitions))
        overdue = await _all(self._store.overdue(partition, now) for partition in partitions)
        await self._cluster.publish(
            Event(order_id=order_id, at=now, request="expire").outgoing()
            for order_ids in overdue
            for order_id in order_ids
        )

    async def open_cases(self, partitions: Sequence[int]) -> dict[str, Case]:
        async with self._turn:
            await self._load(dict.fromkeys(partitions, ()))
            found = await _all(map(self._store.open_cases, partitions))
        return {order_id: case for each in found for order_id, case in each.items()}

    async def states(self, order_ids: Iterable[str]) -> list[OrderState]:
        owned = defaultdict(list)
        for order_id in order_ids:
            owned[self._cluster.partition_of(Topic.EVENTS, order_id).partition].append(order_id)
        async with self._turn:
            return list((await self._load(owned)).values())

    async def _load(self, owned: Mapping[int, Iterable[str]]) -> dict[str, OrderState]:
        loaded = await _all(self._store.load(p, list(ids)) for p, ids in owned.items())
        return {order_id: state for each in loaded for order_id, state in each.items()}

    def _apply(
        self, events: Numbered, states: dict[str, OrderState], classifier: Classifier
    ) -> set[str]:
        fresh = [
            (offset, event) for offset, event in events if offset > states[event.order_id].offset
        ]
        replayed = {
            event.order_id for offset, event in events if offset <= states[event.order_id].offset
        }
        for order_id in states.keys() - replayed:
            states[order_id].outbox = []
        around = self._surroundings([event for _, event in fresh], states, classifier)
        for offset, event in fresh:
            state = states[event.order_id]
            if event.request == "forget":
                known = [state.order, around.precedent(event.order_id)]
                classifier.embeddings.uncache(each.case for each in known if each)
            state.outbox.append(advance(state, offset, event, around))
        # Into the shared cache, before every worker hears of them and would embed them at once.
        taught = (step.precedent for state in states.values() for step in state.outbox[-1:])
        classifier.embeddings.warm(p.case for p in taught if p and p.teaches)
        return {event.order_id for _, event in fresh}

    def _surroundings(
        self, events: list[Event], states: dict[str, OrderState], classifier: Classifier
    ) -> Surroundings:
        published = self._replica.published
        offer = published.promotions.live.offer if published.promotions.live else None
        forecast = Forecast(classifier, offer, events, states)
        return Surroundings(
            suggest=forecast.suggest,
            escalate=forecast.escalate,
            revise=forecast.revise,
            precedent=self._replica.learning.precedent,
            # A protocol can be confirmed as soon as it is listed, though its indices take a moment.
            holds=Holds(classifier.settings.holds, published.catalogue),
            now=datetime.now(UTC),
            wait=self._wait,
            keep=self._keep,
        )


def _results(partition: int, step: Step) -> Iterator[Outgoing]:
    order_id = step.event.order_id
    if step.event.source or step.outcome not in ("needless", "expired"):
        yield AuditRecord.of(step).outgoing(partition)
    for suggestion in step.suggestions:
        yield Outgoing(Topic.SUGGESTIONS, order_id, suggestion)
    if step.escalation:
        yield Outgoing(Topic.ESCALATIONS, order_id, step.escalation)
    if step.assignment:
        yield Outgoing(Topic.ASSIGNMENTS, order_id, step.assignment)
    if step.reject:
        yield Outgoing(Topic.REJECTS, order_id, step.reject)
    if step.suggest_again:
        yield Event(order_id=order_id, at=step.event.at, request="suggest").outgoing()


async def _all(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run side by side. If one fails, the rest still finish first, so a retry overlaps nothing."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Result], results)
