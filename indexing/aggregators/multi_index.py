"""The paper's Multi-Index System: each view lists its candidates, and the lists are fused."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protocall.indexing.aggregators.ranking import Ranking
from protocall.indexing.view_index import Query
from protocall.models.encoder import Array

VARIANCE_SAMPLE = 4096


class Lists(NamedTuple):
    """One query's candidates. `scores` and `listed` are views by candidates."""

    scores: Array
    listed: Array
    variances: Array
    """Of each view's scores over the history."""


class MultiIndex(Ranking):
    @abstractmethod
    def fuse(self, lists: Lists) -> Array: ...

    def candidates(self, query: Query) -> Iterator[tuple[Array, Array, Array]]:
        views, count = self.views, self.settings.neighbours
        pairs = [(view, query.probe(view)) for view in views]
        searches = [view.search(probe, count) for view, probe in pairs]
        variances = self._variances(query)
        for place, without in enumerate(query.without):
            found = [self.usable(each[place], without) for each in searches]
            rows = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
            scores, listed = (
                np.zeros((len(views), len(rows))),
                np.zeros((len(views), len(rows)), bool),
            )
            for number, (view, probe) in enumerate(pairs):
                scores[number] = view.similarity(probe[place : place + 1], rows)[0]
                own = np.isin(rows, found[number])
                last_place = np.unique(scores[number, own])[-count:].min(initial=np.inf)
                listed[number] = own & (scores[number] >= max(last_place, view.view.threshold))
            kept, speaking = listed.any(0), listed.any(1)
            lists = Lists(
                scores[speaking][:, kept], listed[speaking][:, kept], variances[speaking, place]
            )
            if kept.any():
                yield rows[kept], lists.scores.mean(0), self.fuse(lists)
            else:
                yield rows[kept], np.zeros(0), np.zeros(0)

    def _variances(self, query: Query) -> Array:
        """A top-k search cannot give these, so score a fixed sample: all of a short history."""
        corpus = self.corpus
        rows = corpus.by_lot[:VARIANCE_SAMPLE]
        counts = np.maximum(corpus.repeats[rows], 1) * (rows != query.without[:, None])
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        variances = np.zeros((len(self.views), len(query)))
        for number, view in enumerate(self.views):
            scores = view.similarity(query.probe(view), rows)
            centred = scores - (shares * scores).sum(1, keepdims=True)
            variances[number] = (shares * centred**2).sum(1)
        # A view that scores every precedent alike ranks nothing, so it must not get all the say.
        return np.where(variances > 1e-10, variances, 1)
