"""The fitted step between an encoder and an index: IDF, PCA and rounding."""

from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from protocall.domain.packed import Packed
from protocall.domain.records import Record
from protocall.models.compiled import compiled
from protocall.models.encoder import Array, Vectors, unit
from protocall.models.sparse import TERMS, Sparse

SKETCH = 1024
PCA_SAMPLE = 5000
GRID = np.float32(2**11)


def on_grid(values: Array) -> Array:
    """Round to multiples of 2^-11, which makes every inner product exact in float32.

    A similarity then cannot depend on the order of a sum, so not on the batch or the index's
    layout either.
    """
    return np.asarray(np.rint(values * GRID) / GRID, np.float32)


def dense(vectors: Vectors) -> Array:
    """FAISS and PCA take dense vectors."""
    return on_grid(unit(folded(vectors, SKETCH))) if isinstance(vectors, Sparse) else vectors


def folded(vectors: Vectors, width: int, salt: int = 0) -> Array:
    """A signed hash of the columns. Under different salts, equal vectors come out unrelated."""
    if isinstance(vectors, Sparse):
        return _folded(*vectors.parts, width, salt)
    return np.asarray(vectors @ _folding(vectors.shape[1], width, salt))


@cache
def _folding(columns: int, width: int, salt: int) -> Array:
    starts, ones = np.arange(columns + 1), np.ones(columns, np.float32)
    return _folded(starts, np.arange(columns, dtype=np.int32), ones, width, salt)


@compiled
def _folded(starts: Array, terms: Array, values: Array, width: int, salt: int) -> Array:
    """`width` is a power of two."""
    result = np.zeros((len(starts) - 1, width), np.float32)
    for row in range(len(result)):
        for place in range(starts[row], starts[row + 1]):
            term = np.int64(terms[place]) + 1
            sign = 1 - 2 * ((term * (2654435761 + 81006 * salt * term) >> 21) & 1)
            result[row, (term * (2 * salt + 1) + 37 * salt) & (width - 1)] += sign * values[place]
    return result


@compiled
def _weighed(starts: Array, terms: Array, values: Array, idf: Array) -> Array:
    """At unit length, and on the grid."""
    result = np.empty(len(values), np.float32)
    for row in range(len(starts) - 1):
        squares = 0.0
        for place in range(starts[row], starts[row + 1]):
            result[place] = values[place] * idf[terms[place]]
            squares += result[place] * result[place]
        scale = GRID / np.sqrt(squares)
        for place in range(starts[row], starts[row + 1]):
            result[place] = np.rint(result[place] * scale) / GRID
    return result


class Transform(Record):
    documents: int = 0
    frequent: Packed = None
    """Two rows: the hashed terms that more than one document holds, and how many hold each."""
    centre: Packed = None
    components: Packed = None
    keeps_length: bool = False

    @classmethod
    def fit(cls, sample: Vectors, pca: int | None, metric: str) -> Self:
        """PCA waits for more texts than dimensions. With fewer it would erase all that is new."""
        fitted: dict[str, Any] = {"keeps_length": metric == "euclidean"}
        if isinstance(sample, Sparse):
            counts = np.bincount(sample.terms)
            [terms] = np.nonzero(counts > 1)
            frequent = np.stack([terms, counts[terms]]).astype(np.int32)
            fitted |= {"documents": len(sample), "frequent": frequent}
        if pca and pca < min(len(sample), PCA_SAMPLE):
            from sklearn.decomposition import PCA

            points = dense(cls(**fitted).apply(sample[:PCA_SAMPLE])).astype(np.float64)
            if points.var(0).any():
                found = PCA(min(pca, points.shape[1]), random_state=0).fit(points)
                fitted["centre"] = found.mean_.astype(np.float16)
                fitted["components"] = found.components_.astype(np.float16)
        return cls(**fitted)

    def apply(self, vectors: Vectors) -> Vectors:
        if isinstance(vectors, Sparse):
            vectors = Sparse(vectors.starts, vectors.terms, _weighed(*vectors.parts, self._idf))
        if self.components is None:
            return vectors if isinstance(vectors, Sparse) else on_grid(vectors)
        points = dense(vectors).astype(np.float64)
        projected = ((points - self.centre) * points.any(1, keepdims=True)) @ self._projection
        return on_grid(projected if self.keeps_length else unit(projected))

    @cached_property
    def _idf(self) -> Array:
        terms, counts = self.frequent
        holders = np.ones(TERMS)
        holders[terms] = counts
        return np.asarray(1 + np.log((1 + max(self.documents, 1)) / (1 + holders)), np.float32)

    @cached_property
    def _projection(self) -> Array:
        return np.asarray(self.components.T, np.float64)
