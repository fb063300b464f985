"""A long history: time per order, memory, the cost of approximate search, and a restart."""

import asyncio
import random
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
from common import classifier, data_option, labelled, print_header, print_row, score
from running import Site, site

from protocall import Classifier
from protocall.deploy import sample
from protocall.deploy.stack import local_stack
from protocall.domain.orders import Case
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.indexing import snapshot
from protocall.indexing.embeddings import keys_of
from protocall.indexing.transform import SKETCH, dense
from protocall.models.lexical import LexicalEncoder
from protocall.streams.cluster import connect
from protocall.streams.publishing import publish_history
from protocall.streams.vector_snapshot import path_of

REAL = 10_000
START = datetime(2020, 1, 1, tzinfo=UTC)


def options(parser: ArgumentParser) -> None:
    data_option(parser)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--no-worker", action="store_true", help="only what one process shows")
    parser.add_argument("--set", choices=["orders", "banking77"], default="orders")


def rows(arguments: Namespace) -> tuple[list[LabelledOrder], list[LabelledOrder]]:
    if arguments.set == "banking77":
        return tuple(labelled(arguments.data / f"banking77/{n}.csv") for n in ("train", "test"))
    distinct = list({row.case.reason: row for row in sample.orders(20_000, seed=3)}.values())
    return distinct[:REAL], distinct[REAL : REAL + 3000]


def derived(
    real: list[LabelledOrder], size: int, vectors: dict[bytes, bytes]
) -> Iterator[Precedent]:
    """The real rows, then rows that join the start of one to the end of another with its label.

    So that a million need no encoder, such a row's neural vectors are predicted from its words,
    by a linear map that is fitted to the real rows' vectors. It never sees a label.
    """
    embeddings, dice, kin = classifier().embeddings, random.Random(0), defaultdict(list)
    neural = {view: encoder for view, encoder in embeddings.encoders.items() if encoder.stored_as}

    def terms(view, cases: list[Case]) -> np.ndarray:
        return dense(LexicalEncoder("word").encode(view.render(cases)))

    cases, maps = [row.case for row in real], {}
    embeddings.keep(cases)
    for view, encoder in neural.items():
        known, targets = terms(view, cases), embeddings.of(encoder, view.render(cases))
        maps[view] = np.linalg.solve(known.T @ known + np.eye(SKETCH) / 10, known.T @ targets)
    for place, row in enumerate(real):
        kin[row.protocol].append(place)
    words, seen = [row.case.reason.split() for row in real], set()
    while len(seen) < size:
        block = []
        while len(block) < 5000 and len(seen) < size:
            a = b = len(seen) if len(seen) < len(real) else dice.randrange(len(real))
            reason = real[a].case.reason + " ." * (real[a].case in seen)
            if len(seen) >= len(real):
                b = dice.choice(kin[real[a].protocol])
                start, end = (round(dice.uniform(0.4, 0.8) * len(words[e]) + 0.5) for e in (a, b))
                reason = " ".join(words[a][:start] + words[b][-end:])
            if (case := Case(reason, real[a].case.procedure)) not in seen:
                seen.add(case)
                block.append((a, case, len(seen)))
        cases = [case for _, case, _ in block]
        for view, encoder in neural.items():
            mean = terms(view, cases) @ maps[view].astype("f")
            codes = np.rint(127 * mean / np.maximum(abs(mean).max(1, keepdims=True), 1e-9))
            keys = keys_of(encoder, view.render(cases))
            vectors.update(zip(keys, map(bytes, codes.astype("i1")), strict=True))
        vectors |= embeddings.kept
        for a, case, number in block:
            when = START + timedelta(minutes=number)
            yield Precedent(
                order_id=f"D{number}",
                **case._asdict(),
                protocol=real[a].protocol,
                confirmed_at=when,
            )


def in_process(history: list[Precedent], vectors: dict, asked: list[LabelledOrder]) -> list[str]:
    taught = Classifier()
    taught.embeddings.kept = vectors
    taught.learn(history)
    start = time.perf_counter()
    taught.refit()
    fitting = time.perf_counter() - start
    taught.suggest(asked[:100])
    start = time.process_time()
    taught.suggest(asked[100:])
    each = (time.process_time() - start) / len(asked[100:])
    asked = asked[:1000]
    approximate = score(taught, asked).right.mean()
    for stage in taught._scorer.stages:
        if stage.aggregator.index:
            stage.aggregator.index.probes = 2**20
    exhaustive = score(taught, asked).right.mean()
    return [f"{fitting:.0f}", f"{1000 * each:.2f}", f"{approximate:.2%}", f"{exhaustive:.2%}"]


async def publish(own: Site, history: list[Precedent]) -> None:
    async with connect(own.settings) as cluster:
        await publish_history(cluster, history)


def start_worker(own: Site) -> tuple[float, float, float]:
    """Seconds until it is ready, its memory then, and its peak, in GB."""
    start = time.perf_counter()
    worker = own.ready(own.start("worker"))
    seconds, now = time.perf_counter() - start, psutil.Process(worker.pid).memory_info().rss
    status = Path(f"/proc/{worker.pid}/status").read_text()
    worker.terminate()
    worker.wait()
    return seconds, now / 1e9, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def embedding_seconds(history: list[Precedent]) -> float:
    """Projected from 3,000 rows that no cache holds."""
    embeddings, start = Classifier().embeddings, time.perf_counter()
    embeddings.keep(Case(f"{e.reason} again {len(history)}", e.procedure) for e in history[-3000:])
    return (time.perf_counter() - start) * len(history) / 3000


def run(arguments: Namespace) -> None:
    real, asked = rows(arguments)
    print_header(
        *("Precedents", "Refit, s", "An order, CPU ms", "Accuracy", "Searching every list"),
        *("Restart, s", "Embedding again, s", "A worker, GB", "Its peak while fitting, GB"),
    )
    with local_stack() as stack:
        for place, size in enumerate(arguments.sizes):
            vectors: dict[bytes, bytes] = {}
            history = list(derived(real, size, vectors))
            # Another ending each time, so that no vector of an earlier size is cached.
            fresh = [
                e.model_copy(update={"reason": e.case.reason + "." * place, "text": ""})
                for e in asked
            ]
            with site(stack) as own:
                snapshot.write_vectors(own.folder / path_of(own.settings), vectors)
                figures = in_process(history, vectors, fresh)
                if arguments.no_worker:
                    print_row(f"{size:,}", *figures)
                    continue
                asyncio.run(publish(own, history))
                again = embedding_seconds(history)
                del history, vectors
                (_, _, peak), (seconds, memory, _) = start_worker(own), start_worker(own)
            print_row(
                *(f"{size:,}", *figures, f"{seconds:.1f}", f"{again:.0f}"),
                *(f"{memory:.1f}", f"{peak:.1f}"),
            )
