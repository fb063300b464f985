"""The command line. Results go to standard output; progress and logs to standard error."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

# Option, then the field whose column it names.
COLUMNS = {
    "id": "order_id",
    "reason": "reason",
    "procedure": "procedure",
    "text": "text",
    "label": "protocol",
    "date": "confirmed_at",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parser() -> argparse.ArgumentParser:
    table = argparse.ArgumentParser(add_help=False)
    option = table.add_argument_group(
        "table columns, where the usual headers are not used"
    ).add_argument
    for name, field in COLUMNS.items():
        option(f"--{name}", dest=f"column_{field}", metavar="HEADER", help=f"the {field} column")
    option("--date-order", choices=["day", "month"], help="which comes first in 03/04/2027")

    model = argparse.ArgumentParser(add_help=False)
    option = model.add_argument_group("settings").add_argument
    option("--method", help="kernel (default), mis, borda, bayes or iea")
    option("--preset", metavar="NAME", help="the views: default, lexical, accurate or paper")
    option("--catalogue", type=Path, metavar="FILE", help="the protocols on offer")
    option("--auto-precision", type=float, metavar="P", help="assign sure orders at this precision")
    option("--winner", help="for the paper's methods: top1, vote, deviation, percentile or elbow")
    option("--window", type=int, metavar="N", help="learn only from the latest N precedents")

    trial = argparse.ArgumentParser(add_help=False)
    option = trial.add_argument
    option(
        "--test",
        type=Path,
        metavar="T",
        help="score on these; else predict, then learn, each row of H",
    )
    option(
        "--batch", type=positive, default=1, metavar="N", help="without T, confirm N rows at a time"
    )
    option("--json", action="store_true", help="print the figures as JSON")
    option("--report", type=Path, metavar="FILE.html", help="write a page for the department")
    option("--answers", type=Path, metavar="FILE", help="write every suggestion as JSON Lines")

    root = argparse.ArgumentParser(
        prog="protocall", description="Suggests scan protocols from a department's past decisions."
    )
    root.add_argument("--version", action="version", version=version("protocall"))
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, job: str, summary: str, *shared: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=shared, help=summary, description=summary)
        added.set_defaults(job=job)
        return added

    def on_history(
        added: argparse.ArgumentParser, required: bool = True
    ) -> argparse.ArgumentParser:
        added.add_argument(
            "--history", type=Path, required=required, metavar="H", help="a table of past decisions"
        )
        return added

    command("demo", "demo.demo", "watch it learn from synthetic orders, on real Kafka")
    option = command(
        "sample", "demo.sample", "write a synthetic history, orders and catalogue"
    ).add_argument
    option("folder", type=Path)
    option("--rows", type=positive, default=1500, help="rows of history")
    option = command(
        "up", "services.up", "run Kafka, Redis and a worker until interrupted"
    ).add_argument
    option(
        "--data", type=Path, default=Path(".protocall"), metavar="DIR", help="default: .protocall"
    )
    option("--services-only", action="store_true", help="just Kafka and Redis")
    command(
        "worker", "services.worker", "run a worker on PROTOCALL_KAFKA and PROTOCALL_REDIS", model
    )
    option = command("import", "publish.history", "publish labelled history", table).add_argument
    option("history", type=Path)
    option("--catalogue", type=Path, metavar="FILE", help="publish this catalogue first")
    command("catalogue", "publish.catalogue", "publish the catalogue").add_argument(
        "catalogue", type=Path
    )
    added = command(
        "suggest", "offline.suggest", "print a suggestion per order, as JSON Lines", model, table
    )
    on_history(added).add_argument("orders", type=Path)
    on_history(
        command("evaluate", "offline.evaluate", "score it on a history", trial, model, table)
    )
    added = command(
        "replay", "replay.replay", "score it through Kafka, on scratch topics", trial, model, table
    )
    on_history(added, False).add_argument(
        "--recorded", action="store_true", help="rerun what the live topics hold"
    )
    added = command(
        "views", "offline.views", "show what each view is worth and costs", model, table
    )
    on_history(added).add_argument("--json", action="store_true", help="print the figures as JSON")
    return root


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    from protocall.domain.errors import ProtocallError

    logging.basicConfig(
        level=logging.ERROR, format="%(asctime)s %(levelname)s %(name)s: %(message)s"
    )
    logging.getLogger("protocall").setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    module, function = arguments.job.split(".")
    try:
        getattr(import_module(f"protocall.commands.{module}"), function)(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ProtocallError, OSError) as error:
        print(f"protocall: {error}", file=sys.stderr)
        return 1
    return 0
