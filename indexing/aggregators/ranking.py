"""What the paper's methods share: rank the precedents, then let a winner rule decide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.base import Belief, Evidence, Tuning
from protocall.indexing.aggregators.neighbours import Neighbours
from protocall.indexing.aggregators.winners import protocol_scores
from protocall.indexing.corpus import Change, Corpus
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array


class Ranking(ABC):
    # One feature with a positive coefficient: calibration cannot change the paper's winner.
    beliefs: ClassVar[tuple[Belief, ...]] = (Belief(10, 10, lowest=1), Belief(2, 3))
    familiar_range: ClassVar[tuple[float, float]] = (0.05, 0.3)

    def __init__(
        self, corpus: Corpus, views: list[ViewIndex], settings: ModelSettings, tuning: Tuning | None
    ) -> None:
        self.corpus, self.views, self.settings = corpus, views, settings
        self.tuning = tuning or Tuning()

    def update(self, change: Change) -> None:  # noqa: B027
        """The corpus has already updated each view's index."""

    @abstractmethod
    def candidates(self, query: Query) -> Iterator[tuple[Array, Array, Array]]:
        """For each query, its candidate rows in any order, their similarities and their scores."""

    def usable(self, rows: Array, without: int) -> Array:
        return np.asarray(rows[self.corpus.live[rows] & (rows != without)])

    def weigh(self, query: Query) -> Evidence:
        features = np.zeros((1, len(query), len(self.corpus.protocols)))
        neighbours = []
        for place, (rows, similarity, scores) in enumerate(self.candidates(query)):
            order = self.corpus.ranked(rows, scores)
            neighbours.append((rows[order], similarity[order]))
            if len(rows):
                shares = self.corpus.shares[rows[order]]
                features[0, place] = protocol_scores(scores[order], shares, self.settings)
        familiarity = np.array([alike.max(initial=0) for _, alike in neighbours])
        return Evidence(features, familiarity, Neighbours.padded(neighbours), [[]] * len(query))
