"""What an earlier release stored still opens. Never change a sample: add a folder for a new format.

The samples hold synthetic, model-written orders.
"""

import asyncio
import json
import pkgutil
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from helpers import ROOT, ask, protocall

import protocall as package
from protocall import Classifier, Settings
from protocall.domain.chain import Escalation
from protocall.domain.records import Stored
from protocall.indexing.snapshot import read_vectors
from protocall.models.loading import load_chain
from protocall.streams.cluster import Outgoing, connect
from protocall.streams.topics import Topic

pytestmark = pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests/formats").iterdir()), ids=lambda each: each.name
)


def lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


def holds(whole, part):
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def leaves(kind):
    return [leaf for each in kind.__subclasses__() for leaf in leaves(each)] or [kind]


@pytest.mark.llm
def test_every_stored_kind_has_a_sample_that_opens_with_nothing_lost(folder):
    for module in pkgutil.walk_packages(package.__path__, "protocall."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    kinds = {f"{kind.__module__}.{kind.__name__}": kind for kind in leaves(Stored)}
    samples = lines(folder / "records.jsonl")
    assert {each["kind"] for each in samples} == kinds.keys()
    for each in samples:
        opened = kinds[each["kind"]].read(json.dumps(each["value"]).encode())
        assert holds(json.loads(opened.json_bytes()), each["value"]), each["kind"]


def test_snapshots_open(folder):
    classifier = Classifier.load(folder / "snapshot")
    assert len(classifier) == 12
    assert ask(classifier, "known cirrhosis, screening for HCC").protocol == "liver"
    assert {len(each) for each in read_vectors(folder / "worker.vectors.zip").values()} == {384}


@pytest.mark.llm
def test_a_chain_answers_as_it_did(folder):
    stored = json.loads((folder / "chain-answer.json").read_text())
    [verdict] = load_chain(folder / "chain").verdicts([Escalation(**stored["escalation"])])
    expected = stored["verdict"]["candidates"][0]
    assert verdict.candidates[0].protocol == expected["protocol"]
    assert verdict.candidates[0].probability == pytest.approx(expected["probability"], abs=0.01)


@pytest.mark.stack
def test_a_worker_and_the_gateway_carry_on_from_stored_topics(folder, live, services, start):
    async def fill():
        async with connect(Settings.load()) as cluster:
            await cluster.publish(
                Outgoing(
                    Topic[e["topic"]], e["key"], json.dumps(e["value"]).encode(), e["partition"]
                )
                for e in lines(folder / "topics.jsonl")
            )

    asyncio.run(fill())
    services.start("worker")
    http = start().http
    chosen = {"order_id": "open", "protocol": "stone", "revision": 1, "strict": True}
    assert http.post("/api/confirmations?wait=30", json=chosen).json()["status"] == "confirmed"
    answer = http.post(
        "/api/orders?wait=30", json={"order_id": "new", "reason": "cirrhosis"}
    ).json()
    assert answer["protocol"] == "liver triphasic"
    assert "chose <b>liver" in http.get("/trail?order_id=confirmed").text


@pytest.mark.stack
def test_an_export_restores(folder, live):
    shutil.copy(folder / "export.jsonl", ".")
    protocall("restore", "export.jsonl")
    protocall("export", "again.jsonl")
    assert holds(lines(Path("again.jsonl")), lines(folder / "export.jsonl"))
