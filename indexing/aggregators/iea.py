"""The paper's Integrated Embedding Analysis: normalise, concatenate, PCA, one index."""

from collections.abc import Iterator

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.base import Tuning
from protocall.indexing.aggregators.ranking import Ranking
from protocall.indexing.corpus import Change, Corpus
from protocall.indexing.transform import PCA_SAMPLE, Transform, dense
from protocall.indexing.vector_index import VectorIndex
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array, Vectors, unit

BLOCK = 2048


class Integrated(Ranking):
    def __init__(
        self, corpus: Corpus, views: list[ViewIndex], settings: ModelSettings, tuning: Tuning | None
    ) -> None:
        joint = tuning and tuning.joint
        if not joint:
            sample = _joined(views, Query(corpus.sample(PCA_SAMPLE)))
            joint = Transform.fit(sample, settings.iea_dimensions, settings.iea_metric)
        super().__init__(corpus, views, settings, Tuning(joint=joint))
        self._joint = joint
        self._index = VectorIndex(self._of_rows(0, 0), settings.iea_metric)
        self.update(Change())

    def update(self, change: Change) -> None:
        for start in range(len(self._index), len(self.corpus), BLOCK):
            self._index.add(self._of_rows(start, min(start + BLOCK, len(self.corpus))))

    def candidates(self, query: Query) -> Iterator[tuple[Array, Array, Array]]:
        vectors = self._joint.apply(_joined(self.views, query))
        found = self._index.search(vectors, self.settings.neighbours, self.corpus.live)
        for place, without in enumerate(query.without):
            rows = self.usable(found[place], without)
            [scores] = self._index.similarity(vectors[place : place + 1], rows)
            yield rows, scores, scores

    def _of_rows(self, start: int, stop: int) -> Vectors:
        return self._joint.apply(_joined(self.views, Query(np.arange(start, stop))))


def _joined(views: list[ViewIndex], query: Query) -> Array:
    parts = [unit(dense(query.probe(view).vectors)) for view in views]
    return np.asarray(unit(np.hstack([np.zeros((len(query), 0 if parts else 1)), *parts])))
