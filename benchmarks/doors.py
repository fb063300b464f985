"""Each door's speed."""

import json
import socket
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from common import fresh, print_header, print_row
from running import site

from protocall import Suggestion
from protocall.deploy.stack import local_stack
from protocall.domain.assignments import Assignment
from protocall.domain.gateway import GatewaySettings, Hl7Settings
from protocall.domain.orders import Order
from protocall.ehr import fhir_replies, fhir_syntax
from protocall.ehr.fhir_orders import read_resource
from protocall.ehr.hl7_messages import Message
from protocall.ehr.hl7_orders import read_message
from protocall.ehr.hl7_replies import assignment_message
from protocall.gateway.mllp import frame


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--orders", type=int, nargs="+", default=[1000, 10_000])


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


def doors(size: int) -> None:
    print_header("Stage", f"Orders a second, of {size:,}")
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
    with local_stack() as stack, site(stack) as own:
        own.run("sample", ".", "--rows", 1000)
        own.run("import", "history.csv")
        worker, (http, port) = own.ready(own.start("worker")), own.gateway()

        def post(path: str) -> Callable:
            return lambda content: http.post(path, json=content).raise_for_status()

        def plain(count: int) -> list[dict]:
            return [each.model_dump(exclude_defaults=True) for each in fresh(count)]

        def batches(total: int) -> list[list[dict]]:
            return [plain(500) for _ in range(total // 500)]

        waiting = post("/api/orders?wait=60")
        waiting(plain(500))
        timed("HTTP, 500 a call, to the suggestions", batches(size), waiting, 500)
        timed("HTTP, one a call, to its suggestion", plain(size // 4), waiting)
        worker.terminate()
        with socket.create_connection(("127.0.0.1", port)) as connection:

            def exchange(message: bytes) -> None:
                connection.sendall(message)
                assert b"MSA|AA" in connection.recv(4096)

            frames = [frame(as_hl7(each)) for each in fresh(size)]
            timed("MLLP, one at a time, to its ACK", frames, exchange)
        timed("HTTP, one a call, to Kafka", plain(size), post("/api/orders"))
        requests = list(map(as_fhir, fresh(size)))
        timed("FHIR, one a call, to Kafka", requests, post("/fhir/ServiceRequest"))
        timed("HTTP, 500 a call, to Kafka", batches(5 * size), post("/api/orders"), 500)


def run(arguments: Namespace) -> None:
    for size in arguments.orders:
        doors(size)
