"""Whether the latest labels of a series break with those before them."""

import math

from protocall.models.compiled import compiled
from protocall.models.encoder import Array

SHORTEST_RUN = 3
PURITY = 0.75


@compiled
def newcomer(latest: Array) -> int:
    """The label of at least three of the four latest, which come first, or -1."""
    for label in latest[:2]:
        count = 0
        for other in latest[:4]:
            count += other == label
        if count >= SHORTEST_RUN:
            return int(label)
    return -1


@compiled
def run_length(times: Array, is_new: Array, odds: float) -> int:
    """How many of the series, latest first, came since a change to the new label; 0 for none.

    A run counts if shuffling it with the stretch before would give it less than once in `odds`.
    """
    so_far, best, most = is_new.cumsum(), 0, math.log(odds)
    for run in range(1, len(times)):
        inside = so_far[run - 1]
        if times[run - 1] > times[run] and inside >= max(SHORTEST_RUN, PURITY * run):
            # A long stretch gives a short run its weight. A short one lets practice change twice.
            for stretch in (min(len(times), 3 * run), min(len(times), 4 * run + 20)):
                total = so_far[stretch - 1]
                if 2 * (total - inside) < stretch - run:
                    surprise = _ways(stretch, run) - _ways(total, inside)
                    surprise -= _ways(stretch - total, run - inside)
                    if surprise > most:
                        best, most = run, surprise
    return best


@compiled
def _ways(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
