"""Boosting's arithmetic: the paper's equation 3 as written, and its repair."""

import numpy as np

from protocall.domain.training import TrainingSettings
from protocall.models.encoder import Array


def weighted_error(weights: Array, wrong: Array) -> float:
    return float(weights[wrong].sum() / weights.sum())


def alpha(error: float, classes: int) -> float:
    """The paper leaves an error of 0 undefined, though a fine-tuned model often reaches it."""
    error = min(max(error, 1e-10), 1 - 1e-10)
    return float(np.log((1 - error) / error) + np.log(classes - 1))


def reweighted(weights: Array, wrong: Array, alpha: float, settings: TrainingSettings) -> Array:
    if settings.rule == "paper":
        moved = weights * np.exp(np.where(wrong, alpha, -alpha))
        return np.asarray(moved / moved.sum())
    # A share of SAMME's step, which is half of the paper's.
    moved = weights * np.exp(settings.shrinkage * max(alpha, 0) * wrong)
    return _capped(moved / moved.sum(), settings.weight_cap / len(weights))


def counts(weights: Array, random: np.random.Generator) -> Array:
    """Whole numbers of copies, in proportion to the weights and as many as there are rows."""
    edges = np.floor(
        np.cumsum(weights / weights.sum()) * len(weights) + random.uniform(0.001, 0.999)
    )
    return np.asarray(np.diff(edges, prepend=0), int)


def _capped(weights: Array, cap: float) -> Array:
    while (weights > cap * (1 + 1e-9)).any():
        free = weights < cap
        weights = np.where(free, weights * (1 - cap * (~free).sum()) / weights[free].sum(), cap)
    return weights
