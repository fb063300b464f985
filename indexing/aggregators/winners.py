"""The paper's rules for picking a winner: each says how many of the ranked candidates vote."""

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.models.encoder import Array


def voters(scores: Array, settings: ModelSettings) -> int:
    """`scores` falls from the best candidate, and is not empty."""
    match settings.winner:
        case "top1":
            return 1
        case "vote":
            return min(settings.votes, len(scores))
        case "deviation":
            return max(1, int((scores >= scores.mean() + settings.deviations * scores.std()).sum()))
        case "percentile":
            return int((scores >= np.percentile(scores, settings.percentile)).sum())
        case "elbow":
            # Those before the point furthest below the line from the first score to the last.
            sag = np.linspace(scores[0], scores[-1], len(scores)) - scores
            return max(1, int(sag.argmax()))


def protocol_scores(scores: Array, shares: Array, settings: ModelSettings) -> Array:
    """One score per protocol, highest for the rule's winner. The best candidate breaks a tie."""
    best = (scores[:, None] * shares / shares.max(1, keepdims=True)).max(0)
    if settings.winner == "top1":
        return np.asarray(best)
    votes = shares[: voters(scores, settings)].astype(np.float64).mean(0)
    return np.asarray(votes + 1e-3 * best)
