"""Whether the latest labels of a series break with those before them."""

import numpy as np
from scipy.special import gammaln

from protocall.models.encoder import Array

SHORTEST_RUN = 3
PURITY = 0.75


def newcomer(latest: Array) -> int:
    """The label of at least three of the four latest, which come first, or -1."""
    four = latest[:4].tolist()
    return int(next((label for label in four[:2] if four.count(label) >= SHORTEST_RUN), -1))


def run_length(times: Array, is_new: Array, odds: float) -> int:
    """How many of the series, latest first, came since a change to the new label; 0 for none.

    A run counts if shuffling it with the stretch before would give it less than once in `odds`.
    """
    so_far = np.cumsum(is_new)
    lengths = np.arange(1, len(times))
    is_run = (times[:-1] > times[1:]) & (so_far[:-1] >= np.maximum(SHORTEST_RUN, PURITY * lengths))
    run = lengths[is_run]
    # A long stretch gives a short run its weight. A short one lets practice change twice.
    stretch = np.minimum(len(times), [3 * run, 4 * run + 20])
    inside, total = so_far[run - 1], so_far[stretch - 1]
    surprise = _ways(stretch, run) - _ways(total, inside) - _ways(stretch - total, run - inside)
    surprise = np.where(2 * (total - inside) < stretch - run, surprise, 0).max(0, initial=0)
    return int(run[surprise.argmax()]) if surprise.max(initial=0) >= np.log(odds) else 0


def _ways(count: Array, chosen: Array) -> Array:
    return np.asarray(gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1))
