"""Each door's speed beside the worker's, and reading a large table."""

import csv
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
from common import peak_megabytes, print_header, print_row

from protocall import Suggestion
from protocall.deploy import sample
from protocall.deploy.stack import local_stack
from protocall.domain.assignments import Assignment
from protocall.domain.gateway import GatewaySettings, Hl7Settings
from protocall.domain.orders import Order
from protocall.ehr import fhir_replies, fhir_syntax
from protocall.ehr.fhir_orders import read_resource
from protocall.ehr.hl7_orders import read_message
from protocall.ehr.hl7_replies import assignment_message
from protocall.ehr.hl7_syntax import Message
from protocall.gateway.mllp import frame

PROTOCALL = [sys.executable, "-m", "protocall"]
TOKEN = "only-for-this-benchmark"
ROWS = sample.orders(2000)
_numbers = count()


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--orders", type=int, default=2000)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])


def fresh(size: int) -> list[Order]:
    """Every reason is distinct, so nothing is cached."""
    picked = ((n, ROWS[n % len(ROWS)]) for n in (next(_numbers) for _ in range(size)))
    return [
        Order(order_id=f"B{n}", reason=f"{row.reason} {n}", procedure=row.procedure)
        for n, row in picked
    ]


def as_hl7(order: Order) -> bytes:
    return assignment_message(
        Assignment(order=order, revision=1, status="review", protocol=None), GatewaySettings()
    )[1]


def as_fhir(order: Order) -> fhir_syntax.Resource:
    return fhir_replies.service_request(
        order, Suggestion(order_id=order.order_id, status="review"), r5=False
    )


def timed(name: str, items: list, send: Callable, orders_each: int = 1) -> None:
    start = time.perf_counter()
    for item in items:
        send(item)
    print_row(name, f"{orders_each * len(items) / (time.perf_counter() - start):,.0f}")


@contextmanager
def service(command: str, environment: dict[str, str]) -> Iterator[str]:
    with subprocess.Popen(
        [*PROTOCALL, command], env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line for line in process.stderr if " ready" in line)
        finally:
            process.terminate()


def doors(size: int, folder: Path) -> None:
    print_header("Stage", "Orders a second")
    settings = Hl7Settings()
    timed(
        "Parse HL7",
        list(map(as_hl7, fresh(size))),
        lambda each: read_message(Message(each), settings),
    )
    for name, write in [
        ("JSON", lambda each: json.dumps(each).encode()),
        ("XML", fhir_syntax.to_xml),
    ]:
        contents = [write(as_fhir(each)) for each in fresh(size)]
        timed(f"Parse FHIR {name}", contents, lambda each: read_resource(fhir_syntax.parse(each)))
    with local_stack() as stack:
        own = {
            "KAFKA": stack.kafka,
            "REDIS": stack.redis,
            "TOKEN": TOKEN,
            "GATEWAY": '{"http_port": 0, "mllp_port": 0}',
        }
        environment = os.environ | {f"PROTOCALL_{name}": value for name, value in own.items()}
        with service("gateway", environment) as ready:
            url, port = ready.split("is at ")[1].split()[0], int(ready.rpartition(":")[2])
            with httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=90
            ) as http:

                def post(path: str) -> Callable:
                    return lambda content: http.post(path, json=content).raise_for_status()

                def batches(total: int) -> list[list[dict]]:
                    return [
                        [each.model_dump(exclude_defaults=True) for each in fresh(500)]
                        for _ in range(total // 500)
                    ]

                subprocess.run(
                    [*PROTOCALL, "sample", folder, "--rows", "1000"],
                    check=True,
                    capture_output=True,
                )
                subprocess.run(
                    [*PROTOCALL, "import", folder / "history.csv"],
                    env=environment,
                    check=True,
                    capture_output=True,
                )
                with service("worker", environment):
                    timed(
                        "HTTP, 500 a call, to the suggestions",
                        batches(size),
                        post("/api/orders?wait=60"),
                        500,
                    )
                    timed(
                        "HTTP, one a call, to its suggestion",
                        batches(500)[0],
                        post("/api/orders?wait=60"),
                    )
                with socket.create_connection(("127.0.0.1", port)) as connection:

                    def exchange(message: bytes) -> None:
                        connection.sendall(message)
                        assert b"MSA|AA" in connection.recv(4096)

                    timed(
                        "MLLP, one at a time, to its ACK",
                        [frame(as_hl7(each)) for each in fresh(size)],
                        exchange,
                    )
                timed(
                    "HTTP, one a call, to Kafka",
                    [each for batch in batches(size) for each in batch],
                    post("/api/orders"),
                )
                timed(
                    "FHIR, one a call, to Kafka",
                    list(map(as_fhir, fresh(size))),
                    post("/fhir/ServiceRequest"),
                )
                timed("HTTP, 500 a call, to Kafka", batches(5 * size), post("/api/orders"), 500)


def tables(sizes: list[int], folder: Path) -> None:
    print()
    print_header("Rows", "Command", "Seconds", "Peak MB")
    with local_stack() as stack:
        for size in sizes:
            with (path := folder / "large.csv").open("w", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["Accession", "Reason for Exam", "Exam", "Protocol"])
                for n in range(size):
                    row = ROWS[n % len(ROWS)]
                    writer.writerow([f"{n:08}", f"{row.reason} {n}", row.procedure, row.protocol])
            environment = os.environ | {
                "PROTOCALL_KAFKA": stack.kafka,
                "PROTOCALL_PREFIX": f"rows{size}",
            }
            for command in ("convert", "import"):
                start = time.perf_counter()
                peak = peak_megabytes([*PROTOCALL, command, path], env=environment)
                print_row(f"{size:,}", command, f"{time.perf_counter() - start:.1f}", peak)


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        doors(arguments.orders, Path(folder))
        tables(arguments.rows, Path(folder))
