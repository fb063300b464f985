"""An order's life, event by event, with no I/O."""

from datetime import UTC, datetime, timedelta

import pytest
from helpers import at, row, taught
from hypothesis import given, settings
from hypothesis import strategies as st

from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.chain import Escalation, Verdict
from protocall.domain.orders import Confirmation, Order
from protocall.streams.events import Event, Source
from protocall.streams.lifecycle.steps import advance
from protocall.streams.lifecycle.transition import Surroundings
from protocall.streams.order_state import OrderState

START = datetime(2027, 2, 1, tzinfo=UTC)


class Life:
    def __init__(self, auto=False, **options):
        self.classifier = taught([row("old", "flank pain", "stone", 0)], **options)
        self.state, self.steps, self.now, self.auto = OrderState(order_id="A"), [], START, auto

    def order(self, reason="flank pain", **fields):
        return self.send(order=Order(order_id=self.state.order_id, reason=reason, **fields))

    def confirm(self, protocol="stone", hour=None, **fields):
        dated = {} if hour is None else {"confirmed_at": at(hour)}
        chosen = Confirmation(order_id=self.state.order_id, protocol=protocol, **dated, **fields)
        return self.send(confirmation=chosen)

    def send(self, **content):
        self.now += timedelta(seconds=1)
        source = Source(topic="t", partition=0, offset=len(self.steps))
        return self.apply(
            Event(order_id=self.state.order_id, at=self.now, source=source, **content)
        )

    def apply(self, event):
        around = Surroundings(
            self.suggest,
            self.escalate,
            self.revise,
            self.classifier.precedent,
            self.classifier.holds,
            self.now,
            timedelta(hours=1),
            timedelta(days=9),
        )
        self.steps.append(step := advance(self.state, len(self.steps), event, around))
        self.state = OrderState.read(self.state.json_bytes())
        self.classifier.learn(filter(None, [step.precedent]))
        if step.suggest_again:
            return self.send(request="suggest")
        return [(each.revision, each.status) for each in step.suggestions]

    def suggest(self, order):
        [suggestion] = self.classifier.suggest([order])
        return suggestion.model_copy(update={"status": "auto" if self.auto else "review"})

    def escalate(self, order, suggestion):
        return Escalation(
            order_id="A", revision=suggestion.revision, case=order.case, candidates=[]
        )

    def revise(self, verdict):
        return self.classifier.revise([self.state.order], [verdict])[0]

    def verdict(self, revision):
        answer = {"protocol": "stone", "probability": 0.9}
        learners = [
            {"learner": name, "error": 0.1, **answer} for name in ("retrieval", "learner-1")
        ]
        return self.send(
            verdict=Verdict(
                revision=revision,
                instead_of="stone",
                chain="v",
                candidates=[answer],
                learners=learners,
            )
        )

    @property
    def learnt(self):
        return self.classifier.precedent(self.state.order_id)

    @property
    def cause(self):
        return self.steps[-1].reject.cause


@pytest.fixture
def life():
    return Life()


def test_an_update_supersedes_and_a_cancellation_withdraws_for_good(life):
    assert life.order() == [(1, "review")]
    assert life.order("cough", action="update") == [(2, "review")]
    assert life.order("", action="cancel") == [(3, "withdrawn")]
    assert life.order() == life.order("", action="cancel") == life.confirm() == []
    assert life.order("fever", action="update") == []
    assert "cancelled" in life.cause


def test_messages_that_overtake_the_order_still_stand(life):
    life.order("cough", action="update")
    assert life.order() == []
    assert life.state.order.reason == "cough"
    cancelled = Life()
    cancelled.order("", action="cancel")
    assert cancelled.order() == []


def test_only_a_change_that_bears_on_the_protocol_makes_a_revision(life):
    life.order(patient={"egfr": 20, "egfr_at": "2027-01-01"})
    assert life.order("", action="status") == []
    assert (
        life.order("Flank  PAIN", action="update", priority="stat", references={"mrn": "1"}) == []
    )
    assert life.state.order.priority == "stat"
    assert life.order("cough", action="update") == [(2, "review")]
    assert [hold.rule for hold in life.state.suggestion.holds] == ["low-egfr"]
    assert life.order("cough", action="update", patient={"egfr_at": "2027-02-01"}) == []
    life.order("cough", action="update", patient={"egfr": 80})
    assert (life.state.suggestion.holds, life.state.order.patient.egfr_at) == ([], None)


def test_a_resent_update_is_known_by_its_message_id(life):
    life.order("cough", action="update", message_id="1")
    life.order("fever", action="update", message_id="2")
    assert life.order("cough", action="update", message_id="1") == []
    assert life.order("cough", action="update", message_id="3") == [(3, "review")]


def test_a_ris_is_told_of_each_assignment_and_reopening_and_its_echo_confirms_nothing():
    life = Life(auto=True)
    life.order()
    assert life.confirm("STONE", relayed=True) == []
    assert life.learnt is None
    life.order(action="update", patient={"pregnant": True})
    assert life.confirm("stone", relayed=True) == []
    life.confirm("ultrasound")
    assert life.confirm("chosen in the RIS", relayed=True) == [(4, "confirmed")]
    told = [(each.revision, each.protocol) for step in life.steps if (each := step.assignment)]
    assert told == [(1, "stone"), (2, None), (3, "ultrasound")]


def test_a_protocol_that_a_ris_repeats_does_not_confirm_a_changed_order(life):
    life.order()
    life.confirm("urogram", relayed=True)
    life.order("cough", action="update")
    assert life.confirm("urogram", relayed=True) == []


def test_a_resent_order_does_not_undo_its_update(life):
    life.order()
    life.order("cough", action="update")
    assert life.order() == []


def test_a_precedent_records_what_the_reviewer_was_shown(life):
    life.order(references={"mrn": "1"})
    shown = life.state.suggestion
    assert life.confirm("urogram", revision=1, reviewer="r1") == [(2, "confirmed")]
    assert life.state.suggestion.protocol == life.learnt.protocol == "urogram"
    assert (life.learnt.shown.protocol, life.learnt.shown.confidence) == ("stone", shown.confidence)
    assert life.confirm("urogram", revision=1, reviewer="r1") == []


def test_a_confirmation_waits_for_its_order(life):
    assert life.confirm("urogram") == []
    assert life.learnt is None
    assert life.order() == [(1, "review"), (2, "confirmed")]
    assert life.learnt.reason == "flank pain"


def test_a_confirmation_whose_order_never_comes_is_rejected(life):
    life.confirm()
    life.send(request="expire")
    assert life.steps[-1].reject is None
    life.now += timedelta(hours=1)
    life.send(request="expire")
    assert "no order" in life.cause
    assert life.order() == [(1, "review")]


def test_a_confirmation_with_its_own_text_is_learnt_at_once(life):
    assert life.confirm("chest", reason="cough") == [(1, "confirmed")]
    assert life.learnt.reason == "cough"
    assert life.order("cough", patient={"pregnant": True})[-1][1] == "confirmed"
    assert life.learnt.exception
    assert life.learnt.shown is None


def test_a_confirmation_of_other_text_does_not_confirm_the_order(life):
    life.confirm("chest", reason="cough")
    assert life.order() == [(2, "review")]
    assert life.confirm("lung", reason="cough") == []


def test_an_order_changed_after_its_confirmation_goes_back_to_review_even_if_sure():
    life = Life(auto=True)
    assert life.order() == [(1, "auto")]
    life.confirm(hour=1)
    assert life.order("cough", action="update") == [(3, "review")]
    assert life.confirm(hour=1) == []
    assert life.confirm(hour=2) == [(4, "confirmed")]
    assert life.learnt.reason == "cough"


def test_a_confirmation_of_a_superseded_revision_is_rejected(life):
    life.order()
    life.order("cough", action="update")
    assert life.confirm(revision=1) == []
    assert "changed since revision 1" in life.cause
    assert life.learnt is None


def test_a_retraction_reopens_review_and_no_older_confirmation_comes_back(life):
    life.order()
    life.confirm("urogram", hour=1)
    assert life.confirm(None, hour=3) == [(3, "review")]
    assert life.state.suggestion.protocol == "stone"
    assert life.confirm("urogram", hour=1) == life.confirm("other", hour=2) == []
    assert (life.learnt.protocol, life.learnt.reason) == (None, "")


def test_an_imported_precedent_can_be_relabelled(life):
    life.state = OrderState(order_id="old")
    life.confirm("urogram")
    assert (life.learnt.reason, life.learnt.protocol) == ("flank pain", "urogram")


def test_a_choice_under_a_hold_is_an_exception(life):
    life.order(patient={"egfr": 15})
    life.confirm("unenhanced")
    assert life.learnt.exception


def test_a_misspelt_protocol_is_rejected_and_not_learnt():
    life = Life(catalogue=Catalogue(entries=(Entry(protocol="stone"),)))
    life.order()
    assert life.confirm("stoen") == []
    assert "not in the catalogue" in life.cause
    assert life.learnt is None


def test_a_verdict_revises_once_and_its_outcome_is_recorded_for_both_models(life):
    life.order()
    assert life.verdict(life.steps[-1].escalation.revision) == [(2, "review")]
    assert life.state.suggestion.source == "chain"
    assert life.steps[-1].escalation is None
    assert life.verdict(1) == []
    life.confirm(revision=2)
    assert (life.learnt.shown.chain, life.learnt.shown.by("").chain) == ("chain-v", "")


@pytest.mark.parametrize(
    "since",
    [
        lambda life: life.order("flank pain again", action="update"),
        lambda life: life.order("", action="cancel"),
        lambda life: life.confirm(),
        lambda life: life.classifier.learn([row("old", "flank pain", "corrected", 5)]),
    ],
)
def test_a_late_verdict_overrides_nothing(life, since):
    life.order()
    since(life)
    assert life.verdict(1) == []


def test_a_verdict_never_overrides_an_assignment():
    life = Life(auto=True)
    life.order()
    assert life.verdict(1) == []


@given(st.permutations([(1, "a"), (2, None), (3, "b"), (4, "c"), None]))
def test_the_latest_confirmed_at_wins_in_any_arrival_order(arrivals):
    life = Life()
    for each in arrivals:
        life.confirm(each[1], hour=each[0]) if each else life.order()
    assert (life.state.status, life.state.suggestion.protocol, life.learnt.protocol) == (
        "confirmed",
        "c",
        "c",
    )


def test_a_strict_confirmation_is_refused_after_any_news_but_a_new_suggestion(life):
    life.order()
    life.classifier.learn([row("old", "flank pain", "corrected", 5)])
    assert life.send(request="reconsider") == [(2, "review")]
    assert life.send(request="reconsider") == []
    assert life.confirm(revision=1, strict=True, reviewer="r1") == [(3, "confirmed")]
    assert life.confirm("other", revision=2, strict=True) == []
    assert life.cause == "r1 has confirmed it"
    assert life.confirm(None, revision=3, strict=True) == [(4, "review")]
    life.order("", action="cancel")
    assert life.confirm(revision=4, strict=True) == []
    assert life.learnt.protocol is None


def test_mending_a_precedent_leaves_the_exam_alone(life):
    life.order()
    life.confirm()
    for protocol in ("other", None):
        assert life.confirm(protocol, precedent_only=True) == []
        assert (life.learnt.protocol, life.steps[-1].assignment) == (protocol, None)
    assert life.state.suggestion.protocol == "stone"


def test_only_a_closed_order_expires_and_its_revisions_still_rise(life):
    life.order()
    life.now += timedelta(days=10)
    life.send(request="expire")
    assert not life.state.is_blank
    life.confirm()
    life.now += timedelta(days=10)
    life.send(request="expire")
    assert life.state.is_blank
    life.state = OrderState(order_id="A")
    assert life.order("cough", action="update") == [(3, "review")]


MOVES = [
    lambda life: life.order(),
    lambda life: life.order("cough", action="update"),
    lambda life: life.order("fever", action="update"),
    lambda life: life.order("", action="cancel"),
    lambda life: life.confirm("a"),
    lambda life: life.confirm("b", revision=1),
    lambda life: life.confirm("c", reason="cough"),
    lambda life: life.confirm(None),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(MOVES), max_size=7))
def test_revisions_rise_by_one_and_redelivery_changes_nothing(moves):
    life = Life()
    published = [each for move in moves for each in move(life)]
    assert [revision for revision, _ in published] == list(range(1, len(published) + 1))
    assert "withdrawn" not in [status for _, status in published[:-1]]
    for step in list(life.steps):
        assert life.apply(step.event) == []
        assert life.steps[-1].precedent is None
