import csv
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from protocall import Classifier

ROOT = Path(__file__).parent.parent
PROTOCALL = [sys.executable, "-m", "protocall"]
METHODS = ["kernel", "mis", "borda", "bayes", "iea"]


def protocall(*arguments, ok=True):
    done = subprocess.run([*PROTOCALL, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in done.stderr
    return done


def taught(rows, **options):
    classifier = Classifier(**{"preset": "lexical"} | options)
    classifier.learn(rows)
    return classifier


def ask(classifier, reason, **fields):
    [suggestion] = classifier.suggest([{"order_id": "asked", "reason": reason, **fields}])
    return suggestion


def row(order_id, reason, protocol, hour=None, **fields):
    dated = {} if hour is None else {"confirmed_at": at(hour)}
    return {"order_id": str(order_id), "reason": reason, "protocol": protocol, **dated, **fields}


def at(hour):
    return (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=hour)).isoformat()


def write_table(path, rows, columns=("order_id", "reason", "procedure", "protocol")):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *([getattr(r, c) for c in columns] for r in rows)])
    return path
