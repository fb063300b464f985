"""The fault run's comparison of the API with the topic."""

import asyncio
import importlib
import json

import pytest
from helpers import ROOT


def revision(order_id, number, protocol="Head"):
    return {"order_id": order_id, "revision": number, "protocol": protocol}


@pytest.fixture
def check(monkeypatch):
    """Ask for A and then B. Each time, the topic gains the next of `published`, if any is left."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    heard = importlib.import_module("fault_load").Listener(None)
    check_api = importlib.import_module("fault_check").check_api

    def run(answers, published):
        async def ask(order_id):
            if published:
                new = published.pop(0)
                heard.revisions[new["order_id"]][new["revision"]].add(json.dumps(new))
            left = answers[order_id]
            return left.pop(0) if len(left) > 1 else left[0]

        heard.revisions["B"][1].add(json.dumps(revision("B", 1)))
        answers["B"] = [revision("B", 1)]
        return asyncio.run(check_api(ask, ["A", "B"], heard, pause=0))

    return run


ONE, TWO = revision("A", 1), revision("A", 2)


@pytest.mark.parametrize(
    ("answers", "published"),
    [([ONE, TWO], [ONE, TWO]), ([TWO], [ONE, TWO]), ([ONE, ONE, TWO], [TWO])],
    ids=["revised after it was asked", "the API first", "the topic first"],
)
def test_a_revision_during_the_check_is_no_fault(check, answers, published):
    assert check({"A": list(answers)}, list(published)) == []


@pytest.mark.parametrize(
    "answer",
    [ONE, revision("A", 3), revision("A", 2, "Neck"), {"cause": "no such order"}],
    ids=["stale", "never published", "other content", "lost"],
)
def test_an_answer_that_stays_wrong_is_a_fault(check, answer):
    [problem] = check({"A": [answer]}, [TWO])
    assert f"A (revision {answer.get('revision')}) is not the topic's highest (2)" in problem
