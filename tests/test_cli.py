import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import protocall, taught, write_table
from sklearn.metrics import f1_score

import protocall as package


@pytest.fixture
def tables(history, orders, monkeypatch):
    monkeypatch.setenv("PROTOCALL_PRESET", "lexical")
    write_table("history.csv", history)
    write_table("orders.csv", orders)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_suggest_prints_what_the_library_answers_in_input_order(tables, history, orders):
    fields = {"order_id", "reason", "procedure", "protocol"}
    classifier = taught(each.model_dump(include=fields) for each in history)
    expected = classifier.suggest(each.model_dump(include=fields) for each in orders)
    printed = protocall("suggest", "--history", "history.csv", "orders.csv").stdout
    assert lines(printed) == [each.model_dump() for each in expected]


def test_evaluate_reports_the_figures_of_its_answers(tables, orders):
    done = protocall(
        "evaluate", "--history", "history.csv", "--test", "orders.csv", "--json", "--answers", "a"
    )
    ranked = [[c["protocol"] for c in each["candidates"]] for each in lines(Path("a").read_text())]
    truth, figures = [each.protocol for each in orders], json.loads(done.stdout)
    assert figures["orders"] == 100
    for name, places in [("accuracy", 1), ("top3", 3)]:
        assert (
            figures[name] == sum(t in r[:places] for t, r in zip(truth, ranked, strict=True)) / 100
        )
    assert figures["macro_f1"] == pytest.approx(
        f1_score(truth, [r[0] for r in ranked], average="macro")
    )


def test_online_evaluation_never_sees_a_label_before_it_answers():
    Path("h.csv").write_text("text,label\n" + "".join(f"same words,label{n}\n" for n in range(12)))
    assert json.loads(protocall("evaluate", "--history", "h.csv", "--json").stdout)["top3"] == 0


@pytest.mark.parametrize("test", [["--test", "orders.csv"], ["--batch", "20"]])
def test_the_report_stands_alone_keeps_text_as_text_and_finds_a_wrong_label(tables, test):
    with Path("history.csv").open("a") as file:
        file.write("planted,head injury <script>,CT HEAD WO CONTRAST,MR knee\n")
    protocall("evaluate", "--history", "history.csv", *test, "--report", "report.html")
    page = Path("report.html").read_text()
    assert "head injury &lt;script&gt;" in page
    assert "<script" not in page
    assert [link[:10] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image"] * 3
    for part in ("Procedure only", "MIS (paper)", "IEA (paper)", "reason-char", "All together"):
        assert part in page


def test_views_shows_each_views_worth_and_cost(tables):
    views = json.loads(protocall("views", "--history", "history.csv", "--json").stdout)["views"]
    assert [each["view"] for each in views] == [
        "reason-word",
        "reason-char",
        "procedure-word",
        "procedure-char",
    ]
    assert sum(each["weight"] for each in views) == pytest.approx(1)
    assert views[1]["alone"] > views[2]["alone"]


def test_suggest_can_write_a_table_and_reads_what_convert_prints(tables, orders):
    Path("orders.jsonl").write_text(protocall("convert", "orders.csv").stdout)
    protocall("suggest", "--history", "history.csv", "orders.jsonl", "--out", "out.xlsx")
    written = lines(protocall("convert", "out.xlsx").stdout)
    assert [(each["order_id"], each["reason"]) for each in written] == [
        (each.order_id, each.reason) for each in orders
    ]


def test_skipped_rows_are_counted_on_standard_error(tables):
    Path("orders.csv").write_text("order_id,reason\n1,headache\n2,\n")
    done = protocall("suggest", "--history", "history.csv", "orders.csv")
    assert "1 of 2 cannot be used.\n  line 3: no text" in done.stderr
    assert len(lines(done.stdout)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--history", "missing.csv"], "missing.csv cannot be read"),
        (["--history", "history.csv", "--method", "best"], "method: Input should be"),
        (["--history", "history.csv", "--report", "no/where.html"], "cannot be written"),
    ],
)
def test_a_mistake_gets_one_clear_line(tables, arguments, message):
    [line] = protocall("evaluate", *arguments, ok=False).stderr.splitlines()
    assert message in line


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "protocall", "--help"],
        capture_output=True,
        text=True,
    )
    assert "evaluate" in done.stdout
    assert not re.search("numpy|pydantic|faust|faiss", done.stderr)


def test_every_public_name_can_be_imported():
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
