"""The paper's formulas, against figures worked by hand and a plain rewrite."""

import numpy as np
import pytest
from helpers import ask, row, taught

from protocall import Settings, View
from protocall.indexing.aggregators.bayes import Bayes
from protocall.indexing.aggregators.borda import Borda
from protocall.indexing.aggregators.mis import InverseVariance
from protocall.indexing.aggregators.multi_index import Lists
from protocall.indexing.aggregators.winners import protocol_scores, voters
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.transform import on_grid
from protocall.models.loading import load_encoder

LISTS = Lists(
    scores=np.array([[0.9, 0.5, 0.3], [0.1, 0.4, 0.6]]),
    listed=np.array([[True, True, False], [False, True, True]]),
    variances=np.array([0.04, 0.01]),
)


def fused(kind):
    return kind(None, [], Settings(neighbours=4), None).fuse(LISTS)


def test_mis_weighs_by_inverse_variance_and_scores_the_absent_zero():
    assert fused(InverseVariance) == pytest.approx([22.5 / 125, (12.5 + 40) / 125, 60 / 125])


def test_borda_gives_a_point_less_for_each_place():
    assert fused(Borda) == pytest.approx([4 / 8, 6 / 8, 4 / 8])


def test_bayes_multiplies_likelihoods():
    ratios = np.exp([4.5 + 4, 2.5 + 4, 2.5 + 6])
    assert fused(Bayes) == pytest.approx(ratios / ratios.sum())


@pytest.mark.parametrize(
    ("options", "count", "winner"),
    [
        ({"winner": "top1"}, 1, 0),
        ({"winner": "vote", "votes": 7}, 7, 2),
        ({"winner": "vote", "votes": 2}, 2, 0),
        ({"winner": "deviation", "deviations": 1}, 3, 1),
        ({"winner": "percentile", "percentile": 75}, 3, 1),
        ({"winner": "elbow"}, 3, 1),
    ],
)
def test_each_winner_rule_picks_its_voters(options, count, winner):
    scores = np.array([0.9, 0.88, 0.86, 0.3, 0.28, 0.26, 0.24, 0.22, 0.2, 0.18])
    shares = np.eye(3)[[0, 1, 1, 2, 2, 2, 2, 2, 2, 2]]
    settings = Settings(method="mis", **options)
    assert voters(scores, settings) == count
    assert protocol_scores(scores, shares, settings).argmax() == winner


def test_mis_picks_what_a_plain_rewrite_of_the_paper_picks(history, orders):
    views = [View(name=f, prompt=f"{{{f}}}", encoder="minilm") for f in ("reason", "procedure")]
    history = list(
        {e.case: e for e in history if not taught([]).holds.for_patient(e, None)}.values()
    )
    total = 0
    for view in views:
        old, new = (
            on_grid(Embeddings({}, []).of(load_encoder(view), view.render([e.case for e in rows])))
            for rows in (history, orders)
        )
        scores = new @ old.T
        total += np.maximum(scores, 0) / scores.var(1, keepdims=True)
    suggestions = taught(
        history, method="mis", views=views, neighbours=1000, quantise=False
    ).suggest(orders)
    assert [s.candidates[0].protocol for s in suggestions] == [
        history[i].protocol for i in total.argmax(1)
    ]


def test_a_views_threshold_removes_weak_candidates():
    rows = [row(1, "left flank pain", "stone"), row(2, "chest pain and cough at night", "chest")]
    for threshold, cited in [(0.0, ["1", "2"]), (0.5, ["1"])]:
        views = [View(name="words", encoder="word", threshold=threshold)]
        suggestion = ask(taught(rows, method="mis", views=views), "flank pain")
        assert [each.order_id for each in suggestion.precedents] == cited


def test_iea_reduces_the_joined_views_to_the_dimensions_asked_for(history):
    joint = taught(history, method="iea", iea_dimensions=32).parameters.tuning.joint
    assert joint.components.shape == (32, 4 * 1024)
