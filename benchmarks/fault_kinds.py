"""The faults. Each returns when it has ended or, if work must go on without, returns its repair."""

import asyncio
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random

from fault_site import Breakable

from protocall.streams.cluster import administer

FROZEN_SECONDS = 15
Repair = Callable[[], Awaitable[None]]


async def kill_worker(site: Breakable, dice: Random) -> None:
    await site.end(name := dice.choice(site.workers), signal.SIGKILL)
    site.launch(name)


async def kill_gateway_and_chain(site: Breakable, dice: Random) -> None:
    for name in {"gateway", "chain"} & site.running.keys():
        await site.end(name, signal.SIGKILL)
        site.launch(name)


async def freeze_worker(site: Breakable, dice: Random) -> None:
    process = site.running[dice.choice(site.workers)]
    await asyncio.to_thread(site.ready, process)
    process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(FROZEN_SECONDS)
    process.send_signal(signal.SIGCONT)


async def replace_worker(site: Breakable, dice: Random) -> None:
    leaving = dice.choice(site.workers)
    await site.launch_ready(f"worker-{len(site.logs)}")
    await site.end(leaving, signal.SIGTERM)


async def restart_broker(site: Breakable, dice: Random) -> None:
    await _restart(site, list(site.servers.brokers), dice)


async def empty_redis(site: Breakable, dice: Random) -> None:
    await _restart(site, ["redis"], dice)


async def freeze_broker(site: Breakable, dice: Random) -> None:
    await _freeze(site, list(site.servers.brokers))


async def freeze_redis(site: Breakable, dice: Random) -> None:
    await _freeze(site, ["redis"])


async def kill_one_broker(site: Breakable, dice: Random) -> Repair:
    site.servers.kill(name := dice.choice(list(site.servers.brokers)))
    return partial(_rejoin, site, name)


async def freeze_one_broker(site: Breakable, dice: Random) -> Repair:
    site.servers.freeze(name := dice.choice(list(site.servers.brokers)))

    async def repair() -> None:
        site.servers.kill(name)
        await _rejoin(site, name)

    return repair


async def corrupt_snapshot(site: Breakable, dice: Random) -> None:
    name = dice.choice(site.workers)
    path = site.folder / name / f"{site.settings.prefix}.vectors.zip"
    await _until(lambda: asyncio.to_thread(path.exists), "a snapshot was written")
    await site.end(name, signal.SIGKILL)
    content = bytearray(path.read_bytes())
    content[dice.randrange(len(content) // 4, len(content) // 2)] ^= 0xFF
    path.write_bytes(content)
    site.launch(name)
    await _until(lambda: _failures(site, name), "the damage was noticed")


async def fill_snapshot_disk(site: Breakable, dice: Random) -> None:
    """A limit on file size fails a write part-way, as a full disk does, and needs no root."""
    await site.end(name := dice.choice(site.workers), signal.SIGTERM)
    pid, unlimited = site.launch(name).pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**17, unlimited))
    await _until(lambda: _failures(site, name), "a write failed")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))


async def _restart(site: Breakable, servers: list[str], dice: Random) -> None:
    await asyncio.to_thread(site.servers.kill, *servers)
    await asyncio.sleep(dice.uniform(1, 4))
    await _rejoin(site, *servers)


async def _freeze(site: Breakable, servers: list[str]) -> None:
    for name in servers:
        site.servers.freeze(name)
    await asyncio.sleep(FROZEN_SECONDS)
    for name in servers:
        site.servers.thaw(name)


async def _rejoin(site: Breakable, *servers: str) -> None:
    await asyncio.to_thread(site.servers.start, *servers)
    await _until(partial(_is_in_sync, site), "every replica was in sync")


async def _is_in_sync(site: Breakable) -> bool:
    async with administer(site.settings) as admin:
        partitions = [each for t in await admin.describe_topics() for each in t["partitions"]]
    return all(len(each["isr"]) == len(site.servers.brokers) for each in partitions)


async def _failures(site: Breakable, name: str) -> object:
    return (await site.metrics(name)).get("protocall_snapshot_failures_total")


async def _until(condition, what: str) -> None:
    deadline = time.monotonic() + 180
    while not await condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        await asyncio.sleep(0.5)


FAULTS = {
    each.__name__: each
    for each in (
        *(kill_worker, kill_gateway_and_chain, freeze_worker, replace_worker),
        *(restart_broker, freeze_broker, empty_redis, freeze_redis),
        *(corrupt_snapshot, fill_snapshot_disk),
    )
}
REPLICATED_FAULTS = {each.__name__: each for each in (kill_one_broker, freeze_one_broker)}
