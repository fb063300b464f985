import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocall import Settings, SettingsError
from protocall.domain.orders import Case
from protocall.domain.training import TrainingSettings
from protocall.models import ensemble
from protocall.models.chain_format import Link
from protocall.models.prompts import Prompter, instruction
from protocall.training import rule

PAPER = TrainingSettings(preset="paper")


def test_the_papers_rule_on_a_worked_example():
    """Five rows and three classes. The first learner misses row 0, and the second row 1."""
    weights, wrong = np.full(5, 0.2), np.arange(5) == 0
    assert rule.weighted_error(weights, wrong) == pytest.approx(0.2)
    alpha = rule.alpha(0.2, 3)
    assert alpha == pytest.approx(np.log(4 * 2))
    weights = rule.reweighted(weights, wrong, alpha, PAPER)
    assert weights == pytest.approx(np.array([64, 1, 1, 1, 1]) / 68)
    error = rule.weighted_error(weights, np.arange(5) == 1)
    assert (error, rule.alpha(error, 3)) == pytest.approx((1 / 68, np.log(67 * 2)))


def test_the_papers_rule_degenerates_and_the_repair_does_not():
    weights, wrong = np.full(1000, 1e-3), np.arange(1000) < 100
    alpha = rule.alpha(0.1, 23)
    assert rule.reweighted(weights, wrong, alpha, PAPER)[wrong].sum() == pytest.approx(
        0.9998, abs=1e-4
    )
    assert 0.2 < rule.reweighted(weights, wrong, alpha, TrainingSettings())[wrong].sum() <= 0.4


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_weights_stay_a_distribution_under_the_cap_and_counts_follow_them(seed, shrinkage):
    dice, weights = np.random.default_rng(seed), np.full(50, 0.02)
    for _ in range(5):
        wrong = dice.random(50) < dice.random()
        alpha = rule.alpha(rule.weighted_error(weights, wrong), 20)
        weights = rule.reweighted(weights, wrong, alpha, TrainingSettings(shrinkage=shrinkage))
        assert weights.sum() == pytest.approx(1)
        assert weights.max() <= 4 * 0.02 + 1e-9
    counts = rule.counts(weights, dice)
    assert counts.sum() == 50
    assert abs(counts - 50 * weights).max() < 1


@pytest.mark.parametrize(
    ("decision", "coefficients", "winner"),
    [("vote", [4], 0), ("last", [1], 1), ("pool", [1, 1, 1], 2)],
)
def test_each_decision_picks_its_own_winner(decision, coefficients, winner):
    logs = np.log([[[0.5, 0.1, 0.4], [0.1, 0.5, 0.4], [0.1, 0.5, 0.4]]])
    links = [Link(name="", alpha=alpha, coefficients=coefficients) for alpha in (3, 1, 1)]
    assert ensemble.decide(logs, links, decision).argmax() == winner


def letters(texts, special_tokens):
    return [[*b"<" * special_tokens, *text.encode(), *b">" * special_tokens] for text in texts]


@given(st.integers(0, 400))
def test_truncation_cuts_only_the_middle_of_the_order(length):
    words = instruction(
        TrainingSettings(task="SENTIMENT"), ["bad", "good"], [(Case("fine", ""), "good")]
    )
    [prompt] = Prompter(letters, words, 220).build(
        [Case(f"start{'x' * length}end", "")], [(("bad", 0.125),)]
    )
    text = bytes(prompt.tokens).decode()
    assert len(text) <= 220
    assert text.startswith(
        "<Classify the SENTIMENT of the INPUT, and assign an accuracy label from ['bad', 'good'].\n"
        "INPUT: fine\nLABEL: good\nINPUT: start"
    )
    assert text.endswith("end\nEarlier: bad, error 0.12\nLABEL:>")
    assert text[prompt.text.start : prompt.text.stop].replace("x", "") == " startend"


def test_a_prompt_with_no_room_for_the_order_is_an_error():
    with pytest.raises(SettingsError, match="max_tokens"):
        Prompter(letters, "x" * 100, 110).build([Case("pain", "")], [()])


def test_the_paper_preset_holds_the_papers_settings_under_any_override():
    training = Settings.load(training={"preset": "paper", "learners": 2}).changed(window=5).training
    assert (training.learners, training.batch, training.micro_batch, training.epochs) == (
        2,
        128,
        8,
        10,
    )
    assert (training.rule, training.decision, training.retrieval) == ("paper", "last", False)
