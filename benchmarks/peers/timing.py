"""Times one classifier in each of its modes. It runs in every peer's environment, and in ours."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PARTS = 3
Predict = Callable[[list[dict]], list[str]]


def text(order: dict) -> str:
    return f"{order['procedure']} {order['reason']}".strip()


def read_job() -> dict:
    return json.loads(Path(sys.argv[1]).read_text())


def measure(job: dict, predict: Predict, learn: Callable[[dict], object] | None = None) -> dict:
    """No text is asked twice. The rate is the median of three batches."""
    predict(job["warm"])
    predict(job["warm"][:1])
    orders, answers, rates = job["batch"], [], []
    for part in range(PARTS):
        batch = orders[len(orders) * part // PARTS : len(orders) * (part + 1) // PARTS]
        start = time.perf_counter()
        answers += predict(batch)
        rates.append(len(batch) / (time.perf_counter() - start))
    right = [answer == order["label"] for answer, order in zip(answers, orders, strict=True)]
    return {
        "accuracy": sum(right) / len(right),
        "rate": median(rates),
        "one": _median_seconds(lambda order: predict([order]), job["singles"]),
        "label": learn and _median_seconds(lambda e: (learn(e), predict([e])), job["labels"]),
    }


def report(modes: dict[str, Callable[[], dict]]) -> None:
    results = {}
    for name, run in modes.items():
        try:
            results[name] = run()
        except Exception as error:
            print(f"The mode {name} does not run here: {error!r:.200}", file=sys.stderr)
    Path(sys.argv[2]).write_text(json.dumps(results))


def _median_seconds(work: Callable[[dict], object], orders: list[dict]) -> float:
    times = []
    for order in orders:
        start = time.perf_counter()
        work(order)
        times.append(time.perf_counter() - start)
    return median(times)
