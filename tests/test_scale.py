"""The cascade, and histories beyond the exact limit."""

import random
from collections import Counter

import pytest
from helpers import ask, row, taught

from protocall.deploy import sample
from protocall.indexing import practice, sketch_index
from protocall.models.neural import NeuralEncoder

ROWS = sample.orders(1500, seed=2)
HISTORY, ASKED = ROWS[:1000], ROWS[1000:]


def right(classifier):
    pairs = zip(classifier.suggest(ASKED), ASKED, strict=True)
    return sum(each.candidates[0].protocol == order.protocol for each, order in pairs)


@pytest.fixture(scope="module")
def cascading():
    return taught(HISTORY, preset="default")


def test_most_orders_need_no_transformer_and_lose_nothing_by_it(cascading, monkeypatch):
    assert len(cascading.parameters.stages) == 2
    encode, encoded = NeuralEncoder.encode, []
    monkeypatch.setattr(NeuralEncoder, "encode", lambda *a: encoded.extend(a[1]) or encode(*a))
    quick = right(cascading)
    assert len(encoded) < len(ASKED) / 4
    every_view = cascading.fork(cascade=False)
    assert len(every_view.parameters.stages) == 1
    assert quick >= right(every_view) - 2


def test_strange_text_gets_every_view_before_it_is_abstained_on(cascading, monkeypatch):
    cascading.suggest([])
    encode, encoded = NeuralEncoder.encode, []
    monkeypatch.setattr(NeuralEncoder, "encode", lambda *a: encoded.extend(a[1]) or encode(*a))
    assert ask(cascading, "two tickets to the opera", procedure="matinee").status == "abstain"
    assert "two tickets to the opera" in encoded


def test_every_order_of_a_protocol_that_is_being_replaced_gets_every_view(cascading, monkeypatch):
    classifier = cascading.fork()
    classifier.adopt(cascading.parameters)
    old, _ = Counter(each.protocol for each in HISTORY).most_common(1)[0]
    kind = [each for each in HISTORY if each.protocol == old]
    classifier.learn(each.model_copy(update={"protocol": "new"}) for each in kind[-3:])
    asked = [each.model_copy(update={"reason": f"{each.reason}, again"}) for each in kind[:-3]]
    classifier.suggest([])
    encode, encoded = NeuralEncoder.encode, []
    monkeypatch.setattr(NeuralEncoder, "encode", lambda *a: encoded.extend(a[1]) or encode(*a))
    classifier.suggest(asked)
    assert {each.case.reason for each in asked} <= set(encoded)


def test_a_cascade_answers_alike_in_any_batch(cascading):
    assert cascading.suggest(ASKED) == [cascading.suggest([each])[0] for each in ASKED]


@pytest.fixture(params=["flat", "lists"])
def archived(request, monkeypatch):
    if request.param == "lists":
        monkeypatch.setattr(sketch_index, "FLAT_LIMIT", 100)
    classifier = taught(HISTORY, exact_limit=300, refits=False)
    assert (len(classifier.parameters.tuning.centroids) > 16) == (request.param == "lists")
    return classifier


def test_an_archive_keeps_the_accuracy_of_the_exact_solve(archived):
    assert right(archived) >= right(taught(HISTORY)) - 8


def test_the_core_holds_all_of_a_rare_protocol(archived):
    shares, counts = archived.parameters.core.shares, Counter(e.protocol.lower() for e in HISTORY)
    (common, _), *_, (rare, _) = counts.most_common()
    assert (shares[common] < 0.1, shares[rare]) == (True, 1)


def test_an_archive_cites_every_precedent_until_it_is_forgotten(archived):
    gone = [each for each in HISTORY[:300] if not archived.precedent(each.order_id).exception]
    assert {each.precedents[0].similarity for each in archived.suggest(gone)} == {1}
    archived.forget(ids := {each.order_id for each in gone})
    assert ids.isdisjoint(p.order_id for each in archived.suggest(gone) for p in each.precedents)
    rest = [each for each in HISTORY if each.order_id not in ids]
    never = taught(random.Random(0).sample(rest, len(rest)), exact_limit=300, refits=False)
    never.adopt(archived.parameters)
    assert never.suggest([*ASKED, *gone]) == archived.suggest([*ASKED, *gone])


def test_a_stream_of_labels_renews_the_core_and_sketches_each_case_once(archived, monkeypatch):
    monkeypatch.delattr(sketch_index.SketchIndex, "__init__")
    for start in range(0, 400, 20):
        archived.learn(ASKED[start : start + 20])
        archived.suggest(ASKED[:1])
    assert not archived.needs_rebuild
    answers = archived.suggest(ASKED[380:])
    monkeypatch.undo()
    at_once = archived.fork()
    at_once.adopt(archived.parameters)
    assert at_once.suggest(ASKED[380:]) == answers


def test_a_change_of_practice_shows_in_a_core_and_its_sampling_does_not(monkeypatch):
    classifier, follow, runs = taught(sample.orders(6000), exact_limit=3000), practice._runs, []
    monkeypatch.setattr(practice, "_runs", lambda *a: runs.extend((f := follow(*a))[1:]) or f)
    classifier.suggest(ASKED)
    assert len(runs) < len(ASKED) / 25
    kind = [each for each in ROWS if each.protocol == "CT head unenhanced"]
    classifier.learn(
        row(n, e.reason, "new", n, procedure=e.procedure) for n, e in enumerate(kind[:8])
    )
    assert sum(each.protocol == "new" for each in classifier.suggest(kind[8:58])) > 25


def test_one_label_teaches_an_archive_a_new_protocol(archived):
    archived.learn(
        [row("new", "incomplete colonoscopy, polyp screening", "colon", 1, procedure="CT")]
    )
    assert (
        ask(archived, "polyp screening, colonoscopy incomplete", procedure="CT").protocol == "colon"
    )


def test_a_worker_sheds_only_what_is_far_outside_its_window():
    whole = taught(HISTORY, window=100)
    shed = whole.fork(sheds=True)
    assert 200 <= len(shed) < 260
    assert shed.suggest(ASKED) == whole.suggest(ASKED)
