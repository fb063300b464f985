"""Each command's options."""

import argparse
from pathlib import Path
from typing import Any

Options = list[tuple[str, dict[str, Any]]]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def option(name: str, value: str, summary: str, kind: Any = str, **more: Any) -> Options:
    return [(name, {"metavar": value, "help": summary, "type": kind, **more})]


def switch(name: str, summary: str) -> Options:
    return [(name, {"action": "store_true", "help": summary})]


def column(name: str, field: str) -> Options:
    return option(name, "HEADER", f"the table's {field} column", dest=f"column_{field}")


def history(summary: str, required: bool = False) -> Options:
    return option("--history", "H", summary, Path, required=required)


TABLE = [
    *column("--id", "order_id"),
    *column("--reason", "reason"),
    *column("--procedure", "procedure"),
    *column("--text", "text"),
    *column("--label", "protocol"),
    *column("--date", "confirmed_at"),
    *option("--sheet", "NAME", "the sheet of an xlsx file"),
    *option("--date-order", "day|month", "which is first in 03/04/2027", choices=["day", "month"]),
]
CATALOGUE = option("--catalogue", "FILE", "the protocols on offer", Path)
MODEL = [
    *option("--method", "NAME", "kernel (default), mis, borda, bayes or iea"),
    *option("--preset", "NAME", "the views: default, lexical, accurate or paper"),
    *CATALOGUE,
    *option("--auto-precision", "P", "assign sure orders unseen, at this precision", float),
    *option(
        "--winner", "RULE", "for the paper's methods: top1, vote, deviation, percentile, elbow"
    ),
    *option("--window", "N", "learn only from the latest N precedents", int),
]
ESCALATE = option("--escalate", "unsure|all", "which orders a chain is asked about")
CHAIN = option("--chain", "DIR", "ask this trained chain too", Path) + ESCALATE
JSON = switch("--json", "print the figures as JSON")
HISTORY = history("a table of past decisions", required=True)
HISTORY_OR_TOPIC = history("a table of past decisions; without it, the precedents topic")
TRIAL = [
    *option("--test", "T", "score on these; without it, answer then learn each row of H", Path),
    *option("--batch", "N", "without T, confirm N rows at a time", positive, default=1),
    *JSON,
    *option("--report", "FILE.html", "write a page for the department", Path),
    *option("--answers", "FILE", "write every suggestion as JSON Lines", Path),
    *MODEL,
    *CHAIN,
    *TABLE,
]
TRAINING = [
    *option("--out", "DIR", "a new folder, or that of an interrupted run", Path, required=True),
    *option("--learners", "K", "how many learners to boost", int),
    *option("--backbone", "NAME", "a model or folder; repeat it to mix them", action="append"),
    *option("--preset", "NAME", "default, or the paper's settings: paper", dest="training_preset"),
    *option("--seed", "N", "the random seed", int),
]

# Each command: the function in protocall.commands that runs it, what it does, and its options.
COMMANDS: dict[str, tuple[str, str, Options]] = {
    "demo": (
        "demo.demo",
        "watch it learn from synthetic orders, on real Kafka",
        switch("--stay", "then keep running, with a worklist to try"),
    ),
    "sample": (
        "demo.sample",
        "write a synthetic history, orders and catalogue",
        option("folder", "DIR", "where to write them", Path)
        + option("--rows", "N", "rows of history", positive, default=1500),
    ),
    "suggest": (
        "offline.suggest",
        "print a suggestion per order, as JSON Lines",
        option("orders", "ORDERS", "a file of orders", Path)
        + option("--out", "FILE", "write a csv, tsv or xlsx table instead", Path)
        + HISTORY
        + MODEL
        + CHAIN
        + TABLE,
    ),
    "evaluate": ("offline.evaluate", "score it on a history", HISTORY + TRIAL),
    "replay": (
        "replay.replay",
        "score it through Kafka, on scratch topics",
        history("a table of past decisions")
        + switch("--recorded", "rerun what the live topics hold instead")
        + TRIAL,
    ),
    "views": (
        "offline.views",
        "show what each view is worth and costs",
        HISTORY + JSON + MODEL + TABLE,
    ),
    "up": (
        "services.up",
        "run a local stack until interrupted",
        option("--data", "DIR", "default: .protocall", Path)
        + switch("--services-only", "just Kafka and Redis"),
    ),
    "worker": ("services.worker", "run a worker", MODEL + ESCALATE),
    "gateway": ("services.gateway", "take orders over HTTP, FHIR and MLLP", []),
    "convert": (
        "convert.convert",
        "print the orders of a table, HL7 or FHIR file as JSON Lines",
        option("file", "FILE", "a file of orders", Path) + TABLE,
    ),
    "import": (
        "publish.history",
        "publish labelled history",
        option("history", "HISTORY", "a table of past decisions", Path) + CATALOGUE + TABLE,
    ),
    "catalogue": (
        "publish.catalogue",
        "publish the catalogue",
        option("catalogue", "FILE", "the protocols on offer", Path),
    ),
    "train": ("train.train", "boost a chain", HISTORY_OR_TOPIC + TRAINING + CATALOGUE + TABLE),
    "chain": ("services.chain", "run the agent that serves the promoted chain", []),
    "promote": (
        "promotion.promote",
        "make a chain live, if it beats what is",
        option("folder", "DIR", "a trained chain", Path) + HISTORY_OR_TOPIC + ESCALATE + TABLE,
    ),
    "status": ("status.status", "check the settings, models, services and lag", []),
    "fetch": (
        "status.fetch",
        "fetch the models, so that nothing later needs the internet",
        switch("--backbones", "also those that training uses")
        + switch("--stack", "also Kafka, for `up` and `demo`")
        + MODEL,
    ),
    "forget": (
        "forget.forget",
        "remove an order's text from everything",
        option("order_id", "ORDER_ID", "of an order or an imported precedent")
        + option("--chain", "DIR", "also check this chain", Path, action="append", dest="chains"),
    ),
    "rejects": (
        "rejects.rejects",
        "list the refused messages, as JSON Lines",
        switch("--values", "with the messages themselves, which hold order text"),
    ),
    "resend": (
        "rejects.resend",
        "send refused messages again",
        option("numbers", "NUMBER", "as `rejects` lists them", int, nargs="+"),
    ),
    "export": (
        "backup.export",
        "write every precedent, the catalogue and its edits",
        option("file", "FILE", "JSON Lines", Path),
    ),
    "restore": ("backup.restore", "publish an export", option("file", "FILE", "an export", Path)),
    "rollback": ("promotion.rollback", "go back to what was live before", []),
}


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="protocall", description="Suggests scan protocols from a department's past decisions."
    )
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for name, (job, summary, options) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(job=job)
        for flag, details in options:
            command.add_argument(flag, **details)
    return root
