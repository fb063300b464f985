"""Three workers, the gateway and the chain under load and seeded faults. It exits 1 on any loss."""

import asyncio
import json
import random
import signal
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path

import fault_check
import httpx
import orjson
from fault_kinds import FAULTS, REPLICATED_FAULTS
from fault_load import MARKER, Life, Listener, lives, send, until_accepted
from fault_site import LIGHT_VIEWS, Breakable, breakable

from protocall.domain.chain import Promoted, Promotions
from protocall.models.chain_format import read_manifest
from protocall.streams.cluster import Cluster, Outgoing, connect
from protocall.streams.published import publish
from protocall.streams.topics import Group, Topic

TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"
PROBE_SECONDS = 180


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--rate", type=float, default=250, help="events a second")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", nargs="+", choices=FAULTS | REPLICATED_FAULTS)
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    parser.add_argument("--resume-within", type=float, default=30, help="seconds")
    parser.add_argument("--no-chain", action="store_true")
    parser.add_argument("--early-ack", action="store_true", help="plant a fault in the workers")
    parser.add_argument("--work", type=Path, help="a new folder, to keep the logs in")


def train_chain(site: Breakable) -> Promoted:
    """On a tiny untrained backbone: the run tests its agent, and not its answers."""
    import transformers

    transformers.logging.disable_progress_bar()
    tiny = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertModel(transformers.BertConfig(**tiny, intermediate_size=64))
    for each in (model, transformers.AutoTokenizer.from_pretrained(TOKENIZER)):
        each.save_pretrained(site.folder / "tiny")
    site.chosen["training"] = {"epochs": 1, "learners": 1, "backbones": ["tiny"]}
    site.run("train", "--history", "history.csv", "--out", "trained")
    folder = site.folder / "trained"
    return Promoted(folder=str(folder), offer=read_manifest(folder).offer)


class Run:
    def __init__(self, site: Breakable, cluster: Cluster, http: httpx.AsyncClient) -> None:
        self.site, self.cluster, self.http, self.heard = site, cluster, http, Listener(cluster)
        self.resumed: dict[str, list[float]] = defaultdict(list)
        self._numbers = count()

    async def ask_every_partition(self, texts: list[dict]) -> list[list[dict]]:
        ids, orders = [], []
        for text in texts:
            by_partition = {}
            while len(by_partition) < self.site.settings.partitions:
                order_id = f"probe{next(self._numbers)}"
                by_partition[self.cluster.partition_of(Topic.EVENTS, order_id)] = order_id
            ids.append(list(by_partition.values()))
            orders += [
                Outgoing(Topic.ORDERS, each, orjson.dumps({"order_id": each, **text}))
                for each in ids[-1]
            ]
        await until_accepted(self.cluster.publish, orders)
        deadline = time.monotonic() + PROBE_SECONDS
        while time.monotonic() < deadline and not all(
            e.key in self.heard.revisions for e in orders
        ):
            await asyncio.sleep(0.1)
        return [[(self.heard.history(each) or [{}])[0] for each in same] for same in ids]

    async def break_things(self, names: list[str], dice: random.Random, load: asyncio.Task) -> None:
        """Every fault once, and then more for as long as the load lasts."""
        for round_ in count():
            for name in dice.sample(names, len(names)):
                if round_ and load.done():
                    return
                await asyncio.sleep(dice.uniform(1, 4))
                repair = await (FAULTS | REPLICATED_FAULTS)[name](self.site, dice)
                start = time.monotonic()
                # New orders wait behind any backlog, so their answers show that it has cleared.
                probing = asyncio.create_task(self.ask_every_partition([{"reason": "headache"}]))
                while (
                    not await self._gateway_answers() and time.monotonic() < start + PROBE_SECONDS
                ):
                    await asyncio.sleep(0.2)
                await probing
                self.resumed[name].append(time.monotonic() - start)
                print(f"{name}: resumed in {self.resumed[name][-1]:.1f} s", file=sys.stderr)
                if repair:
                    await repair()

    async def _gateway_answers(self) -> bool:
        with suppress(httpx.HTTPError):
            return (await self.http.get("/api/orders/probe0")).status_code < 500
        return False

    async def _suggestion(self, order_id: str) -> dict:
        return (await self.http.get(f"/api/orders/{order_id}")).json()

    async def holdings(self) -> list[tuple]:
        """What each worker holds, once nothing waits and all agree, or else after five minutes."""
        names = "protocall_precedents", "protocall_precedents_checksum", "protocall_model_info"
        groups = [Group.WORKERS, *([Group.CHAINS] if "chain" in self.site.running else [])]
        last, deadline, prefix = None, time.monotonic() + 300, self.site.settings.prefix
        while time.monotonic() < deadline:
            await asyncio.sleep(2)
            found = [await self.site.metrics(worker) for worker in self.site.workers]
            held = [tuple(map(each.get, names)) for each in found]
            places = [
                place
                for group in groups
                for place in (
                    await self.cluster.places(
                        group.named(prefix), self.cluster.partitions(*group.reads)
                    )
                ).values()
            ]
            idle = all(done == end for done, end in places) and not any(
                each.get("protocall_rebuilding", 1) for each in found
            )
            still = last == (last := (held, places))
            if idle and still and len(set(held)) == 1 and await self.heard.has_heard_all():
                break
        return held

    async def judge(self, load: list[Life], dice: random.Random) -> list[str]:
        site, holdings = self.site, await self.holdings()
        problems = list(fault_check.check_lives(load, self.heard))
        sound = [life.order_id for life in load if life.story != ["bad"]]
        asked = dice.sample(sound, min(len(sound), 3000))
        problems += await fault_check.check_api(self._suggestion, asked, self.heard)
        await asyncio.to_thread(site.run, "export", "export.jsonl")
        _, *exported = map(json.loads, (site.folder / "export.jsonl").read_text().splitlines())
        problems += fault_check.check_precedents(load, exported)
        problems += [
            f"{name} stopped by itself" for name, p in site.running.items() if p.poll() is not None
        ]
        if problems:
            return problems
        texts = [life.text for life in dice.sample(load, 50)]
        texts += [text | {"reason": text["reason"].partition(MARKER)[0]} for text in texts]
        # A busy worker may begin its last refit only now, and answers across that would differ.
        for _ in range(3):
            before = await self.ask_every_partition(texts)
            if holdings == (holdings := await self.holdings()):
                break
        for name in site.workers:
            await site.end(name, signal.SIGTERM)
        await asyncio.to_thread(site.servers.kill, "redis")
        await asyncio.to_thread(site.servers.start, "redis")
        await site.launch_ready("worker-rebuilt")
        after = await self.ask_every_partition(texts)
        answers = [old + new for old, new in zip(before, after, strict=True)]
        return list(fault_check.check_agreement(answers, holdings + await self.holdings()))


async def fault_run(site: Breakable, arguments: Namespace, chain: Promoted | None) -> list[str]:
    dice, load = random.Random(arguments.seed), lives(arguments.events, arguments.seed)
    async with connect(site.settings) as cluster, site.async_client() as http:
        if chain:
            await publish(cluster, Promotions(chains=[chain]))
        await site.launch_ready("worker-a")
        others = ["worker-b", "worker-c", "gateway", *(["chain"] if chain else [])]
        await asyncio.gather(*map(site.launch_ready, others))
        run, start = Run(site, cluster, http), time.monotonic()
        listening = asyncio.create_task(run.heard.listen())
        sending = asyncio.create_task(send(cluster, http, load, arguments.rate))
        every = [*FAULTS, *(REPLICATED_FAULTS if arguments.brokers > 1 else [])]
        await run.break_things(arguments.faults or every, dice, sending)
        await sending
        seconds = time.monotonic() - start
        problems = await run.judge(load, dice)
        listening.cancel()
        await asyncio.wait([listening])
    worst = {name: round(max(times), 1) for name, times in sorted(run.resumed.items())}
    problems += [
        f"work resumed {s} s after {name}"
        for name, s in worst.items()
        if s > arguments.resume_within
    ]
    problems += [
        f"{log.name} holds order text" for log in site.logs.values() if MARKER in log.read_text()
    ]
    revisions = [each for life in load for each in run.heard.history(life.order_id)]
    figures = {
        "seed": arguments.seed,
        "events": sum(len(life.messages) for life in load),
        "seconds": round(seconds),
        "faults": sum(map(len, run.resumed.values())),
        "revisions": len(revisions),
        "by_the_chain": sum(each["source"] == "chain" for each in revisions),
        "repeated": run.heard.repeats,
        "slowest_resumption": worst,
        "problems": len(problems),
    }
    print(json.dumps(figures))
    return problems


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.work or Path(scratch)).resolve()).mkdir(exist_ok=True)
        # A low limit, so that the run crosses into the archive.
        with breakable(
            folder, arguments.early_ack, arguments.brokers, views=LIGHT_VIEWS, exact_limit=1000
        ) as site:
            site.run("sample", ".", "--rows", 300)
            site.run("import", "history.csv")
            chain = None if arguments.no_chain else train_chain(site)
            problems = asyncio.run(fault_run(site, arguments, chain))
    print(*problems[:20], sep="\n")
    sys.exit(bool(problems))
