"""Figures from a trial's answers. Accuracy is that of the first candidate, abstentions included."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import stats

from protocall.domain.records import fold
from protocall.evaluation.trial import Answer
from protocall.indexing.automation import errors_above
from protocall.models.encoder import Array

BINS = 10
RESAMPLES = 500


def interval(right: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    found = stats.binomtest(int(right), int(count)).proportion_ci(method="wilson")
    return float(found.low), float(found.high)


class Scores:
    def __init__(self, answers: Sequence[Answer]) -> None:
        def column(value: Callable[[Answer], object]) -> Array:
            return np.array(list(map(value, answers)))

        self.right, self.top3 = column(lambda a: a.within(1)), column(lambda a: a.within(3))
        self.confidence = column(lambda a: a.first.probability)
        self.status = column(lambda a: a.suggestion.status)
        spelt = [a.first.protocol for a in answers] + [a.truth for a in answers]
        _, firsts, numbers = np.unique(
            list(map(fold, spelt)), return_index=True, return_inverse=True
        )
        self.protocols = [spelt[first] for first in firsts]
        self.suggested, self.truth = numbers.reshape(2, -1)

    def summary(self) -> dict[str, float | int | None]:
        auto = self.status == "auto"
        return {
            "orders": len(self.right),
            "accuracy": float(self.right.mean()),
            "macro_f1": self.macro_f1(),
            "top3": float(self.top3.mean()),
            "calibration_error": self.calibration_error(),
            "abstained": float((self.status == "abstain").mean()),
            "auto": float(auto.mean()),
            "auto_precision": float(self.right[auto].mean()) if auto.any() else None,
        }

    def counts(self, among: Array | slice = slice(None)) -> Array:
        """Per protocol: how often it was confirmed, suggested, and both."""
        truth, size = self.truth[among], len(self.protocols)
        columns = truth, self.suggested[among], truth[self.right[among]]
        return np.array([np.bincount(column, minlength=size) for column in columns])

    def macro_f1(self, among: Array | slice = slice(None)) -> float:
        confirmed, suggested, both = self.counts(among)
        counted = (confirmed + suggested > 0) & (np.array(self.protocols) != "")
        return float(np.mean(2 * both[counted] / (confirmed + suggested)[counted]))

    def macro_f1_interval(self) -> tuple[float, float]:
        """Uses only the bootstrap's spread. Resamples lose rare protocols, so its centre drifts."""
        random, count = np.random.default_rng(0), len(self.right)
        spread = 1.96 * np.std(
            [self.macro_f1(random.integers(count, size=count)) for _ in range(RESAMPLES)]
        )
        return max(0.0, self.macro_f1() - float(spread)), min(1.0, self.macro_f1() + float(spread))

    @cached_property
    def reliability(self) -> Array:
        """Per occupied bin of confidence: its orders, their mean confidence and their accuracy."""
        bins = np.minimum((self.confidence * BINS).astype(int), BINS - 1)
        counts, confidence, right = (
            np.bincount(bins, each) for each in (None, self.confidence, self.right)
        )
        used = counts > 0
        return np.array([counts[used], confidence[used] / counts[used], right[used] / counts[used]])

    def calibration_error(self) -> float:
        counts, confidence, accuracy = self.reliability
        return float(np.average(abs(confidence - accuracy), weights=counts))

    @cached_property
    def tradeoff(self) -> Array:
        """Per threshold, falling: itself, the share of orders at or above it, their precision."""
        thresholds, counts, errors = errors_above(self.confidence, self.right)
        return np.array([thresholds, counts / len(self.right), (counts - errors) / counts])

    def share_at(self, precision: float) -> float:
        """With the threshold picked in hindsight."""
        _, shares, precisions = self.tradeoff
        return float(shares[precisions >= precision].max(initial=0))
