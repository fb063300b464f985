"""A synthetic department for the pages to show: a month of past work, then orders as they come."""

import asyncio
import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from protocall.deploy import sample
from protocall.domain.holds import Holds
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import LabelledOrder
from protocall.domain.settings import Settings
from protocall.streams.cluster import Outgoing
from protocall.streams.published import publish_catalogue
from protocall.streams.publishing import publish_history
from protocall.streams.topics import Topic
from protocall.streams.worker import Worker

SETTINGS = Settings(auto_precision=0.95, audit_share=0.3)
IMPORTED, WAITING, ROWS = 600, 80, 4000
BY_WEEKDAY = [44, 39, 36, 38, 33, 14, 11]
SECONDS_APART = 15


async def work(worker: Worker) -> None:
    cluster, catalogue = worker.cluster, sample.catalogue()
    rows, now = sample.orders(ROWS), datetime.now(UTC)
    await publish_catalogue(cluster, catalogue)
    await publish_history(cluster, map(Holds(SETTINGS.holds, catalogue).precedent, rows[:IMPORTED]))
    await worker.drain()
    del rows[:IMPORTED]

    async def order(count: int, since: timedelta, over: timedelta) -> Sequence[LabelledOrder]:
        taken, rows[:count] = rows[:count], []
        dated = [_at(row, now - since + over * n / count) for n, row in enumerate(taken)]
        await cluster.publish(
            Outgoing(Topic.ORDERS, row.order_id, Order.parse(row.model_dump())) for row in dated
        )
        await worker.drain()
        return dated

    for day in range(30, 0, -1):
        sent = await order(
            BY_WEEKDAY[(now - timedelta(day)).weekday()], timedelta(day), timedelta(hours=20)
        )
        states = await worker.owner.states(row.order_id for row in sent)
        waiting = {state.order_id for state in states if state.is_open}
        await cluster.publish(
            Outgoing(Topic.CONFIRMATIONS, row.order_id, _confirmation(row))
            for row in sent
            if row.order_id in waiting
        )
    await order(WAITING, timedelta(hours=3), timedelta(hours=3))
    while rows:
        await asyncio.sleep(SECONDS_APART)
        now = datetime.now(UTC)
        await order(1, timedelta(), timedelta())


def _at(row: LabelledOrder, moment: datetime) -> LabelledOrder:
    dice = random.Random(row.order_id)
    tested = {"egfr_at": moment.date() - timedelta(dice.randint(0, 100))}
    return row.model_copy(
        update={
            "ordered_at": moment,
            "confirmed_at": moment + timedelta(minutes=20),
            "priority": dice.choices(["routine", "urgent", "stat"], [88, 8, 4])[0],
            "patient": row.patient and row.patient.model_copy(update=tested),
        }
    )


def _confirmation(row: LabelledOrder) -> Confirmation:
    chosen = row.model_dump(include={"order_id", "protocol", "confirmed_at"})
    return Confirmation(**chosen, reviewer="sample")
