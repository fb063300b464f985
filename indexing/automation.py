"""When a suggestion may be assigned unseen, judged from reviewed outcomes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from protocall.models.encoder import Array

WINDOW = 5000
RISK = 0.05
SHORTEST_RECORD = 15
SHORTFALL = 0.05
ALARM = np.log(2000)


class Outcome(NamedTuple):
    when: datetime
    protocol: str
    confidence: float
    right: bool


@dataclass(frozen=True)
class Policy:
    threshold: float = np.inf
    protocols: frozenset[str] = frozenset()

    @classmethod
    def earned(cls, outcomes: Sequence[Outcome], target: float) -> Self:
        """`outcomes` runs from oldest to latest."""
        if not outcomes:
            return cls()
        _, protocols, confidence, right = map(np.array, zip(*outcomes[-WINDOW:], strict=True))
        while True:
            threshold = _threshold(confidence, right, target)
            [sure] = np.nonzero(confidence >= threshold)
            slump = _end_of_slump(right[sure], target)
            if slump is None:
                break
            # What was earned before precision fell no longer counts.
            since = slice(sure[slump] + 1, None)
            protocols, confidence, right = protocols[since], confidence[since], right[since]
        protocols, right = protocols[sure], right[sure]
        names = np.unique(protocols).tolist()
        return cls(threshold, frozenset(n for n in names if _sound(right[protocols == n], target)))

    def allows(self, protocol: str, confidence: float) -> bool:
        return confidence >= self.threshold and protocol in self.protocols


def is_audited(order_id: str, share: float) -> bool:
    return int.from_bytes(hashlib.sha256(order_id.encode()).digest()[:6]) < share * 2**48


def errors_above(confidence: Array, right: Array) -> tuple[Array, Array, Array]:
    """Each distinct confidence, falling, with the answers at or above it and their errors."""
    order = np.argsort(-confidence)
    [cuts] = np.nonzero(np.diff(confidence[order], append=-1))
    return confidence[order][cuts], cuts + 1, np.cumsum(~right[order])[cuts]


def _threshold(confidence: Array, right: Array, target: float) -> float:
    """The lowest confidence above which the Clopper-Pearson lower bound meets the target."""
    thresholds, counts, errors = errors_above(confidence, right)
    # The bound meets the target just when so few errors would be rare at the target itself.
    passing = thresholds[special.bdtr(errors, counts, 1 - target) <= RISK]
    # Nothing that is more likely wrong than right rides on the record of the rest.
    return max(0.5, float(passing[-1])) if len(passing) else np.inf


def _end_of_slump(right: Array, target: float) -> int | None:
    """A CUSUM test for several times the allowed errors. Returns where the last alarm peaked."""
    allowed = 1 - target
    feared = min(0.75, max(5 * allowed, 0.15))
    steps = np.where(right, np.log((1 - feared) / target), np.log(feared / allowed))
    walk = np.cumsum(steps)
    [alarms] = np.nonzero((walk - np.minimum.accumulate(np.minimum(walk, 0)) > ALARM) & ~right)
    return int(alarms[-1]) if len(alarms) else None


def _sound(right: Array, target: float) -> bool:
    """A protocol's own record is long enough, and neither all of it nor its end looks too poor."""

    def plausible(record: Array, risk: float) -> bool:
        return bool(special.bdtr(record.sum(), len(record), target) > risk)

    fair = len(right) >= SHORTEST_RECORD and right.mean() >= target - SHORTFALL
    return fair and plausible(right, RISK) and plausible(right[-10:], RISK / 10)
