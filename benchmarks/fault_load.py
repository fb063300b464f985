"""A seeded load of orders' lives, and the clients that send it and hear what follows."""

import asyncio
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import httpx
import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from protocall.deploy import sample
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.kafka_clients import client_options
from protocall.streams.topics import Topic

MARKER = "zebrafinch"
STORIES = {
    "order": 20,
    "order update": 12,
    "order cancel order": 8,
    "order confirm": 35,
    "order confirm resend": 8,
    "confirm order": 5,
    "order confirm confirm": 5,
    "order confirm retract": 4,
    "bad": 3,
}
PUBLIC = Topic.SUGGESTIONS, Topic.REJECTS
CLOSING = {"order cancel": 1, "order confirm": 9}


@dataclass
class Life:
    order_id: str
    story: list[str]
    text: dict[str, str]
    by_http: bool
    protocols: list[str | None] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)


def lives(events: int, seed: int, stories: dict[str, int] = STORIES) -> list[Life]:
    dice, rows, found = random.Random(seed), sample.orders(20_000, seed), []
    start = datetime.now(UTC) - timedelta(days=7)
    while events > 0:
        number = len(found)
        row, [story] = dice.choice(rows), dice.choices(list(stories), list(stories.values()))
        text = {"reason": f"{row.reason} {MARKER} {number}", "procedure": row.procedure}
        life = Life(f"F{number}", story.split(), text, story != "bad" and dice.random() < 0.15)
        for place, step in enumerate(life.story):
            named, topic = {"order_id": life.order_id}, Topic.ORDERS
            if step in ("confirm", "retract"):
                other = next(each.protocol for each in rows if each.protocol != row.protocol)
                life.protocols.append(
                    None if step == "retract" else [row.protocol, other][len(life.protocols)]
                )
                when = start + timedelta(seconds=number + place / 10)
                value = named | {"protocol": life.protocols[-1], "confirmed_at": when}
            elif step != "resend":
                value = {
                    "order": named | text,
                    "update": named | text | {"action": "update", "patient": {"pregnant": True}},
                    "cancel": named | {"action": "cancel"},
                    "bad": dice.choice([text, named | {"reason": [MARKER]}, [number, MARKER]]),
                }[step]
            topic = Topic.CONFIRMATIONS if step in ("confirm", "retract", "resend") else topic
            life.messages.append(Outgoing(topic, life.order_id, orjson.dumps(value)))
        found.append(life)
        events -= len(life.messages)
    return found


async def send(cluster: Cluster, http: httpx.AsyncClient, load: list[Life], rate: float) -> None:
    """Each message is sent until it is accepted. An order's next one follows a little later."""
    timed = sorted(
        (
            (number + 150 * place, life.by_http, message)
            for number, life in enumerate(load)
            for place, message in enumerate(life.messages)
        ),
        key=lambda each: each[0],
    )
    start = time.monotonic()

    async def post(batch: list[Outgoing]) -> None:
        for topic in (Topic.ORDERS, Topic.CONFIRMATIONS):
            if values := [each.value for each in batch if each.topic is topic]:
                content = b"[" + b",".join(values) + b"]"
                response = await http.post(f"/api/{topic.value.suffix}", content=content)
                response.raise_for_status()

    async def through(door, by_http: bool) -> None:
        step = max(1, round(rate / 5))
        for first in range(0, len(timed), step):
            await asyncio.sleep(start + first / rate - time.monotonic())
            await until_accepted(
                door, [m for _, h, m in timed[first : first + step] if h == by_http]
            )

    await asyncio.gather(through(cluster.publish, False), through(post, True))


async def until_accepted(door, batch: list[Outgoing]) -> None:
    while True:
        try:
            return await door(batch)
        except (KafkaError, httpx.HTTPError):
            await asyncio.sleep(0.5)


class Listener:
    """All that the public topics have said."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.revisions: dict[str, dict[int, set[bytes]]] = defaultdict(lambda: defaultdict(set))
        self.rejects: list[dict] = []
        self.repeats = 0
        self._reached: dict[TopicPartition, int] = {}

    async def listen(self) -> None:
        names = [self._cluster.name(topic) for topic in PUBLIC]
        async with AIOKafkaConsumer(
            *names,
            **client_options(self._cluster.settings),
            auto_offset_reset="earliest",
            metadata_max_age_ms=3000,
        ) as consumer:
            async for record in consumer:
                self._reached[TopicPartition(record.topic, record.partition)] = record.offset + 1
                value = orjson.loads(record.value)
                if record.topic == names[1]:
                    self.rejects.append(value)
                    continue
                known = self.revisions[value["order_id"]][value["revision"]]
                self.repeats += record.value in known
                known.add(record.value)

    async def has_heard_all(self) -> bool:
        ends = await self._cluster.ends(self._cluster.partitions(*PUBLIC))
        return all(self._reached.get(part, 0) >= end for part, end in ends.items())

    def history(self, order_id: str) -> list[dict]:
        revisions = self.revisions.get(order_id, {})
        return [orjson.loads(min(revisions[number])) for number in sorted(revisions)]
