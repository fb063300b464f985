"""How long the worklist takes to answer, with few open orders and with many."""

import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from statistics import median

from common import fresh, print_header, print_row
from running import site

from protocall.deploy.stack import local_stack

ASKED = {
    "The first page": {},
    "Filtered by modality": {"modality": "CT"},
    "A search": {"search": "contrast"},
    "A search for a rare word": {"search": "aldosterone"},
    "A search that finds nothing": {"search": "no such words"},
}


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--orders", type=int, nargs=2, default=[100, 10_000])


def run(arguments: Namespace) -> None:
    with local_stack() as stack, ExitStack() as exits:
        clients = []
        for size in arguments.orders:
            own = exits.enter_context(site(stack))
            own.run("sample", ".", "--rows", 1000)
            own.run("import", "history.csv")
            worker, (http, _) = own.ready(own.start("worker")), own.gateway()
            for _ in range(size // 100):
                orders = [each.model_dump(mode="json") for each in fresh(100)]
                http.post("/api/orders?wait=60", json=orders).raise_for_status()
            while sum(e["orders"] for e in http.post("/worklist", json={}).json()["tally"]) < size:
                time.sleep(0.1)
            worker.terminate()
            clients.append(http)
        print_header("Median ms", *(f"{size:,} open" for size in arguments.orders), "Ratio")
        for name, asked in ASKED.items():
            times = [
                [http.post("/worklist", json=asked).elapsed.total_seconds() for http in clients]
                for _ in range(300)
            ]
            few, many = map(median, zip(*times, strict=True))
            print_row(name, f"{1000 * few:.1f}", f"{1000 * many:.1f}", f"{many / few:.2f}")
