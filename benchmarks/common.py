"""What the benchmarks share: the public sets, and a vector cache that lasts between runs."""

import csv
import sqlite3
import time
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from subprocess import DEVNULL, CalledProcessError
from typing import Any

import platformdirs
import psutil

from protocall import Classifier, Settings
from protocall.deploy import sample
from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder
from protocall.ehr.rows import Layout, Problems, read_history
from protocall.evaluation import trial
from protocall.evaluation.metrics import Scores

_ROWS, _numbers = sample.orders(5000, seed=1), count()


def fresh(size: int) -> list[Order]:
    """Synthetic orders. Every reason is distinct, so nothing is cached."""
    picked = ((n, _ROWS[n % len(_ROWS)]) for n in islice(_numbers, size))
    return [
        Order(
            order_id=f"B{n}",
            reason=f"{row.reason} {n}",
            procedure=row.procedure,
            modality=row.modality,
        )
        for n, row in picked
    ]


class DiskCache:
    def __init__(self) -> None:
        folder = platformdirs.user_cache_path("protocall", ensure_exists=True)
        self._database = sqlite3.connect(
            folder / "benchmark-vectors.sqlite", timeout=60, check_same_thread=False
        )
        self._database.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        query = "SELECT max(vector) FROM vectors WHERE key = ?"
        return [self._database.execute(query, [key]).fetchone()[0] for key in keys]

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO vectors VALUES (?, ?)", vectors.items())

    def drop(self, keys: Sequence[bytes]) -> None:
        with self._database:
            self._database.executemany("DELETE FROM vectors WHERE key = ?", zip(keys))


def data_option(parser: ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="the folder of public sets")


def classifier(catalogue: Catalogue | None = None, **options: Any) -> Classifier:
    return Classifier(Settings(**options), catalogue=catalogue or Catalogue(), cache=DiskCache())


def labelled(path: Path) -> list[LabelledOrder]:
    return list(read_history(path, Layout(), Catalogue(), Problems()))


def column(path: Path, name: str) -> list[str]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def answers(taught: Classifier, rows: Sequence[LabelledOrder]) -> list[trial.Answer]:
    return trial.run(trial.InProcess(taught), rows, taught.catalogue)


def score(taught: Classifier, rows: Sequence[LabelledOrder]) -> Scores:
    return Scores(answers(taught, rows))


def peak_megabytes(command: Sequence[str | Path], **options: Any) -> int:
    """Sampled, because the kernel's own figure for a child starts at its parent's size."""
    process, peak = psutil.Popen(command, stdout=DEVNULL, stderr=DEVNULL, **options), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise CalledProcessError(process.returncode, command)
    return peak // 2**20


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
