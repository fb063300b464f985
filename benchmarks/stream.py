"""Orders through Kafka, beside the same work in one process, empty Faust agents and aiokafka."""

import asyncio
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from subprocess import Popen

import numpy as np
from aiokafka import AIOKafkaConsumer
from common import fresh, print_header, print_row
from running import Site, site

from protocall import Classifier
from protocall.deploy import sample
from protocall.deploy.stack import local_stack
from protocall.streams.cluster import Cluster, Outgoing, connect
from protocall.streams.topics import Topic

HISTORY = 1000
SECONDS = 6
EMPTY = [sys.executable, str(Path(__file__).with_name("empty_agents.py"))]


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--orders", type=int, default=15_000)


class Client:
    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer) -> None:
        self.cluster, self._consumer = cluster, consumer

    def orders(self, count: int) -> list[Outgoing]:
        return [Outgoing(Topic.ORDERS, each.order_id, each.json_bytes()) for each in fresh(count)]

    async def answers(self, orders: list[Outgoing]) -> list[float]:
        """When each order's first suggestion came."""
        waiting, came = {each.key.encode() for each in orders}, {}
        while waiting:
            for records in (await self._consumer.getmany(timeout_ms=1000)).values():
                for key in waiting & {record.key for record in records}:
                    waiting.remove(key)
                    came[key] = time.perf_counter()
        return [came[each.key.encode()] for each in orders]

    async def drain(self, count: int, processes: list[Popen]) -> float:
        """The processes are paused while the backlog is written."""
        orders = self.orders(count)
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        await self.cluster.publish(orders)
        start = time.perf_counter()
        for process in processes:
            process.send_signal(signal.SIGCONT)
        return count / (max(await self.answers(orders)) - start)

    async def latency(self, rate: float) -> str:
        orders = self.orders(round(rate * SECONDS))
        listening, sending = asyncio.create_task(self.answers(orders)), []
        start, sent = time.perf_counter(), []
        while len(sent) < len(orders):
            now = time.perf_counter()
            if due := orders[len(sent) : int((now - start) * rate) + 1]:
                sent += [now] * len(due)
                sending.append(asyncio.create_task(self.cluster.publish(due)))
            await asyncio.sleep(0.001)
        await asyncio.gather(*sending)
        middle, worst = np.percentile(1000 * (np.array(await listening) - sent), [50, 99])
        return f"{middle:.1f}, {worst:.0f}"


async def measure(own: Site, processes: list[Popen], count: int, half: float | None) -> float:
    topic = Topic.SUGGESTIONS.named(own.settings.prefix)
    async with (
        connect(own.settings) as cluster,
        AIOKafkaConsumer(
            topic, bootstrap_servers=own.settings.kafka, auto_offset_reset="earliest"
        ) as consumer,
    ):
        client = Client(cluster, consumer)
        await client.drain(3000, processes)
        rate = await client.drain(count, processes)
        latencies = [await client.latency(each) for each in (half or rate / 2, 20)]
    print_row(own.chosen["prefix"], f"{rate:,.0f}", *latencies)
    return rate


async def raw(own: Site, count: int) -> None:
    orders = [(each.order_id, each.json_bytes()) for each in fresh(count)]
    async with connect(own.settings) as cluster:
        await cluster.publish(Outgoing(Topic.ORDERS, *each) for each in orders)
        start = time.perf_counter()
        for source, target in [(Topic.ORDERS, Topic.EVENTS), (Topic.EVENTS, Topic.SUGGESTIONS)]:
            records = [record async for record in cluster.everything(source)]
            await cluster.publish(Outgoing(target, e.key.decode(), e.value) for e in records)
        print_row("raw-aiokafka", f"{count / (time.perf_counter() - start):,.0f}", "", "")


def run(arguments: Namespace) -> None:
    print_header("", "A backlog, a second", "At half load: median, p99 ms", "At 20 a second")
    classifier = Classifier()
    classifier.learn(sample.orders(HISTORY + 200)[:HISTORY])
    classifier.suggest(fresh(500))
    orders, start = fresh(arguments.orders), time.perf_counter()
    for first in range(0, len(orders), 1000):
        classifier.suggest(orders[first : first + 1000])
    print_row("in-process", f"{len(orders) / (time.perf_counter() - start):,.0f}", "", "")
    with local_stack() as stack:
        half = None
        for count, name in [(1, "one-worker"), (2, "two-workers")]:
            with site(stack, prefix=name) as own:
                own.run("sample", ".", "--rows", HISTORY)
                own.run("import", "history.csv")
                workers = [own.ready(own.start("worker")) for _ in range(count)]
                time.sleep(3)
                rate = asyncio.run(measure(own, workers, arguments.orders, half))
                half = half or rate / 2
        with site(stack, prefix="raw") as own:
            asyncio.run(raw(own, arguments.orders))
        with site(stack, prefix="empty-faust-agents") as own:
            asyncio.run(_create_topics(own))
            asyncio.run(measure(own, [own.ready(own.start("", EMPTY))], arguments.orders, half))


async def _create_topics(own: Site) -> None:
    async with connect(own.settings):
        pass
