"""The owner of a partition of events: the only publisher for its orders."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar, cast

from faust.types import Message

from protocall.domain.orders import Order
from protocall.indexing.classifier import Classifier
from protocall.indexing.escalating import escalation
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Event
from protocall.streams.lifecycle import Surroundings, advance
from protocall.streams.order_state import OrderState, Step
from protocall.streams.replica import LONGEST_WAIT_RECORDS, Replica
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

Numbered = list[tuple[int, Event]]
Result = TypeVar("Result")


class Owner:
    def __init__(self, cluster: Cluster, store: StateStore, replica: Replica) -> None:
        self._cluster, self._store, self._replica = cluster, store, replica
        self._wait = timedelta(seconds=cluster.settings.confirmation_wait_seconds)
        self._turn = asyncio.Lock()

    async def handle(self, messages: Sequence[Message]) -> None:
        events: Numbered = []
        owned: dict[int, dict[str, None]] = defaultdict(dict)
        for message in messages:
            event = Event.read(message.value or b"")
            events.append((message.offset, event))
            owned[message.partition][event.order_id] = None
        async with self._turn:
            await self._replica.catch_up(LONGEST_WAIT_RECORDS)
            loaded = await _all(self._store.load(p, list(ids)) for p, ids in owned.items())
            states = {order_id: state for each in loaded for order_id, state in each.items()}
            changed = await self._replica.call(partial(self._apply, events, states))
            # State first, with its outbox. After a crash from here on, the replay publishes the
            # very same revisions instead of deciding again.
            await _all(
                self._store.save(p, [states[i] for i in ids if i in changed])
                for p, ids in owned.items()
            )
        steps = [step for state in states.values() for step in state.outbox]
        # Precedents next, so whoever sees `confirmed` knows that every worker's next answer has it.
        await self._cluster.publish(
            Outgoing(Topic.PRECEDENTS, s.event.order_id, s.precedent) for s in steps if s.precedent
        )
        await self._cluster.publish(message for step in steps for message in _results(step))

    async def sweep(self, partitions: Iterable[int]) -> None:
        """Ask, through the events topic, for overdue confirmations to be rejected."""
        now = datetime.now(UTC)
        async with self._turn:
            overdue = await _all(self._store.overdue(partition, now) for partition in partitions)
        await self._cluster.publish(
            Outgoing(Topic.EVENTS, order_id, Event(order_id=order_id, at=now, request="expire"))
            for order_ids in overdue
            for order_id in order_ids
        )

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
            state.outbox.append(advance(state, offset, event, around))
        return {event.order_id for _, event in fresh}

    def _surroundings(
        self, events: list[Event], states: dict[str, OrderState], classifier: Classifier
    ) -> Surroundings:
        """Ask the classifier, in one batch, for the answers that the events are likely to need."""
        offer, asked, judged, verdicts = self._replica.offer, [], [], []
        for event in events:
            standing = states[event.order_id].order
            if event.order and event.order.action in ("new", "update"):
                asked.append(event.order.following(standing) if standing else event.order)
            if event.verdict and standing and offer and event.verdict.chain == offer.version:
                judged.append(standing)
                verdicts.append(event.verdict)
        answers = dict(
            zip(
                map(Order.json_bytes, asked),
                classifier.suggest(asked) if asked else [],
                strict=True,
            )
        )
        revised = dict(
            zip(
                map(id, verdicts),
                classifier.revise(judged, verdicts) if judged else [],
                strict=True,
            )
        )
        return Surroundings(
            suggest=lambda order: answers.get(order.json_bytes()) or classifier.suggest([order])[0],
            escalate=lambda order, suggestion: (
                escalation(classifier, order, suggestion, offer) if offer else None
            ),
            revise=lambda verdict: revised.get(id(verdict)),
            precedent=classifier.precedent,
            holds=classifier.holds,
            now=datetime.now(UTC),
            wait=self._wait,
        )


def _results(step: Step) -> Iterator[Outgoing]:
    order_id = step.event.order_id
    yield Outgoing(Topic.AUDIT, order_id, step)
    for suggestion in step.suggestions:
        yield Outgoing(Topic.SUGGESTIONS, order_id, suggestion)
    if step.escalation:
        yield Outgoing(Topic.ESCALATIONS, order_id, step.escalation)
    if step.assignment:
        yield Outgoing(Topic.ASSIGNMENTS, order_id, step.assignment)
    if step.reject:
        yield Outgoing(Topic.REJECTS, order_id, step.reject)
    if step.suggest_again:
        yield Outgoing(
            Topic.EVENTS, order_id, Event(order_id=order_id, at=step.event.at, request="suggest")
        )


async def _all(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run side by side. If one fails, the rest still finish first, so a retry overlaps nothing."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Result], results)
