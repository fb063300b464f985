"""From an aggregator's evidence to probabilities, fitted on held-out answers."""

import math
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import logit

from protocall.domain.records import Record
from protocall.indexing.aggregators.base import Belief
from protocall.indexing.rounding import rounded
from protocall.models.compiled import compiled
from protocall.models.encoder import Array

TINY = 1e-9


class Calibration(Record):
    """A softmax over the protocols and "none of these", so probabilities sum to less than 1."""

    coefficients: list[float]
    slope: float = 1
    shift: float = 0
    """Platt scaling of the first candidate, which is the probability that people act on."""

    @classmethod
    def fit(
        cls, beliefs: tuple[Belief, ...], features: Array, allowed: Array, shares: Array
    ) -> Self:
        """A share in a protocol that is not allowed counts for "none of these"."""
        means, spreads = np.array([belief[:2] for belief in beliefs], float).T
        targets = np.column_stack([shares * allowed, (shares * ~allowed).sum(1)])

        def loss(scaled: Array) -> tuple[float, Array]:
            logs = _log_probabilities(means + spreads * scaled, features, allowed)
            errors = np.exp(logs) - targets
            gradient = np.append(np.tensordot(features, errors[:, :-1], 2), errors[:, -1].sum())
            fit = -(logs[targets > 0] @ targets[targets > 0])
            return fit + scaled @ scaled / 2, gradient * spreads + scaled

        bounds = [
            (None if lowest is None else (lowest - mean) / spread, None)
            for mean, spread, lowest in beliefs
        ]
        best = optimize.minimize(loss, 0 * means, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(coefficients=rounded(means + spreads * best)).rescaled(features, allowed, shares)

    def rescaled(self, features: Array, allowed: Array, shares: Array) -> Self:
        """With the Platt scaling fitted afresh, on these answers."""
        plain = np.exp(_log_probabilities(np.array(self.coefficients), features, allowed)[:, :-1])
        first, answered = plain.max(1, initial=0), plain.any(1)
        right = (shares * (plain == first[:, None])).max(1, initial=0)
        log_odds = logit(np.clip(first[answered], TINY, 1 - TINY))
        slope, shift = _platt(log_odds, right[answered])
        return self.model_copy(update={"slope": slope, "shift": shift})

    def probabilities(self, features: Array, allowed: Array) -> Array:
        logs = _log_probabilities(np.array(self.coefficients), features, allowed)
        return _scaled(np.exp(logs[:, :-1]), float(self.slope), float(self.shift))


@compiled
def _scaled(plain: Array, slope: float, shift: float) -> Array:
    """Scale the first candidate. The others share what is left, and never overtake it."""
    for row in plain:
        first, tied = 0.0, 1
        for chance in row:
            first, tied = (chance, 1) if chance > first else (first, tied + (chance == first))
        odds = min(max(first, TINY), 1 - TINY)
        scaled = min(1 / (1 + math.exp(-shift) * ((1 - odds) / odds) ** slope), 1 / tied)
        rest = min((1 - tied * scaled) / (1 - tied * first + TINY), scaled / (first + TINY))
        for column, chance in enumerate(row):
            row[column] = scaled if chance == first > 0 else chance * rest
    return plain


def _platt(log_odds: Array, right: Array) -> list[float]:
    def loss(line: Array) -> float:
        scaled = line[0] * log_odds + line[1]
        prior = np.square((line - [1, 0]) / 0.25).sum() / 2
        return float(prior + (np.logaddexp(0, scaled) - right * scaled).sum())

    return rounded(optimize.minimize(loss, [1, 0], bounds=[(0.1, None), (None, None)]).x)


def _log_probabilities(coefficients: Array, features: Array, allowed: Array) -> Array:
    scores = _scores(coefficients, np.ascontiguousarray(features), allowed)
    return np.asarray(scores - np.log(np.exp(scores).sum(1, keepdims=True)))


@compiled
def _scores(coefficients: Array, features: Array, allowed: Array) -> Array:
    """Less each row's highest. The last column is for "none of these"."""
    count, width = allowed.shape
    scores = np.zeros((count, width + 1))
    for query, row in enumerate(scores):
        for feature in range(len(features)):
            for column in range(width):
                row[column] += coefficients[feature] * features[feature, query, column]
        row[width] = highest = coefficients[-1]
        for column in range(width):
            row[column] = row[column] if allowed[query, column] else -np.inf
            highest = max(highest, row[column])
        for column in range(width + 1):
            row[column] -= highest
    return scores
