import random

import numpy as np
import pytest
from helpers import ask, row, taught
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from protocall import View
from protocall.deploy import sample
from protocall.indexing.aggregators.inverse import RidgeSolution, inverse_root
from protocall.indexing.aggregators.kernel_fit import _loss

SIGNS = ["cirrhosis", "hepatitis B", "hepatitis C", "rising AFP", "fatty liver", "prior ablation"]
ASKS = ["HCC screening", "screen for HCC", "HCC surveillance", "evaluate for HCC"]
EXTRAS = ["", "annual", "six month", "routine", "transplant list", "outpatient", "repeat", "urgent"]
LIVER = {"procedure": "CT ABDOMEN W CONTRAST"}


@given(st.integers(0, 2**32))
def test_updates_give_the_solution_of_a_fresh_solve(seed):
    dice = np.random.default_rng(seed)
    points = dice.normal(size=(160, 8))
    matrix = np.exp(points @ points.T / 40) + 0.1 * np.eye(160)
    targets = np.eye(3)[dice.integers(3, size=160)]
    solution = RidgeSolution(matrix[:150, :150].copy(), targets[:150])
    solution.add(matrix[150:155, :155], targets[150:155])
    solution.remove(gone := dice.choice(155, 4, replace=False))
    solution.add(matrix[155:], targets[155:])
    live = np.setdiff1d(np.arange(160), gone)
    targets[live[:3]] = [0.5, 0.5, 0]
    solution.relabel(live[:3], targets[live[:3]])
    assert solution.weights[live] == pytest.approx(
        np.linalg.solve(matrix[live][:, live], targets[live]), abs=1e-8
    )
    rest = live[1:]
    without = matrix[live[0], rest] @ np.linalg.solve(matrix[rest][:, rest], targets[rest])
    assert solution.held_out(live[:1])[0] == pytest.approx(without, abs=1e-8)


def test_the_inverse_root_of_a_matrix_of_several_panels():
    points = np.random.default_rng(0).normal(size=(1001, 40))
    matrix = points @ points.T + np.eye(1001)
    assert abs(inverse_root(matrix.copy()) @ np.linalg.cholesky(matrix) - np.eye(1001)).max() < 1e-8


def test_the_fit_follows_the_true_gradient():
    dice = np.random.default_rng(0)
    points = dice.normal(size=(2, 30, 5))
    points /= np.linalg.norm(points, axis=2, keepdims=True)
    rest = (
        np.zeros(4),
        points @ points.transpose(0, 2, 1) - 1,
        np.eye(3)[dice.integers(3, size=30)],
        25,
    )
    logs = np.array([0.2, -0.5, -1.0, 1.5])
    assert _loss(logs, *rest)[1] == pytest.approx(
        approx_fprime(logs, lambda x: _loss(x, *rest)[0], 1e-3), abs=3e-3
    )


def test_a_random_view_is_given_little_weight():
    dice = random.Random(0)
    rows = [
        each.model_copy(update={"procedure": " ".join(map(str, dice.choices(range(30), k=5)))})
        for each in sample.orders(600)
    ]
    views = [
        View(name="useful", encoder="char"),
        View(name="random", encoder="word", prompt="{procedure}"),
    ]
    weights = taught(rows, views=views).parameters.tuning.weights
    assert weights["random"] < weights["useful"] / 5


def test_exact_repeats_neither_flatter_the_fit_nor_crowd_the_neighbours(history):
    copies = [history[0].model_copy(update={"order_id": f"copy{n}"}) for n in range(200)]
    plain, repeated = taught(history), taught([*history, *copies])
    assert repeated.parameters.tuning == plain.parameters.tuning
    assert repeated.parameters.stages[0].calibration == plain.parameters.stages[0].calibration
    [suggestion] = repeated.suggest(history[:1])
    assert len({(each.reason, each.procedure) for each in suggestion.precedents}) == 5


def test_a_repeat_with_mixed_labels_gets_their_proportions(history):
    mixed = [row(n, "belly trouble", "a" if n % 10 < 7 else "b", n) for n in range(100)]
    assert ask(taught([*history, *mixed]), "belly trouble").confidence == pytest.approx(
        0.7, abs=0.02
    )


def liver_reasons(count, seed):
    dice = random.Random(seed)
    return [
        f"{dice.choice(SIGNS)}, {dice.choice(ASKS)} {dice.choice(EXTRAS)}" for _ in range(count)
    ]


@pytest.fixture(params=["varied", "identical"])
def reasons(request):
    return (
        liver_reasons(240, 1) if request.param == "varied" else ["cirrhosis, HCC screening"] * 240
    )


@pytest.fixture
def settled(reasons, history):
    others = [each for each in history if "liver" not in each.protocol]
    old = [row(n, reason, "old", n, **LIVER) for n, reason in enumerate(reasons[:200])]
    return taught([*others, *old], preset="default")


def relabel(classifier, reasons, protocol, hour, **fields):
    rows = [
        row(f"{protocol}{hour + n}", r, protocol, hour + n, **LIVER, **fields)
        for n, r in enumerate(reasons)
    ]
    classifier.learn(rows)


def share(classifier, reasons, protocol):
    return np.mean([ask(classifier, reason, **LIVER).protocol == protocol for reason in reasons])


def test_five_confirmations_outweigh_two_hundred_older_ones(settled, reasons, orders):
    unrelated = [each for each in orders if "liver" not in each.protocol]
    relabel(settled, reasons[200:205], "new", 1000)
    assert share(settled, reasons[210:], "new") >= 0.9
    assert "new" in {each.protocol for each in ask(settled, reasons[210], **LIVER).precedents}
    assert not [each for each in settled.suggest(unrelated) if each.protocol == "new"]


def test_one_stray_label_flips_nothing(settled, reasons):
    relabel(settled, reasons[200:201], "stray", 1000)
    assert share(settled, reasons[200:], "old") == 1


def test_a_stray_label_does_not_undo_a_change(settled, reasons):
    relabel(settled, reasons[200:208], "new", 1000)
    relabel(settled, reasons[208:209], "old", 2000)
    assert share(settled, reasons[210:], "new") >= 0.9


def test_practice_can_change_back(settled, reasons):
    relabel(settled, reasons[200:220], "new", 1000)
    relabel(settled, reasons[220:225], "old", 2000)
    assert share(settled, reasons[225:], "old") >= 0.9


def test_labels_that_arrive_late_but_are_dated_early_change_nothing(settled, reasons):
    relabel(settled, reasons[200:205], "new", -1000)
    assert share(settled, reasons[210:], "old") >= 0.9


@pytest.mark.parametrize(
    "why", [{"exception": True}, {"patient": {"egfr": 20}}, {"patient": {"age": 7}}]
)
def test_choices_made_for_one_patient_never_become_the_rule(settled, reasons, why):
    relabel(settled, reasons[200:230], "special", 1000, **why)
    assert share(settled, reasons[200:], "old") == 1


def test_a_burst_of_a_neighbouring_kind_is_no_change_of_practice(settled, reasons):
    burst = [
        "adrenal nodule",
        "adrenal mass washout",
        "left adrenal adenoma",
        "adrenal lesion",
        "adrenal incidentaloma",
    ]
    relabel(settled, burst, "adrenal", 1000)
    assert share(settled, reasons[210:], "old") == 1


def test_a_history_entered_one_protocol_at_a_time_loses_no_accuracy(history, orders):
    def right(rows):
        pairs = zip(taught(rows).suggest(orders), orders, strict=True)
        return sum(s.candidates[0].protocol == o.protocol for s, o in pairs)

    by_protocol = sorted(history, key=lambda each: each.protocol)
    dated = [
        e.model_copy(update={"confirmed_at": d.confirmed_at})
        for e, d in zip(by_protocol, history, strict=True)
    ]
    assert right(dated) >= right([e.model_copy(update={"confirmed_at": None}) for e in history]) - 1
