"""From an aggregator's evidence to probabilities, fitted on held-out answers."""

from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax, logit

from protocall.domain.records import Record
from protocall.indexing.aggregators.base import Belief
from protocall.indexing.rounding import rounded
from protocall.models.encoder import Array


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
            gradient = np.append(np.tensordot(errors[:, :-1], features, 2), errors[:, -1].sum())
            fit = -(logs[targets > 0] @ targets[targets > 0])
            return fit + scaled @ scaled / 2, gradient * spreads + scaled

        bounds = [
            (None if lowest is None else (lowest - mean) / spread, None)
            for mean, spread, lowest in beliefs
        ]
        best = optimize.minimize(loss, 0 * means, jac=True, method="L-BFGS-B", bounds=bounds).x
        coefficients = rounded(means + spreads * best)
        first = cls(coefficients=coefficients).probabilities(features, allowed)
        answered = first.any(1)
        right = (shares * (first == first.max(1, keepdims=True, initial=0))).max(1, initial=0)
        slope, shift = _platt(_log_odds(first.max(1, initial=0))[answered], right[answered])
        return cls(coefficients=coefficients, slope=slope, shift=shift)

    def probabilities(self, features: Array, allowed: Array) -> Array:
        logs = _log_probabilities(np.array(self.coefficients), features, allowed)
        plain = np.exp(logs[:, :-1])
        first = plain.max(1, keepdims=True, initial=0)
        leads = (plain == first) & (first > 0)
        tied = np.maximum(leads.sum(1, keepdims=True), 1)
        scaled = np.minimum(expit(self.slope * _log_odds(first) + self.shift), 1 / tied)
        # The others share what is left, and never overtake the first.
        left = (1 - tied * scaled) / (1 - tied * first + 1e-9)
        return np.asarray(
            np.where(leads, scaled, plain * np.minimum(left, scaled / (first + 1e-9)))
        )


def _log_odds(probabilities: Array) -> Array:
    return np.asarray(logit(np.clip(probabilities, 1e-9, 1 - 1e-9)))


def _platt(log_odds: Array, right: Array) -> list[float]:
    def loss(line: Array) -> float:
        scaled = line[0] * log_odds + line[1]
        prior = np.square((line - [1, 0]) / 0.25).sum() / 2
        return float(prior + (np.logaddexp(0, scaled) - right * scaled).sum())

    return rounded(optimize.minimize(loss, [1, 0], bounds=[(0.1, None), (None, None)]).x)


def _log_probabilities(coefficients: Array, features: Array, allowed: Array) -> Array:
    scores = np.where(allowed, features @ coefficients[:-1], -np.inf)
    none = np.full(len(scores), coefficients[-1])
    return np.asarray(log_softmax(np.column_stack([scores, none]), axis=1))
