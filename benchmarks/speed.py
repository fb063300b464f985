"""Protocall and its peers, on the same texts and cores. Each peer has its own environment."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import platformdirs
from common import data_option, labelled, print_header, print_row
from uv import find_uv_bin

from protocall.deploy import sample
from protocall.domain.precedents import LabelledOrder

ENVIRONMENTS = {
    "adaptive": ["adaptive-classifier==0.3.1"],
    "setfit": ["setfit==1.2.0", "sentence-transformers[onnx]==5.7.0"],
    "paper": ["sentence-transformers[onnx]==5.7.0", "faiss-cpu"],
}
OURS, EVERY_VIEW = "Protocall", "Protocall, every view on every order"
ADAPTIVE, SETFIT, PAPER = "adaptive-classifier", "SetFit", "The paper's method, plainly"
ENTRANTS = {
    OURS: "protocall",
    EVERY_VIEW: "protocall",
    ADAPTIVE: "adaptive",
    SETFIT: "setfit",
    PAPER: "paper",
    "TF-IDF + SVM": "svm",
}


def options(parser: ArgumentParser) -> None:
    data_option(parser)
    sets = ["orders", "banking77", "banking77-1000"]
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets[:2])


def python_for(name: str) -> Path:
    if name not in ENVIRONMENTS:
        return Path(sys.executable)
    folder, uv = platformdirs.user_cache_path("protocall") / "peers" / name, find_uv_bin()
    python = folder / "bin" / "python"
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", python, *ENVIRONMENTS[name]], check=True)
    return python


def job(data: Path, name: str) -> dict[str, list[dict]]:
    if name == "orders":
        rows = sample.orders(6000, seed=7)
        history, asked = rows[:1000], rows[1000:]
    else:
        history = labelled(data / f"banking77/train{name.removeprefix('banking77')}.csv")
        asked = labelled(data / "banking77/test.csv")
    seen = {row.case.reason for row in history}
    asked = [row for row in asked if row.case.reason not in seen and not seen.add(row.case.reason)]
    parts = {"warm": asked[:50], "singles": asked[50:350], "labels": asked[350:370]}
    parts |= {"batch": asked[370:], "history": history}
    return {part: [plain(part, row) for row in rows] for part, rows in parts.items()}


def plain(part: str, row: LabelledOrder) -> dict:
    fields = row.model_dump(mode="json", include={"procedure", "confirmed_at"})
    named = {"order_id": f"{part}-{row.order_id}", "label": row.protocol}
    return fields | named | {"reason": row.reason or row.text}


def enter(entrant: str, folder: Path) -> dict:
    """Its best figure for each measure, whichever mode gives it."""
    name, result = ENTRANTS[entrant], folder / "result.json"
    script = Path(__file__).with_name("peers") / f"with_{name}.py"
    environment = os.environ | ({"PROTOCALL_CASCADE": "false"} if entrant == EVERY_VIEW else {})
    command = [python_for(name), script, folder / "job.json", result]
    subprocess.run(command, check=True, env=environment, cwd=folder, stdout=sys.stderr)
    modes = json.loads(result.read_text())
    print(entrant, modes, file=sys.stderr)
    fastest = max(modes, key=lambda mode: modes[mode]["rate"])
    least = {
        measure: min((each[measure] for each in modes.values() if each[measure]), default=None)
        for measure in ("one", "label")
    }
    return modes[fastest] | least | {"mode": fastest}


def run(arguments: Namespace) -> None:
    for name in arguments.sets:
        found = {}
        print()
        print_header(name, "Fastest mode", "Accuracy", "Orders a second", "One, ms", "A label, ms")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps(job(arguments.data, name)))
            for entrant in ENTRANTS:
                found[entrant] = each = enter(entrant, Path(folder))
                print_row(
                    *(entrant, each["mode"], f"{100 * each['accuracy']:.1f}"),
                    *(f"{each['rate']:,.0f}", f"{1000 * each['one']:.2f}"),
                    f"{1000 * each['label']:,.1f}" if each["label"] else "",
                )
        ours, peers = found[OURS], [found[peer] for peer in (ADAPTIVE, SETFIT, PAPER)]
        ratios = {
            "orders a second": ours["rate"] / max(peer["rate"] for peer in peers),
            "with every view": found[EVERY_VIEW]["rate"] / found[PAPER]["rate"],
            "one order": min(peer["one"] for peer in peers) / ours["one"],
            "one label": found[ADAPTIVE]["label"] / ours["label"],
        }
        print("\nRatios:", "; ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items()))
