"""A history under one set of parameters, ready to score cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from protocall.domain.catalogue import modalities
from protocall.domain.orders import Case
from protocall.indexing import practice, repeats
from protocall.indexing.aggregators.base import Aggregator, Evidence, Neighbours
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.corpus import Corpus
from protocall.indexing.parameters import Parameters
from protocall.models.encoder import Array

BATCH = 256


@dataclass(frozen=True)
class Scored:
    candidates: list[tuple[str, float]]
    """Protocol keys with their probabilities, best first."""
    neighbours: Neighbours
    familiar: bool


def held_out_evidence(
    corpus: Corpus, aggregator: Aggregator, rows: Array
) -> Iterator[tuple[Evidence, Array]]:
    """Each row as if it were new, with the protocols that would have been known without it."""
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        elsewhere = corpus.support - corpus.shares[batch] > 1e-6
        known = corpus.known & (elsewhere | corpus.history.catalogue.is_closed)
        yield aggregator.weigh(corpus.query_rows(batch)), known


class Scorer:
    def __init__(self, corpus: Corpus, aggregator: Aggregator, parameters: Parameters) -> None:
        self.corpus, self._aggregator, self.parameters = corpus, aggregator, parameters

    def catch_up(self) -> None:
        if self.corpus.history.changed:
            self._aggregator.update(self.corpus.catch_up())

    def score(self, cases: Sequence[Case], ordered: Sequence[str], count: int) -> Iterator[Scored]:
        """`ordered` holds each case's modality."""
        for start in range(0, len(cases), BATCH):
            batch = slice(start, start + BATCH)
            yield from self._score(list(cases[batch]), ordered[batch], count)

    def usable(self, modality: str) -> set[str]:
        """The protocols that an order of this modality may be given."""
        return set(compress(self.corpus.protocols, self._allowed(modality) & self._offered()))

    def suspects(self) -> Array:
        """Rows of cases. Where the method can tell quickly, the likeliest mistakes come first."""
        rows, aggregator = self.corpus.sample(len(self.corpus)), self._aggregator
        return aggregator.suspects(rows) if isinstance(aggregator, Kernel) else rows

    def held_out(self, rows: Array, count: int) -> Iterator[list[tuple[str, float]]]:
        for evidence, known in held_out_evidence(self.corpus, self._aggregator, rows):
            for each in self.parameters.calibration.probabilities(evidence.features, known):
                yield self._best(each, count)

    def _score(self, cases: list[Case], ordered: Sequence[str], count: int) -> Iterator[Scored]:
        corpus, parameters = self.corpus, self.parameters
        kernel = self._aggregator if isinstance(self._aggregator, Kernel) else None
        own = np.array([corpus.row_of.get(case, -1) if kernel else -1 for case in cases])
        evidence = self._aggregator.weigh(corpus.query(cases, without=own))
        masks = {modality: self._allowed(modality) for modality in set(ordered)}
        allowed = np.array([masks[modality] for modality in ordered])
        scored = parameters.calibration.probabilities(evidence.features, allowed)
        # A retired protocol's probability is dropped, not shared out: the runner-up gains nothing.
        offered = self._offered()
        for place, (row, near) in enumerate(zip(own, evidence.neighbours, strict=True)):
            probabilities = scored[place]
            if row >= 0:
                weight = parameters.repeat_weight
                probabilities = repeats.blend(
                    corpus, row, near, probabilities, allowed[place], weight
                )
                near = Neighbours(
                    np.concatenate([[row], near.rows]), np.concatenate([[1.0], near.similarity])
                )
            if kernel and corpus.history.newest:
                probabilities = practice.follow(corpus, kernel, near, probabilities)
            familiar = (
                cases[place] in corpus.row_of or evidence.familiarity[place] >= parameters.familiar
            )
            yield Scored(
                self._best(probabilities * allowed[place] * offered, count), near, familiar
            )

    def _offered(self) -> Array:
        entries = map(self.corpus.history.catalogue.find, self.corpus.protocols)
        return np.array([not (entry and entry.retired) for entry in entries], bool)

    def _allowed(self, modality: str) -> Array:
        ordered = modalities(modality)
        entries = map(self.corpus.history.catalogue.find, self.corpus.protocols)
        suits = np.array([not entry or entry.suits(ordered) for entry in entries], bool)
        return np.asarray(suits & self.corpus.known)

    def _best(self, probabilities: Array, count: int) -> list[tuple[str, float]]:
        """Names break ties. Rounding first keeps the last bits of a sum from doing so."""
        protocols, keys = self.corpus.protocols, probabilities.astype(np.float32)
        lowest = np.sort(keys)[-count:].min(initial=1)
        [columns] = np.nonzero((keys >= lowest) & (keys > 0))
        best = sorted(columns, key=lambda column: (-keys[column], protocols[column]))[:count]
        return [(protocols[column], round(float(probabilities[column]), 4)) for column in best]
