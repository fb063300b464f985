"""Memory under a steady load, with a bounded history and a short retention."""

import asyncio
import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import psutil
from common import print_header, print_row
from fault_load import CLOSING, lives, send
from fault_site import LIGHT_VIEWS, Breakable, breakable

from protocall.streams.cluster import connect
from protocall.streams.redis_clients import blocking_redis
from protocall.streams.topics import Group

KEEP_DAYS = 20 / (24 * 3600)
READINGS = 8


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=48_000)
    parser.add_argument("--rate", type=float, default=100, help="events a second")


async def soak(site: Breakable, events: int, rate: float) -> None:
    print_header("Events", "Worker A, MB", "Worker B, MB", "Redis, MB", "Messages behind")
    async with connect(site.settings) as cluster, site.async_client() as http:
        await asyncio.gather(*map(site.launch_ready, ["worker-a", "worker-b", "gateway"]))
        sending = asyncio.create_task(send(cluster, http, lives(events, 0, CLOSING), rate))
        workers, start = (
            [psutil.Process(site.running[e].pid) for e in site.workers],
            time.monotonic(),
        )
        with blocking_redis(site.settings) as redis:
            for reading in range(1, READINGS + 1):
                sizes = []
                while time.monotonic() < start + reading * events / rate / READINGS:
                    sizes.append(
                        [*(e.memory_info().rss for e in workers), redis.info()["used_memory"]]
                    )
                    await asyncio.sleep(1)
                means = (f"{sum(each) / len(each) / 1e6:.0f}" for each in zip(*sizes, strict=True))
                group, reads = Group.WORKERS.named(site.settings.prefix), Group.WORKERS.reads
                places = await cluster.places(group, cluster.partitions(*reads))
                behind = sum(end - done for done, end in places.values())
                print_row(f"{reading * events // READINGS:,}", *means, behind)
        await sending


def run(arguments: Namespace) -> None:
    retention = {"closed_order_days": KEEP_DAYS, "vector_days": KEEP_DAYS}
    with (
        tempfile.TemporaryDirectory() as folder,
        breakable(Path(folder), window=500, views=LIGHT_VIEWS, retention=retention) as site,
    ):
        asyncio.run(soak(site, arguments.events, arguments.rate))
