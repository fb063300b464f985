"""One stage of the cascade: an aggregator over some views, and what turns it into probabilities."""

from dataclasses import dataclass

import numpy as np

from protocall.domain.orders import Case
from protocall.indexing import repeats
from protocall.indexing.aggregators.base import Aggregator, Evidence
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.corpus import Corpus
from protocall.indexing.parameters import StageParameters
from protocall.models.encoder import Array


@dataclass(frozen=True)
class Stage:
    corpus: Corpus
    aggregator: Aggregator
    fitted: StageParameters

    def answer(
        self, cases: list[Case], allowed: Array, as_new: bool
    ) -> tuple[Array, Array, Evidence]:
        """Probabilities, and which cases are familiar. `as_new` ignores their own precedents."""
        corpus, aggregator = self.corpus, self.aggregator
        kernel = aggregator if isinstance(aggregator, Kernel) else None
        query = corpus.query(cases, held_out=as_new or kernel is not None)
        evidence = aggregator.weigh(query)
        probabilities = self.fitted.calibration.probabilities(evidence.features, allowed)
        familiar, near = evidence.familiarity >= self.fitted.familiar, evidence.neighbours
        for place, case in enumerate(() if as_new else cases):
            if case not in corpus.history.lessons:
                continue
            familiar[place] = True
            if kernel:
                probabilities[place] = repeats.blend(
                    *(corpus, case, *near.of(place)),
                    *(probabilities[place], allowed[place], self.fitted.repeat_weight),
                )
                if (row := query.without[place]) >= 0:
                    near.put_first(place, row)
                else:
                    evidence.archived[place] = [(case, 1.0), *evidence.archived[place]]
        return probabilities, familiar, evidence


def margins(probabilities: Array) -> Array:
    """How far each first candidate is ahead of the second."""
    if probabilities.shape[1] < 2:
        return np.asarray(probabilities.sum(1))
    best = np.sort(probabilities)
    return np.asarray(best[:, -1] - best[:, -2])
