"""Fits a chain's decision to its held-out answers."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from protocall.domain.training import Decision
from protocall.models import ensemble
from protocall.models.encoder import Array

SPREAD = 0.25


def fit_decision(
    logs: Array, alphas: Sequence[float], truth: Array, decision: Decision
) -> list[float]:
    """Positive coefficients, drawn towards an even share, since few rows are held out."""
    features = ensemble.features(logs, alphas, decision)
    count, rows = features.shape[2], np.arange(len(truth))
    scale = 4 if decision == "vote" else 1
    even = np.full(count, scale / count)

    def loss(coefficients: Array) -> float:
        prior = np.square((coefficients - even) / (SPREAD * scale)).sum() / 2
        return float(prior - log_softmax(features @ coefficients, axis=1)[rows, truth].sum())

    best = optimize.minimize(loss, even, bounds=[(0.01, None)] * count).x
    return [round(float(each), 4) for each in best]
