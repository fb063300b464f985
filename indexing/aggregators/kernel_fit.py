"""Fits the view weights and the ridge by the log loss of leave-one-out scores."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from protocall.indexing.aggregators.base import Tuning
from protocall.indexing.aggregators.inverse import inverse_root
from protocall.indexing.core import drawn
from protocall.indexing.corpus import Corpus
from protocall.indexing.rounding import rounded
from protocall.indexing.sketch_index import CENTROID_SAMPLE, fit_centroids
from protocall.indexing.view_index import ViewIndex
from protocall.models.encoder import Array

SAMPLE = 1200
TOTAL_WEIGHT, RIDGE, SHARPNESS = 1.5, 0.15, 10.0
LOWEST_RIDGE = 0.02
PRIOR_SPREAD = 1.0


def fit_kernel(corpus: Corpus, views: list[ViewIndex]) -> Tuning:
    """A prior on each logarithm keeps a short history near the defaults."""
    cases = corpus.sample(SAMPLE)
    names = corpus.name_rows[corpus.name_rows >= 0]
    rows = np.concatenate([cases, names])
    count = len(views)
    prior = np.log([TOTAL_WEIGHT / max(count, 1)] * count + [RIDGE, SHARPNESS])
    best = prior
    if len(cases) > 1 and len(names) > 1:
        gaps = np.stack([view.similarity(view.stored(rows), rows) - 1 for view in views])
        best = optimize.minimize(
            _loss,
            prior,
            args=(prior, gaps, corpus.shares[rows].astype(np.float64), len(cases)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-7, 2)] * count + [(np.log(LOWEST_RIDGE), 2), (0, 4)],
            options={"maxiter": 25, "ftol": 1e-4},
        ).x
    *weights, ridge, _ = rounded(np.exp(best))
    weighted, centroids = list(zip(map(np.float32, weights), views, strict=True)), None
    if corpus.archive:
        history = corpus.history
        centroids = fit_centroids(weighted, len(history.lessons), drawn(history, CENTROID_SAMPLE))
    by_name = {view.view.name: weight for view, weight in zip(views, weights, strict=True)}
    return Tuning(weights=by_name, ridge=ridge, centroids=centroids)


def _loss(
    logs: Array, prior: Array, gaps: Array, targets: Array, scored: int
) -> tuple[float, Array]:
    """The loss over the first `scored` rows, and its gradient."""
    weights, (ridge, sharpness) = np.exp(logs[:-2]), np.exp(logs[-2:])
    kernel = np.exp(np.tensordot(weights.astype(np.float32), gaps, 1))
    root = inverse_root(kernel + ridge * np.eye(len(kernel)))
    inverse = root.T @ root
    solved, diagonal = inverse @ targets, inverse.diagonal()[:, None]
    scores = targets - solved / diagonal
    log_odds = log_softmax(sharpness * scores, axis=1)
    by_scores = sharpness * (np.exp(log_odds) - targets)
    by_scores[scored:] = 0
    by_diagonal = (by_scores * solved / diagonal**2).sum(1).astype(np.float32)
    single = inverse.astype(np.float32)
    by_kernel = (inverse @ (by_scores / diagonal)) @ solved.T - (single * by_diagonal) @ single
    by_weights = gaps.reshape(len(gaps), -1) @ (by_kernel * kernel).astype(np.float32).ravel()
    gradient = np.r_[weights * by_weights, ridge * by_kernel.trace(), (by_scores * scores).sum()]
    drift = (logs - prior) / PRIOR_SPREAD
    loss = drift @ drift / 2 - (log_odds * targets)[:scored].sum()
    return loss / scored, (gradient + drift / PRIOR_SPREAD) / scored
