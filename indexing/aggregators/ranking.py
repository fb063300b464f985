"""What the paper's methods share: rank the precedents, then let a winner rule decide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.base import Belief, Evidence, Neighbours, Tuning
from protocall.indexing.aggregators.winners import protocol_scores
from protocall.indexing.corpus import Change, Corpus, Query
from protocall.models.encoder import Array


class Ranking(ABC):
    # One feature with a positive coefficient: calibration cannot change the paper's winner.
    beliefs: ClassVar[tuple[Belief, ...]] = (Belief(10, 10, lowest=1), Belief(2, 3))
    familiar_range: ClassVar[tuple[float, float]] = (0.05, 0.3)

    def __init__(self, corpus: Corpus, settings: ModelSettings, tuning: Tuning | None) -> None:
        self.corpus, self.settings, self.tuning = corpus, settings, tuning or Tuning()

    def update(self, change: Change) -> None:  # noqa: B027
        """The corpus has already updated each view's index."""

    @abstractmethod
    def candidates(self, query: Query) -> Iterator[tuple[Neighbours, Array]]:
        """For each query, its candidates in any order, and the method's score for each."""

    def usable(self, rows: Array, without: int) -> Array:
        return np.asarray(rows[self.corpus.live[rows] & (rows != without)])

    def weigh(self, query: Query) -> Evidence:
        features = np.zeros((len(query), len(self.corpus.protocols), 1))
        neighbours = []
        for place, ((rows, similarity), scores) in enumerate(self.candidates(query)):
            order = self.corpus.ranked(rows, scores, len(rows))
            neighbours.append(Neighbours(rows[order], similarity[order]))
            if len(rows):
                shares = self.corpus.shares[rows[order]]
                features[place, :, 0] = protocol_scores(scores[order], shares, self.settings)
        familiarity = np.array([each.similarity.max(initial=0) for each in neighbours])
        return Evidence(features, familiarity, neighbours)
