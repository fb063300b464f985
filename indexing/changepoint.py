"""Whether the latest labels of a series break with those before them."""

import numpy as np
from scipy.special import gammaln

from protocall.models.encoder import Array

SHORTEST_RUN = 3
PURITY = 0.75
SURPRISE = np.log(250)


def newcomer(latest: Array) -> int:
    """The label of at least three of the four latest, which come first, or -1."""
    four = latest[:4].tolist()
    return int(next((label for label in four[:2] if four.count(label) >= SHORTEST_RUN), -1))


def run_length(times: Array, is_new: Array) -> int:
    """How many of the series, latest first, came since a change to the new label; 0 for none.

    A run counts if shuffling it with the stretch before would give it less than once in 250.
    """
    run = np.arange(1, len(times))
    so_far = np.cumsum(is_new)
    inside = so_far[:-1]
    stretch = np.minimum(len(times), 4 * run + 20)
    total = so_far[stretch - 1]
    [possible] = np.nonzero(
        (times[:-1] > times[1:])
        & (inside >= np.maximum(SHORTEST_RUN, PURITY * run))
        & (2 * (total - inside) < stretch - run)
    )
    if not len(possible):
        return 0
    run, inside, stretch, total = (each[possible] for each in (run, inside, stretch, total))
    surprise = _ways(stretch, run) - _ways(total, inside) - _ways(stretch - total, run - inside)
    return int(run[surprise.argmax()]) if surprise.max() >= SURPRISE else 0


def _ways(count: Array, chosen: Array) -> Array:
    return np.asarray(gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1))
