from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from helpers import ask, row, taught

from protocall.domain.catalogue import Catalogue, Entry
from protocall.indexing.automation import Outcome, Policy

NOW = datetime.now(UTC)
CATALOGUE = Catalogue(
    entries=(
        Entry(protocol="liver", modality="CT", contrast=True),
        Entry(protocol="head", modality="CT", contrast=False),
        Entry(protocol="knee", modality="MR", contrast=False),
    )
)
REASONS = {"liver": "cirrhosis screening", "head": "fall with head strike", "knee": "torn meniscus"}
CLEAR = {
    "age": 50,
    "egfr": 90,
    "egfr_at": NOW.date(),
    "contrast_allergy": False,
    "pregnant": False,
    "implant": False,
}


def outcomes(protocol, right, confidence=0.99):
    return [Outcome(NOW, protocol, confidence, bool(each)) for each in right]


def test_too_little_evidence_means_no_automation():
    assert not Policy.earned(outcomes("a", [True] * 60), 0.97).allows("a", 1)
    assert Policy.earned(outcomes("a", [True] * 150), 0.97).allows("a", 1)


def test_a_common_protocols_record_carries_neither_a_short_nor_a_poor_one():
    poor = outcomes("poor", np.arange(200) % 12 != 0)
    mixed = [
        each for n, weak in enumerate(poor) for each in (weak, *outcomes("common", [True] * 15))
    ]
    policy = Policy.earned([*mixed, *outcomes("short", [True] * 8)], 0.97)
    assert policy.protocols == {"common"}


def test_automation_backs_off_when_precision_falls_and_returns_when_it_is_earned_again():
    record = outcomes("a", [True] * 3000) + [
        each for n in range(30) for each in outcomes(f"b{n}", [n % 3 != 0])
    ]
    assert not Policy.earned(record, 0.97).allows("a", 1)
    assert Policy.earned(record + outcomes("a", [True] * 200), 0.97).allows("a", 1)


@pytest.mark.parametrize("power", [1, 1.5], ids=["calibrated", "overconfident"])
def test_the_threshold_holds_its_precision_nineteen_times_in_twenty(power):
    dice, precisions = np.random.default_rng(0), []
    confidence = dice.beta(6, 0.4, size=100_000).round(4)
    chance = confidence**power
    for _ in range(200):
        seen = dice.integers(len(chance), size=3000)
        pairs = zip(confidence[seen], dice.random(3000) < chance[seen], strict=True)
        threshold = Policy.earned([Outcome(NOW, "a", *pair) for pair in pairs], 0.97).threshold
        precisions.append(chance[confidence >= min(threshold, 1)].mean())
    assert np.mean(np.array(precisions) >= 0.97) >= 0.95
    assert np.median(precisions) < 0.985


def proven(field="reason", **options):
    rows = [
        {
            "order_id": f"{name}{n}",
            field: f"{reason} {n}",
            "protocol": name,
            "confirmed_at": NOW - timedelta(hours=n),
            "shown": {"protocol": name, "confidence": 0.9},
        }
        for name, reason in REASONS.items()
        for n in range(60)
    ]
    return taught(rows, **{"catalogue": CATALOGUE, "auto_precision": 0.97} | options)


def verdict(classifier, protocol, **changes):
    fields = {
        "modality": CATALOGUE.find(protocol).modality,
        "patient": CLEAR | changes.pop("facts", {}),
    }
    suggestion = ask(classifier, REASONS[protocol], **fields | changes)
    assert suggestion.protocol == protocol
    return suggestion.status, [hold.rule for hold in suggestion.holds]


def test_automation_is_off_by_default():
    assert verdict(proven(auto_precision=None), "liver") == ("review", [])


@pytest.mark.parametrize(
    ("protocol", "changes", "holds"),
    [
        ("liver", {}, []),
        ("liver", {"facts": {"egfr": 25}}, ["low-egfr"]),
        ("liver", {"facts": {"contrast_allergy": True}}, ["contrast-allergy"]),
        ("head", {"facts": {"egfr": 25, "contrast_allergy": True, "implant": True}}, []),
        ("head", {"facts": {"pregnant": True}}, ["pregnancy"]),
        ("head", {"facts": {"age": 9}}, ["child"]),
        ("knee", {"facts": {"implant": True}}, ["implant"]),
        ("knee", {"facts": {"implant": None}}, ["missing-facts"]),
        ("liver", {"facts": {"egfr": None}}, ["missing-facts"]),
        ("liver", {"patient": None}, ["missing-facts"]),
        ("liver", {"facts": {"egfr_at": date(2020, 1, 1)}}, ["old-egfr"]),
        ("liver", {"facts": {"egfr_at": date(2999, 1, 1)}}, ["old-egfr"]),
        ("liver", {"facts": {"egfr_at": None}}, ["old-egfr"]),
        ("liver", {"modality": ""}, ["no-modality"]),
    ],
)
def test_holds_override_any_confidence_and_fail_closed(protocol, changes, holds):
    assert verdict(proven(), protocol, **changes) == ("review" if holds else "auto", holds)


def test_an_exam_is_never_automatic_without_a_catalogue():
    assert verdict(proven(catalogue=None), "liver") == ("review", ["no-catalogue-entry"])


def test_holds_can_be_configured():
    classifier = proven(holds={"min_egfr": 20, "disabled": ["child"]})
    assert verdict(classifier, "liver", facts={"egfr": 25, "age": 9}) == ("auto", [])


def test_a_site_can_list_the_protocols_allowed():
    classifier = proven(auto_protocols=["Head"])
    assert [verdict(classifier, name)[0] for name in ("head", "liver")] == ["auto", "review"]


def test_plain_text_has_no_holds_and_a_fixed_unmarked_share_is_still_reviewed():
    classifier = proven("text", catalogue=None)
    asked = [{"order_id": str(n), "text": REASONS["liver"]} for n in range(1000)]
    suggestions = classifier.suggest(asked)
    audited = [each for each in suggestions if each.status == "review"]
    assert 25 <= len(audited) <= 80
    assert len({each.model_dump_json(exclude={"order_id", "status"}) for each in suggestions}) == 1
    assert classifier.suggest(asked) == suggestions


def test_a_history_with_no_record_of_what_was_shown_earns_and_loses_automation():
    rows = [
        {"order_id": f"{name}{n}", "text": f"{reason} {n}", "protocol": name, "confirmed_at": NOW}
        for name, reason in REASONS.items()
        for n in range(150)
    ]
    classifier = taught(rows, auto_precision=0.97, refits=False)
    asked = [{"order_id": "asked", "text": f"{REASONS['liver']} 7"}]
    assert classifier.suggest(asked)[0].status == "auto"
    later = NOW + timedelta(days=1)
    classifier.learn(
        row(n, f"{REASONS['liver']} case {n}", f"other {n}", confirmed_at=later) for n in range(12)
    )
    assert classifier.suggest(asked)[0].status == "review"
