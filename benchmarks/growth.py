"""Each command at its usual size and at ten times that. None should grow faster than its job."""

import csv
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import fresh, peak_megabytes, print_header, print_row
from running import PROTOCALL, Site, site

from protocall import Classifier
from protocall.deploy import sample
from protocall.deploy.stack import local_stack

ROWS = sample.orders(20_000)


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))


def table(own: Site, size: int) -> Path:
    with (path := own.folder / f"{size}.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Accession", "Reason for Exam", "Exam", "Protocol"])
        for n in range(size):
            row = ROWS[n % len(ROWS)]
            writer.writerow([f"{n:08}", f"{row.reason} {n}", row.procedure, row.protocol])
    return path


def command(own: Site, *arguments: object) -> Callable[[], str]:
    line = [*PROTOCALL, *map(str, arguments)]
    return lambda: f"{peak_megabytes(line, env=own.environment(), cwd=own.folder)} MB"


def taught(size: int) -> Classifier:
    classifier = Classifier()
    classifier.learn(ROWS[:size])
    return classifier


def forgetting(own: Site, size: int) -> Callable:
    own.run("import", table(own, 300))
    own.ready(own.start("worker"))
    http, _ = own.gateway()
    for _ in range(size // 500):
        http.post("/api/orders?wait=60", json=[each.model_dump(mode="json") for each in fresh(500)])
    return command(own, "forget", "00000001")


def forgetting_in_process(own: Site, size: int) -> Callable:
    (classifier := taught(size)).refit()
    return lambda: [
        (classifier.forget([row.order_id]), classifier.suggest([row])) for row in ROWS[:50]
    ]


def long_texts(own: Site, characters: int) -> Callable:
    (classifier := taught(1000)).refit()
    texts = [" ".join(each.reason for each in fresh(characters // 30)) for _ in range(5)]
    rows = [
        {"order_id": str(n), "reason": t[:characters], "protocol": "x"} for n, t in enumerate(texts)
    ]
    return lambda: (classifier.suggest(rows), classifier.learn(rows))


def evaluating(*more: object) -> Callable[[Site, int], Callable]:
    def prepare(own: Site, size: int) -> Callable:
        test = ["--test", table(own, size // 4)] if more else []
        return command(own, "evaluate", "--history", table(own, size), *test, *more)

    return prepare


JOBS = {
    "convert": ("rows", 100_000, lambda own, size: command(own, "convert", table(own, size))),
    "import": ("rows", 100_000, lambda own, size: command(own, "import", table(own, size))),
    "evaluate": ("rows, one at a time", 400, evaluating()),
    "report": ("rows", 400, evaluating("--report", "report.html")),
    "refit": ("precedents", 1000, lambda own, size: partial(taught(size).refit)),
    "forget": ("orders in the state", 2000, forgetting),
    "Classifier.forget": ("precedents, 50 times", 500, forgetting_in_process),
    "long-texts": ("characters, five asked and learnt", 5000, long_texts),
}


def run(arguments: Namespace) -> None:
    print_header("Job", "Usual size", "Seconds", "At ten times that")
    with local_stack() as stack:
        for name in arguments.only:
            (unit, usual, prepare), cells = JOBS[name], []
            for size in (usual, 10 * usual):
                with site(stack) as own:
                    job, start = prepare(own, size), time.perf_counter()
                    memory = job()
                    seconds = f"{time.perf_counter() - start:.2f}"
                    cells.append(f"{seconds}, {memory}" if isinstance(memory, str) else seconds)
            print_row(name, f"{usual:,} {unit}", *cells)
