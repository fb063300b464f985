"""How sure the cheap views must be, for an order to go without the transformers."""

import numpy as np

from protocall.indexing.stage import margins
from protocall.models.encoder import Array

SHORTEST_HISTORY = 200
MOST_UNSURE = 0.7
ALLOWED_LOSS = 0.0015


def fit_gate(quick: Array, familiar: Array, full: Array, shares: Array) -> tuple[float, Array]:
    """The lowest margin that keeps the accuracy, and the held-out cases that fall short of it."""
    cases, margin = np.arange(len(quick)), margins(quick)
    # Labels are noisy. The full answers' probabilities are smooth, and err on the safe side.
    truth = (full + shares) / 2
    seen = truth[cases, full.argmax(1)] - truth[cases, quick.argmax(1)]
    # Losses among sure answers are too rare to count, so also spread all losses by each one's risk.
    risk = 1 - quick.max(1)
    losses = familiar * (seen + risk * max(0, seen.sum()) / risk.sum()) / 2
    surest = np.argsort(-margin, kind="stable")
    [too_many] = np.nonzero(np.cumsum(losses[surest]) > ALLOWED_LOSS * len(cases))
    sure = float(np.ceil(1000 * margin[surest[too_many[0]]]) / 1000) if len(too_many) else 0
    return sure, ~familiar | (margin < sure)
