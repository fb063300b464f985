"""The same history and orders under other methods, single views and shorter histories."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import Method
from protocall.domain.suggestions import Candidate, Suggestion
from protocall.evaluation.metrics import Scores
from protocall.evaluation.trial import Answer
from protocall.indexing.classifier import Classifier

MOST_ORDERS = 1000
METHODS: dict[Method, str] = {
    "kernel": "Kernel (Protocall's default)",
    "mis": "MIS (paper)",
    "borda": "Borda count (paper)",
    "bayes": "Bayesian (paper)",
    "iea": "IEA (paper)",
}


@dataclass(frozen=True)
class Comparison:
    precedents: int
    orders: int
    methods: dict[str, Scores]
    baseline: Scores
    views: dict[str, Scores]
    by_size: dict[int, Scores]


def compare(
    classifier: Classifier,
    history: Sequence[LabelledOrder | Precedent],
    orders: Sequence[LabelledOrder],
    by_size: bool,
) -> Comparison:
    """`classifier` has learnt `history`, and nothing else."""
    random = np.random.default_rng(0)
    orders = [orders[place] for place in random.permutation(len(orders))[:MOST_ORDERS]]
    shuffled = [history[place].order_id for place in random.permutation(len(history))]
    views = [
        v for v in classifier.settings.chosen_views if v.name in classifier.parameters.transforms
    ]
    sizes = sorted({len(history) >> halvings for halvings in range(1, 7)} - {0}) if by_size else []
    bar = tqdm(total=len(METHODS) + len(views) + len(sizes), desc="Comparing", leave=False)

    def score(size: int = len(history), **options: Any) -> Scores:
        variant = classifier.fork(**options) if options or size < len(history) else classifier
        variant.forget(shuffled[size:])
        pairs = zip(orders, variant.suggest(orders), strict=True)
        bar.update()
        return Scores([Answer.of(row, answer, classifier.catalogue) for row, answer in pairs])

    own = classifier.settings.method
    with bar:
        methods = {
            name: score() if method == own else score(method=method, winner="top1")
            for method, name in METHODS.items()
        }
        together = methods[METHODS[own]]
        return Comparison(
            precedents=len(history),
            orders=len(orders),
            methods=methods,
            baseline=_by_procedure(classifier, history, orders),
            views={view.name: score(views=[view]) for view in views} | {"All together": together},
            by_size={size: score(size) for size in sizes} | {len(history): together},
        )


def _by_procedure(
    classifier: Classifier,
    history: Sequence[LabelledOrder | Precedent],
    orders: Sequence[LabelledOrder],
) -> Scores:
    """The usual protocols of the ordered procedure, or of the whole history for a new one."""
    usual: dict[str | None, Counter[str]] = defaultdict(Counter)
    for row in history:
        if row.protocol:
            for key in (row.case.procedure, None):
                usual[key][classifier.catalogue.today(row.protocol)] += 1
    answers = []
    for row in orders:
        counts = usual.get(row.case.procedure, usual[None])
        best = [
            Candidate(protocol=name, probability=n / counts.total())
            for name, n in counts.most_common(3)
        ]
        suggestion = Suggestion(order_id=row.order_id, status="review", candidates=best)
        answers.append(Answer.of(row, suggestion, classifier.catalogue))
    return Scores(answers)
