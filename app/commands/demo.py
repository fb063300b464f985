"""`protocall demo` and `protocall sample`."""

from argparse import Namespace
from typing import Any

from protocall.commands.inputs import note
from protocall.deploy import sample as synthetic
from protocall.domain.errors import InputError
from protocall.ehr.writing import write_table

DISCLAIMER = (
    "The sample is synthetic and model-written. It shows how Protocall behaves; its accuracy is "
    "no evidence of accuracy on real orders."
)


def demo(arguments: Namespace) -> None:
    from protocall.commands.services import serve
    from protocall.deploy import department
    from protocall.deploy.demo import run_demo
    from protocall.deploy.stack import local_stack

    print(DISCLAIMER)
    print("\nStarting Kafka, Redis and a worker. A first run also fetches them.", flush=True)
    with local_stack() as stack:
        run_demo(stack)
        if arguments.stay:
            print("\nStarting a synthetic department, with a month of work behind it.")
            serve(stack, department.SETTINGS, feed=department.work)
    print("\nKafka, Redis and the worker have stopped.")


def sample(arguments: Namespace) -> None:
    rows = [
        _flat(row.model_dump(mode="json", exclude_defaults=True))
        for row in synthetic.orders(arguments.rows + 200)
    ]
    tables = {
        "history.csv": rows[: arguments.rows],
        "orders.csv": rows[arguments.rows :],
        "catalogue.csv": [entry.model_dump() for entry in synthetic.catalogue().entries],
    }
    for name in tables:
        if (arguments.folder / name).exists():
            raise InputError(f"{arguments.folder / name} exists. Name another folder.")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_table(arguments.folder / name, table)
    note(f"Wrote {', '.join(tables)} in {arguments.folder}. {DISCLAIMER}")


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    patient: dict[str, Any] = row.pop("patient")
    return row | patient
