"""Kernel ridge regression over all views: k(a, b) = exp(sum of w * (similarity - 1))."""

from typing import ClassVar

import numpy as np

from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.base import Belief, Evidence, Neighbours, Tuning
from protocall.indexing.aggregators.inverse import RidgeSolution
from protocall.indexing.aggregators.kernel_fit import fit_kernel
from protocall.indexing.corpus import Change, Corpus, Query
from protocall.models.encoder import Array

NEIGHBOURHOOD = 384
BLOCK = 512


class Kernel:
    """Solves over the whole history up to `exact_limit` cases, and over FAISS neighbours beyond."""

    beliefs: ClassVar[tuple[Belief, ...]] = (
        Belief(7, 4, lowest=1),  # the ridge score
        Belief(8, 4, lowest=0),  # the similarity of the protocol's nearest row
        Belief(4, 6, lowest=0),  # the ridge scores of protocols with similar names
        Belief(1, 4),  # the similarity of the protocol's name
        Belief(-0.4, 0.4),  # the log of how common the protocol is
        Belief(0, 1),  # that, times the ridge score
        Belief(5, 3),
    )
    familiar_range: ClassVar[tuple[float, float]] = (0.2, 0.435)

    def __init__(self, corpus: Corpus, settings: ModelSettings, tuning: Tuning | None) -> None:
        self._corpus, self._settings = corpus, settings
        self.tuning = tuning or fit_kernel(corpus)
        self._weights = [np.float32(self.tuning.weights[each.view.name]) for each in corpus.views]
        self._total = np.float32(sum(self._weights)) or np.float32(1)
        self._ridge = self.tuning.ridge or 0.0
        self._solution: RidgeSolution | None = None
        self._named = np.zeros(0, np.int64)
        self._name_likeness = np.zeros((0, 0))
        self.update(Change())

    def update(self, change: Change) -> None:
        corpus, solution = self._corpus, self._solution
        if len(corpus.row_of) > self._settings.exact_limit:
            self._solution = None
        elif solution is None or solution.is_worn(len(change.added + change.removed)):
            self._solution = solution = None  # frees its memory first
            self._solution = self._solve()
        else:
            solution.widen(len(corpus.protocols))
            if change.added:
                added = np.array(change.added)
                solution.add(self._kernel_rows(added), corpus.shares[added])
            if change.removed:
                solution.remove(np.array(change.removed))
            relabelled = np.array(change.relabelled, np.int64)
            solution.relabel(relabelled, corpus.shares[relabelled])
        if not np.array_equal(self._named, corpus.name_rows):
            self._named = corpus.name_rows.copy()
            likeness = self.likeness(self._named, self._named).astype(np.float64)
            self._name_likeness = likeness * np.outer(corpus.known, corpus.known)

    def likeness(self, rows: Array, others: Array) -> Array:
        """The weighted mean of the views' similarities."""
        return np.asarray(self._weighted(self._corpus.query_rows(rows), others) / self._total)

    def neighbours(self, rows: Array) -> list[Neighbours]:
        return self.weigh(self._corpus.query_rows(rows)).neighbours

    def suspects(self, rows: Array) -> Array:
        """Those rows whose labels the rest of the history supports least come first."""
        if self._solution is None:
            return rows
        scores, labelled = self._solution.held_out(rows), self._corpus.shares[rows] > 0
        shortfall = scores.max(1, initial=0) - scores.min(1, initial=1, where=labelled)
        return np.asarray(rows[np.argsort(-shortfall, kind="stable")])

    def weigh(self, query: Query) -> Evidence:
        corpus = self._corpus
        blind = np.zeros(len(query), np.float32)
        for weight, view, probe in zip(self._weights, corpus.views, query.probes, strict=True):
            blind += weight * view.is_blind(probe)
        # A view that the query lacks is left out of its similarities, and counts as half alike.
        seeing, offset = np.maximum(self._total - blind, 1e-6), blind / 2 - self._total
        if self._solution is None:
            scores, found = self._locally(query, offset)
        else:
            scores, found = self._exactly(query, offset, self._solution)
        neighbours, nearest = [], np.zeros_like(scores)
        for place, (rows, weighted) in enumerate(found):
            best = corpus.ranked(rows, weighted, NEIGHBOURHOOD)
            near = Neighbours(rows[best], weighted[best] / seeing[place])
            neighbours.append(near)
            if len(best):
                holds = corpus.shares[near.rows] > 0
                nearest[place] = near.similarity[np.where(holds.any(0), holds.argmax(0), -1)]
        support = np.tile(corpus.support, (len(query), 1))
        support[query.without >= 0] -= corpus.shares[query.without[query.without >= 0]]
        common = np.log1p(np.maximum(support, 0))
        common -= np.log1p(support.sum(1, keepdims=True) / max(corpus.known.sum(), 1))
        names = self._weighted(query, self._named) / seeing[:, None]
        features = [scores, nearest, scores @ self._name_likeness, names, common, common * scores]
        familiarity = np.mean(features[:3], axis=0).max(1, initial=0)
        return Evidence(np.stack(features, axis=-1), familiarity, neighbours)

    def _exactly(
        self, query: Query, offset: Array, solution: RidgeSolution
    ) -> tuple[Array, list[tuple[Array, Array]]]:
        weighted = self._weighted(query)
        scores = np.exp(weighted + offset[:, None]).astype(np.float64) @ solution.weights
        held = query.without >= 0
        scores[held] = solution.held_out(query.without[held])
        [live] = np.nonzero(self._corpus.live)
        usable = (live[live != without] for without in query.without)
        return scores, [(rows, each[rows]) for rows, each in zip(usable, weighted, strict=True)]

    def _locally(self, query: Query, offset: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        corpus, count = self._corpus, self._settings.neighbours
        searches = [
            view.search(probe, count, most_rows=4 * count)
            for view, probe in zip(corpus.views, query.probes, strict=True)
        ]
        scores, found = np.zeros((len(query), len(corpus.protocols))), []
        for place, without in enumerate(query.without):
            rows = np.unique(np.concatenate([each[place] for each in searches]))
            rows = rows[corpus.live[rows] & (rows != without)]
            [weighted] = self._weighted(query[place : place + 1], rows)
            found.append((rows, weighted))
            if len(best := corpus.ranked(rows, weighted, count)):
                matrix = self._kernel_rows(rows[best], rows[best])
                kernel = np.exp(weighted[best] + offset[place]).astype(np.float64)
                scores[place] = np.linalg.solve(matrix, kernel) @ corpus.shares[rows[best]]
        return scores, found

    def _solve(self) -> RidgeSolution:
        corpus = self._corpus
        matrix = np.empty((len(corpus), len(corpus)))
        for start in range(0, len(corpus), BLOCK):
            rows = np.arange(start, min(start + BLOCK, len(corpus)))
            matrix[rows] = self._kernel_rows(rows)
        [dead] = np.nonzero(~corpus.live)
        matrix[dead], matrix[:, dead] = 0, 0
        matrix[dead, dead] = 1e30  # as noisy as a row can be, so it has no say
        return RidgeSolution(matrix, corpus.shares)

    def _kernel_rows(self, rows: Array, others: Array | None = None) -> Array:
        """`others` is the rows themselves, or None for all rows. The ridge is included."""
        weighted = self._weighted(self._corpus.query_rows(rows), others)
        kernel = np.exp(weighted - self._total).astype(np.float64)
        own = np.arange(len(rows))
        kernel[own, rows if others is None else own] += self._ridge
        return np.asarray(kernel)

    def _weighted(self, query: Query, rows: Array | None = None) -> Array:
        total = np.zeros((len(query), len(self._corpus if rows is None else rows)), np.float32)
        for weight, view, probe in zip(
            self._weights, self._corpus.views, query.probes, strict=True
        ):
            total += weight * view.similarity(probe, rows)
        return total
