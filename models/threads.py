"""Runs jobs side by side. It pays only for those that spend their time outside the interpreter."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

Job = TypeVar("Job")
Result = TypeVar("Result")
CORES: int = joblib.cpu_count()  # It heeds a container's limit.
THREADS = min(4, CORES)


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    if len(jobs) < 2:
        return list(map(work, jobs))
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(work, jobs))
