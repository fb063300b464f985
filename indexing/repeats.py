"""An order that repeats a precedent exactly: its own labels against what its neighbours say."""

import numpy as np
from scipy import optimize

from protocall.domain.orders import Case
from protocall.indexing.corpus import Corpus
from protocall.indexing.rounding import rounded
from protocall.models.encoder import Array

USUAL_WEIGHT = 0.3
# Below 1, so that one confirmation decides its own case, and no fix has to be made twice.
HIGHEST_WEIGHT = 0.9
# Where near copies agree with each other, it takes two: one stray label does not flip them.
SETTLED_WEIGHT = 1.5


def fit_weight(counts: Array, probabilities: Array) -> float:
    """How many labels the neighbours' answer is worth, judged by predicting each repeat."""
    repeated = counts.sum(1) > 1.5
    counts, probabilities = counts[repeated], probabilities[repeated]
    others = counts.sum(1, keepdims=True) - 1

    def loss(weight: float) -> float:
        chance = (np.maximum(counts - 1, 0) + weight * probabilities) / (others + weight)
        prior = np.log(weight / USUAL_WEIGHT) ** 2 / 2
        return float(prior - (counts * np.log(chance + 1e-9)).sum())

    return rounded([optimize.minimize_scalar(loss, bounds=(0.02, HIGHEST_WEIGHT)).x])[0]


def blend(
    corpus: Corpus,
    case: Case,
    near: Array,
    similarity: Array,
    probabilities: Array,
    allowed: Array,
    weight: float,
) -> Array:
    [shares], [repeats] = corpus.labels_of([case])
    counts = shares * repeats * allowed
    agreeing = corpus.shares[near, probabilities.argmax()] * corpus.repeats[near]
    settled = float(np.exp(20 * (similarity.astype(np.float64) - 1)) @ agreeing)
    weight = min(SETTLED_WEIGHT, weight + settled)
    return np.asarray((counts + weight * probabilities) / (counts.sum() + weight))
