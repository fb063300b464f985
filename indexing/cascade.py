"""How sure the cheap views must be, for an order to go without the transformers."""

import numpy as np

from protocall.indexing.stage import margins
from protocall.models.encoder import Array

SHORTEST_HISTORY = 200
MOST_UNSURE = 0.8
ALLOWED_LOSS = 0.001


def fit_gate(quick: Array, familiar: Array, full: Array, shares: Array) -> tuple[float, Array]:
    """The lowest margin that keeps the accuracy, and the held-out cases that fall short of it.

    The loss is the mean of two estimates. The labels give a noisy one. The full answers'
    probabilities give a smooth one, which errs on the safe side.
    """
    cases, margin = np.arange(len(quick)), margins(quick)
    truth = (full + shares) / 2
    losses = (truth[cases, full.argmax(1)] - truth[cases, quick.argmax(1)]) * familiar
    surest = np.argsort(-margin, kind="stable")
    [too_many] = np.nonzero(np.cumsum(losses[surest]) > ALLOWED_LOSS * len(cases))
    sure = float(np.ceil(1000 * margin[surest[too_many[0]]]) / 1000) if len(too_many) else 0
    return sure, ~familiar | (margin < sure)
