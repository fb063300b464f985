"""What the live topics recorded, and running it again on a scratch pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from tqdm import tqdm

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import InputError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import Settings
from protocall.domain.suggestions import Suggestion
from protocall.evaluation.trial import Answer
from protocall.streams.cluster import connect
from protocall.streams.events import Event
from protocall.streams.published import Published
from protocall.streams.publishing import published_precedents
from protocall.streams.scratch import ScratchPipeline
from protocall.streams.topics import Topic


@dataclass(frozen=True)
class Recording:
    catalogue: Catalogue
    history: list[Precedent]
    """The precedents of orders that the recording does not hold: imports, and older ones."""
    messages: list[Order | Confirmation]


async def read_recording(settings: Settings) -> Recording:
    """Only reads. It creates no topic and joins no group."""
    async with connect(settings, create=False) as cluster:
        events = [Event.read(record.value) async for record in cluster.everything(Topic.EVENTS)]
        catalogue = (await Published.read(cluster)).catalogue
        standing = await published_precedents(cluster)
    distinct = {event.source: event for event in events if event.source}
    in_order = sorted(distinct.values(), key=lambda event: event.at)
    ordered = {event.order_id for event in in_order if event.order}
    history = [each for order_id, each in standing.items() if order_id not in ordered]
    return Recording(catalogue, history, [each for event in in_order for each in _message(event)])


def rerun(
    messages: list[Order | Confirmation], pipeline: ScratchPipeline, catalogue: Catalogue
) -> list[Answer]:
    """Pair each order's last confirmation with the suggestion that stood before it."""
    orders: dict[str, Order] = {}
    offered: dict[str, Suggestion] = {}
    answers: dict[str, Answer] = {}
    dates: dict[str, datetime] = {}
    for kind, group in groupby(tqdm(messages, "Replaying", leave=False), type):
        run = list(group)
        topic = Topic.ORDERS if kind is Order else Topic.CONFIRMATIONS
        for each in pipeline.send([(topic, message) for message in run]):
            if each.status not in ("confirmed", "withdrawn"):
                offered[each.order_id] = each
        for message in run:
            order_id = message.order_id
            if isinstance(message, Order):
                orders |= {order_id: message} if message.action in ("new", "update") else {}
            elif message.confirmed_at and message.confirmed_at >= dates.get(
                order_id, message.confirmed_at
            ):
                dates[order_id] = message.confirmed_at
                if not message.protocol:
                    answers.pop(order_id, None)
                elif order_id in offered:
                    chosen = message.model_dump(include={"protocol", "confirmed_at", "exception"})
                    row = LabelledOrder.parse(orders[order_id].model_dump() | chosen)
                    answers[order_id] = Answer.of(row, offered[order_id], catalogue)
    if not answers:
        raise InputError("The live topics hold no order that was confirmed after it came.")
    return list(answers.values())


def _message(event: Event) -> Iterator[Order | Confirmation]:
    if event.order:
        yield event.order
    if (chosen := event.confirmation) and not chosen.precedent_only:
        # A revision number belongs to the live run.
        yield chosen.model_copy(
            update={
                "revision": None,
                "strict": False,
                "confirmed_at": chosen.confirmed_at or event.at,
            }
        )
