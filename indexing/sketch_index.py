"""Finds the nearest cases in an archive: FAISS over short sketches, then exact similarities.

A sketch folds all views into 256 bytes, whose inner products are near the weighted similarity.
They are whole numbers, and the centroids are parameters, so every worker finds the same cases.
"""

import math
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np

from protocall.domain.orders import Case
from protocall.indexing.archive import Archive
from protocall.indexing.transform import folded
from protocall.indexing.vector_index import nearest
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array, unit
from protocall.models.threads import side_by_side

WIDTH = 256
SCALE = 250
FLAT_LIMIT = 20_000
PROBES = 16
POINTS_PER_LIST = 24
CENTROID_SAMPLE = 50_000
BLOCK = 2048
NOTHING = Case("", "")
Weighted = Sequence[tuple[np.float32, ViewIndex]]
Found = list[tuple[Case, float]]


def fit_centroids(views: Weighted, cases: int, sample: list[Case]) -> Array:
    """A short archive gets one list, which is a flat index."""
    if cases <= FLAT_LIMIT:
        return np.zeros((1, WIDTH), np.int8)
    lists = min(2 * math.isqrt(cases), len(sample) // POINTS_PER_LIST)
    sample = sample[: 2 * POINTS_PER_LIST * lists]
    points = np.vstack(
        [_sketches(views, Query.of(sample[at : at + BLOCK])) for at in range(0, len(sample), BLOCK)]
    )
    means = faiss.Kmeans(WIDTH, lists, niter=6, spherical=True, min_points_per_centroid=1)
    means.train(points)
    return _whole(np.asarray(means.centroids)).astype(np.int8)


class SketchIndex:
    def __init__(self, archive: Archive, views: Weighted, centroids: Array) -> None:
        self._archive, self._views = archive, views
        self._lists: Any = faiss.IndexFlatIP(WIDTH)
        self._lists.add(centroids.astype(np.float32))
        self._faiss: Any = faiss.IndexIVFScalarQuantizer(
            *(self._lists, WIDTH, len(centroids), faiss.ScalarQuantizer.QT_8bit_direct_signed),
            *(faiss.METRIC_INNER_PRODUCT, False),
        )
        self._faiss.is_trained = True
        self.probes = PROBES

    def catch_up(self) -> None:
        def sketch(start: int) -> Array:
            block = self._archive.cases[start : start + BLOCK]
            return _sketches(self._views, Query.of([case or NOTHING for case in block]))

        while starts := range(self._faiss.ntotal, len(self._archive.cases), BLOCK)[:8]:
            self._faiss.add(np.vstack(side_by_side(sketch, starts)))

    def search(self, query: Query, count: int) -> tuple[list[list[Case]], Array]:
        """Each query's nearest cases but its own, and the weighted sums of similarities.

        Those are between all pairs of the query, which comes first, its cases, and any padding.
        """
        options = faiss.SearchParametersIVF()
        options.nprobe = self.probes
        sketches, cases = _sketches(self._views, query), self._archive.cases
        found = nearest(self._faiss, sketches, count + 1, self._archive.live, options)
        near = [
            sorted(case for slot in slots.tolist() if (case := cases[slot]) and case != own)
            for own, slots in zip(query.cases, found, strict=True)
        ]
        size, members = count + 2, []
        for own, each in zip(query.cases, near, strict=True):
            members += [own, *each, *[NOTHING] * (size - 1 - len(each))]
        total = np.zeros((len(near), size, size), np.float32)
        for weight, view in self._views:
            total += weight * view.within(members, size)
        return near, total


def _sketches(views: Weighted, query: Query) -> Array:
    total = np.zeros((len(query), WIDTH), np.float32)
    for salt, (weight, view) in enumerate(views):
        total += np.sqrt(weight) * folded(query.probe(view).vectors, WIDTH, salt)
    return _whole(total)


def _whole(vectors: Array) -> Array:
    return np.asarray(np.clip(np.rint(SCALE * unit(vectors)), -127, 127), np.float32)
