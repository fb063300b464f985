"""One contract, for every method."""

import random
import re
import threading

import pytest
from helpers import METHODS, ask, at, row, taught
from hypothesis import given, settings
from hypothesis import strategies as st

from protocall import Classifier, InputError, View

PROJECTED = [
    View(name="words", encoder="word", pca=16),
    View(name="letters", encoder="char", prompt="{procedure} {reason}", metric="euclidean"),
]
VARIANTS = {
    **{method: {"method": method} for method in METHODS},
    "kernel-archive": {"exact_limit": 80},
    "kernel-archive-only": {"exact_limit": 0},
    "kernel-pca-euclidean": {"views": PROJECTED},
    "mis-pca-euclidean-elbow": {"method": "mis", "views": PROJECTED, "winner": "elbow"},
    "iea-vote": {"method": "iea", "iea_dimensions": 32, "winner": "vote", "votes": 3},
}
each_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
seeds = st.integers(0, 2**32)


@each_variant
def test_an_empty_history_abstains(options):
    suggestion = ask(taught([], **options), "headache")
    assert (suggestion.status, suggestion.protocol, suggestion.candidates) == ("abstain", None, [])


@each_variant
def test_most_first_candidates_are_right_and_are_backed_by_a_precedent(options, history, orders):
    suggestions = taught(history, **options).suggest(orders)
    right = [
        s.candidates[0].protocol == o.protocol for s, o in zip(suggestions, orders, strict=True)
    ]
    assert sum(right) >= 60
    for each in suggestions:
        probabilities = [candidate.probability for candidate in each.candidates]
        assert probabilities == sorted(probabilities, reverse=True)
        assert each.confidence == probabilities[0] <= sum(probabilities) <= 1.001
    backed = [s.candidates[0].protocol in {p.protocol for p in s.precedents} for s in suggestions]
    assert sum(backed) >= 97


@pytest.mark.parametrize("method", METHODS)
def test_one_confirmation_teaches_a_new_protocol(method, history):
    classifier = taught(history, method=method, preset="default")
    classifier.suggest(history[:1])
    procedure = "CT ABDOMEN PELVIS WO CONTRAST"
    classifier.learn(
        [row("new", "incomplete colonoscopy, polyp screening", "colonography", procedure=procedure)]
    )
    suggestion = ask(
        classifier, "polyp screening after incomplete colonoscopy", procedure=procedure
    )
    assert suggestion.protocol == "colonography"
    assert suggestion.precedents[0].order_id == "new"


@each_variant
@settings(max_examples=3)
@given(seed=seeds)
def test_answers_do_not_depend_on_learning_order_or_earlier_questions(
    options, history, orders, seed
):
    history, dice = history[:120], random.Random(seed)
    shuffled, piecemeal = dice.sample(history, len(history)), taught([], **options)
    while shuffled:
        size = dice.randint(1, 60)
        piecemeal.learn(shuffled[:size])
        piecemeal.suggest(dice.sample(orders, 2))
        del shuffled[:size]
    piecemeal.refit()
    assert piecemeal.suggest(orders[:30]) == taught(history, **options).suggest(orders[:30])


@each_variant
@settings(max_examples=3)
@given(seed=seeds)
def test_at_given_parameters_only_the_set_of_precedents_matters(options, history, orders, seed):
    dice, direct = random.Random(seed), taught(history[:150], refits=False, **options)
    winding = taught(history[:140], refits=False, **options)
    winding.adopt(direct.parameters)
    for step, each in enumerate(dice.sample(history[140:150], 10)):
        detour = dice.choice(history).model_copy(
            update={"order_id": "detour", "confirmed_at": None}
        )
        winding.learn([each.model_copy(update={"protocol": f"wrong {step}"}), detour])
        winding.suggest(orders[:1])
        winding.learn([each])
        winding.forget(["detour"])
    asked = [*orders[:20], *history[135:150]]
    assert winding.suggest(asked) == direct.suggest(asked)


@each_variant
def test_forgetting_a_precedent_equals_never_learning_it(options, history, orders):
    forgetful = taught(history[:200], **options)
    forgetful.suggest(orders)
    forgetful.forget([each.order_id for each in history[190:200]])
    cited = {p.order_id for s in forgetful.suggest(history[190:200]) for p in s.precedents}
    assert cited.isdisjoint(each.order_id for each in history[190:200])
    forgetful.refit()
    assert forgetful.suggest(orders) == taught(history[:190], **options).suggest(orders)


@pytest.mark.parametrize("method", METHODS)
def test_an_answer_does_not_depend_on_its_batch(method, history, orders):
    classifier = taught(history, method=method, preset="default")
    assert classifier.suggest(orders[:25]) == [classifier.suggest([o])[0] for o in orders[:25]]


@each_variant
@given(
    texts=st.lists(
        st.text(min_size=1, max_size=30).filter(lambda t: t.split()), min_size=1, max_size=5
    )
)
@settings(max_examples=8)
def test_any_text_can_be_learnt_and_asked(options, texts):
    fields = ["reason", "procedure", "text"]
    rows = [
        {"order_id": str(n), fields[n % 3]: text, "protocol": f"p{n % 2}"}
        for n, text in enumerate(texts)
    ]
    classifier = taught(rows, **options)
    for suggestion in classifier.suggest([*rows, {"order_id": "x", "procedure": "?"}]):
        assert 0 <= suggestion.confidence <= 1
    classifier.forget([each["order_id"] for each in rows])
    assert ask(classifier, texts[0]).candidates == []


def test_relabelling_replaces_a_precedent():
    classifier = taught([row(1, "flank pain", "stone"), row(2, "headache", "head")])
    classifier.learn([row(1, "flank pain", "urogram")])
    assert len(classifier) == 2
    assert [each.protocol for each in ask(classifier, "flank pain").candidates] == [
        "urogram",
        "head",
    ]


def test_the_latest_date_wins_whatever_the_arrival_order():
    classifier = taught(
        [row(1, "flank pain", "urogram", hour=2), row(1, "flank pain", "stone", hour=1)]
    )
    assert ask(classifier, "flank pain").protocol == "urogram"


def test_a_window_holds_the_latest_precedents_and_refills_after_forgetting():
    dated = [
        row(hour, f"reason {word}", word, hour) for hour, word in enumerate(["aa", "bb", "cc"])
    ]
    classifier = taught(reversed(dated), window=2)
    assert {each.protocol for each in ask(classifier, "reason").candidates} == {"bb", "cc"}
    classifier.forget(["2"])
    assert {each.protocol for each in ask(classifier, "reason").candidates} == {"aa", "bb"}


def test_a_window_over_undated_precedents_keeps_the_last_learnt():
    classifier = taught([row("z", "one", "old"), row("a", "two", "new")], window=1)
    assert [each.protocol for each in ask(classifier, "one").candidates] == ["new"]


def test_a_full_window_is_still_refitted_as_it_turns_over(history):
    classifier = taught(history[:100], window=50)
    before = classifier.parameters
    classifier.learn(history[100:200])
    assert classifier.parameters.basis.newest > before.basis.newest


def test_labels_that_differ_in_case_or_spacing_are_one_protocol():
    rows = [
        row(1, "a b", "Liver  Triphasic"),
        row(2, "a c", "liver triphasic"),
        row(3, "a d", "liver triphasic"),
    ]
    assert [each.protocol for each in ask(taught(rows), "a b").candidates] == ["liver triphasic"]


def test_an_order_that_lacks_a_field_is_still_answered(history):
    classifier = taught(history, preset="default")
    assert ask(classifier, "rule out pulmonary embolism").protocol == "CT pulmonary angiogram"
    assert ask(classifier, "", procedure="CT HEAD WO CONTRAST").protocol == "CT head unenhanced"


def test_it_abstains_on_text_unlike_anything_seen_but_still_lists_guesses(history):
    suggestion = ask(taught(history, preset="default"), "book a table for two", procedure="dinner")
    assert (suggestion.status, suggestion.protocol) == ("abstain", None)
    assert suggestion.candidates


def test_references_and_patient_facts_never_enter_a_precedent():
    classifier = taught([row(1, "pain", "a", references={"mrn": "9981"}, patient={"age": 6123})])
    assert not re.search(b"9981|6123", classifier.precedent("1").json_bytes())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"order_id": "2", "protocol": "a"}, "item 1: no text"),
        ({"order_id": "2", "reason": "SECRET"}, "item 1: protocol: Field required"),
        (row(2, ["SECRET"], "a"), "item 1: reason"),
        (row(2, "SECRET" * 10_000, "a"), "at most 50000 characters"),
        (row(2, "SECRET", "a", confirmed_at="SECRET"), "ISO 8601"),
    ],
)
def test_a_bad_row_is_named_without_its_text_and_nothing_is_learnt(bad, cause):
    classifier = taught([])
    with pytest.raises(InputError, match=cause) as raised:
        classifier.learn([row(1, "pain", "a", confirmed_at=at(1)), bad])
    assert "SECRET" not in str(raised.value)
    assert len(classifier) == 0


def test_one_id_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="list"):
        Classifier(preset="lexical").forget("A17")


def test_threads_can_share_a_classifier(history, orders):
    shared = taught([])

    def work(rows):
        for each in rows:
            shared.learn([each])
            shared.suggest(orders[:1])

    threads = [threading.Thread(target=work, args=[history[start:60:3]]) for start in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    shared.refit()
    assert shared.suggest(orders) == taught(history[:60]).suggest(orders)
