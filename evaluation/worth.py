"""What each view is worth, and what it costs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from protocall.domain.precedents import LabelledOrder
from protocall.domain.views import View
from protocall.evaluation.metrics import Scores
from protocall.evaluation.trial import held_out, teach
from protocall.indexing.classifier import Classifier
from protocall.models.loading import load_encoder

MOST_ROWS = 2000
TIMED_ROWS = 256


@dataclass(frozen=True)
class Worth:
    view: str
    weight: float | None
    """Its share of the kernel's weights."""
    alone: float
    lost_without: float | None
    milliseconds: float
    """To encode, per order, where repeated texts are encoded once."""


def appraise(classifier: Classifier, history: Sequence[LabelledOrder]) -> tuple[float, list[Worth]]:
    """Leave-one-out accuracy with all views, and each view's part in it."""
    rows = [
        history[place] for place in np.random.default_rng(0).permutation(len(history))[:MOST_ROWS]
    ]
    parameters = teach(classifier, rows).parameters
    views = [
        view for view in classifier.settings.chosen_views if view.name in parameters.transforms
    ]
    weights = parameters.tuning.weights

    def accuracy(chosen: list[View]) -> float:
        variant = classifier if chosen == views else classifier.fork(views=chosen)
        return float(Scores(held_out(variant, MOST_ROWS)).right.mean())

    def cost(view: View) -> float:
        encoder = load_encoder(view, classifier.settings.device, classifier.settings.quantise)
        cases = [row.case for row in rows[:TIMED_ROWS]]
        start = time.perf_counter()
        encoder.encode(sorted(set(view.render(cases)) - {""}))
        return 1000 * (time.perf_counter() - start) / len(cases)

    together = accuracy(views)
    return together, [
        Worth(
            view=view.name,
            weight=weights[view.name] / sum(weights.values()) if weights else None,
            alone=accuracy([view]),
            lost_without=together - accuracy([v for v in views if v != view])
            if views[1:]
            else None,
            milliseconds=cost(view),
        )
        for view in tqdm(views, "Appraising", leave=False)
    ]
