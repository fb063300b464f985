"""Kernel ridge regression over some views: k(a, b) = exp(sum of w * (similarity - 1))."""

from typing import ClassVar

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.base import Belief, Evidence, Tuning
from protocall.indexing.aggregators.inverse import RidgeSolution
from protocall.indexing.aggregators.kernel_fit import fit_kernel
from protocall.indexing.aggregators.neighbours import Neighbours
from protocall.indexing.corpus import Change, Corpus
from protocall.indexing.sketch_index import Found, SketchIndex
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array

BLOCK = 256
SILENT = 1e30  # A row with this ridge is as noisy as one can be, so it has no say.


class Kernel:
    """Solves exactly over the corpus's rows. With an archive, also over its nearest cases."""

    beliefs: ClassVar[tuple[Belief, ...]] = (
        Belief(7, 4, lowest=1),  # the ridge score
        Belief(8, 4, lowest=0),  # the similarity of the protocol's nearest row
        Belief(4, 6, lowest=0),  # the ridge scores of protocols with similar names
        Belief(1, 4),  # the similarity of the protocol's name
        Belief(-0.4, 0.4),  # the log of how common the protocol is
        Belief(0, 1),  # that, times the ridge score
        Belief(3, 4, lowest=0),  # the ridge score among the archive's nearest cases
        Belief(5, 3),
    )
    familiar_range: ClassVar[tuple[float, float]] = (0.2, 0.435)

    def __init__(
        self, corpus: Corpus, views: list[ViewIndex], settings: ModelSettings, tuning: Tuning | None
    ) -> None:
        self._corpus = corpus
        self.tuning = tuning or fit_kernel(corpus, views)
        self._views = [(np.float32(self.tuning.weights[each.view.name]), each) for each in views]
        self._total = np.float32(sum(weight for weight, _ in self._views)) or np.float32(1)
        self._ridge = self.tuning.ridge or 0.0
        self._solution: RidgeSolution | None = None
        self._named = np.zeros(0, np.int64)
        self._name_likeness = np.zeros((0, 0))
        self.index = corpus.archive and SketchIndex(
            corpus.archive, self._views, self.tuning.centroids
        )
        # An order that needs a transformer is worth a wider look.
        self._looks = max(1, settings.neighbours // (8 if all(v.is_cheap for v in views) else 2))
        self.update(Change())

    def update(self, change: Change) -> None:
        corpus, solution = self._corpus, self._solution
        if (
            solution is None
            or change.afresh
            or solution.is_worn(len(change.added + change.removed))
        ):
            self._solution = solution = None  # frees its memory first
            self._solution = self._solve()
        else:
            solution.widen(len(corpus.protocols))
            if change.added:
                added = np.array(change.added)
                solution.add(self._kernel_rows(added), corpus.shares[added])
            if change.removed:
                solution.remove(np.array(change.removed))
            if change.relabelled:
                relabelled = np.array(change.relabelled)
                solution.relabel(relabelled, corpus.shares[relabelled])
        if self.index:
            self.index.catch_up()
        if change.afresh or not np.array_equal(self._named, corpus.name_rows):
            self._named = corpus.name_rows.copy()
            likeness = self.likeness(self._named, self._named).astype(np.float64)
            self._name_likeness = likeness * np.outer(corpus.known, corpus.known)

    def likeness(self, rows: Array, others: Array) -> Array:
        """The weighted mean of the views' similarities."""
        return np.asarray(self._weighted(Query(rows), others) / self._total)

    def neighbours(self, rows: Array) -> Neighbours:
        query = Query(rows)
        return Neighbours.among(self._corpus, self._weighted(query), self._seeing(query), rows)

    def expected(self, rows: Array) -> Array:
        """The column that the rest of the history would give each row."""
        assert self._solution is not None
        return np.asarray(self._solution.held_out(rows).argmax(1))

    def suspects(self, rows: Array) -> Array:
        """Those rows whose labels the rest of the history supports least come first."""
        assert self._solution is not None
        scores, labelled = self._solution.held_out(rows), self._corpus.shares[rows] > 0
        shortfall = scores.max(1, initial=0) - scores.min(1, initial=1, where=labelled)
        return np.asarray(rows[np.argsort(-shortfall, kind="stable")])

    def weigh(self, query: Query) -> Evidence:
        corpus, solution = self._corpus, self._solution
        assert solution is not None
        weighted, seeing = self._weighted(query), self._seeing(query)
        scores = self._kernel(weighted, seeing) @ solution.weights
        support = corpus.support[None]
        if (held := query.without >= 0).any():
            scores[held] = solution.held_out(query.without[held])
            support = support - corpus.shares[query.without] * held[:, None]
        near = Neighbours.among(corpus, weighted, seeing, query.without)
        features = np.zeros((len(self.beliefs) - 1, *scores.shape))
        features[0], features[1] = scores, near.by_protocol(corpus)
        features[2] = scores @ self._name_likeness
        features[3] = weighted[:, self._named] / seeing[:, None]
        mean = support.sum(1, keepdims=True) / max(np.count_nonzero(corpus.known), 1)
        features[4] = np.log1p(np.maximum(support, 0)) - np.log1p(mean)
        features[5] = features[4] * scores
        archived = self._locally(query, seeing, features[1], features[6])
        familiarity = features[:3].sum(0).max(1, initial=0) / 3
        return Evidence(features, familiarity, near, archived)

    def _locally(self, query: Query, seeing: Array, nearest: Array, scores: Array) -> list[Found]:
        """Raise `nearest` and fill `scores` from the archive's nearest cases, and return those."""
        if not self.index:
            return [[]] * len(query)
        near, weighted = self.index.search(query, self._looks)
        matrices = np.exp(weighted[:, 1:, 1:] - self._total).astype(np.float64)
        own = np.arange(matrices.shape[1])
        is_padding = own >= np.array([[len(each)] for each in near])
        matrices[:, own, own] += np.where(is_padding, SILENT, self._ridge)
        says = np.linalg.solve(matrices, self._kernel(weighted[:, 0, 1:], seeing)[:, :, None])
        similarities, archived = (weighted[:, 0, 1:] / seeing[:, None]).tolist(), []
        for place, (cases, said) in enumerate(zip(near, says[:, :, 0].tolist(), strict=True)):
            archived.append(list(zip(cases, similarities[place], strict=False)))
            sums, best = dict[int, float](), dict[int, float]()
            for (case, similarity), say in zip(archived[-1], said, strict=False):
                for column, share in self._corpus.tally(case)[0].items():
                    sums[column] = sums.get(column, 0) + say * share
                    best[column] = max(best.get(column, -1), similarity)
            for column, total in sums.items():
                scores[place, column] = total
                nearest[place, column] = max(nearest[place, column], best[column])
        return archived

    def _kernel(self, weighted: Array, seeing: Array) -> Array:
        """A view that the query lacks is left out of its similarities, and counts as half alike."""
        return np.asarray(np.exp(weighted - (self._total + seeing[:, None]) / 2), np.float64)

    def _solve(self) -> RidgeSolution:
        corpus = self._corpus
        matrix = np.empty((len(corpus), len(corpus)))
        for start in range(0, len(corpus), BLOCK):
            rows = np.arange(start, min(start + BLOCK, len(corpus)))
            matrix[rows] = self._kernel_rows(rows)
        [dead] = np.nonzero(~corpus.live)
        matrix[dead], matrix[:, dead] = 0, 0
        matrix[dead, dead] = SILENT
        return RidgeSolution(matrix, corpus.shares)

    def _kernel_rows(self, rows: Array) -> Array:
        """Against all rows, with the ridge."""
        kernel = np.exp(self._weighted(Query(rows)) - self._total).astype(np.float64)
        kernel[np.arange(len(rows)), rows] += self._ridge
        return np.asarray(kernel)

    def _seeing(self, query: Query) -> Array:
        """For each query, the weight of the views that have something to say about it."""
        seeing = np.full(len(query), self._total)
        for weight, view in self._views:
            seeing[view.is_blind(query.probe(view))] -= weight
        return np.asarray(np.maximum(seeing, np.float32(1e-6)))

    def _weighted(self, query: Query, rows: Array | None = None) -> Array:
        total = np.zeros((len(query), len(self._corpus if rows is None else rows)), np.float32)
        for weight, view in self._views:
            view.add_similarity(total, weight, query.probe(view), rows)
        return total
