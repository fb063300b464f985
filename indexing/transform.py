"""The fitted step between an encoder and an index: IDF, PCA and rounding."""

from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

from protocall.domain.packed import Packed
from protocall.domain.records import Record
from protocall.models.encoder import Array, Vectors, unit, with_data

SKETCH = 1024
PCA_SAMPLE = 5000
GRID = np.float32(2**11)


def on_grid(vectors: Vectors) -> Vectors:
    """Round to multiples of 2^-11, which makes every inner product exact in float32.

    A similarity then cannot depend on the order of a sum, so not on the batch or the index's
    layout either.
    """
    if isinstance(vectors, np.ndarray):
        return (np.rint(vectors * GRID) / GRID).astype(np.float32)
    return with_data(vectors, np.rint(vectors.data * GRID) / GRID)


def dense(vectors: Vectors) -> Array:
    """FAISS and PCA take dense vectors, so fold sparse ones with a signed hash."""
    if isinstance(vectors, np.ndarray):
        return vectors
    return np.asarray(on_grid(unit((vectors @ _signed_hash(vectors.shape[1])).toarray())))


@cache
def _signed_hash(dimension: int) -> csr_array:
    columns = np.arange(dimension, dtype=np.int32)
    signs = (1 - 2 * (columns // SKETCH % 2)).astype(np.float32)
    return csr_array((signs, (columns, columns % SKETCH)), (dimension, SKETCH))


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
        if not isinstance(sample, np.ndarray):
            counts = np.bincount(sample.indices, minlength=sample.shape[1])
            [terms] = np.nonzero(counts > 1)
            frequent = np.stack([terms, counts[terms]]).astype(np.int32)
            fitted |= {"documents": sample.shape[0], "frequent": frequent}
        if pca and pca < min(sample.shape[0], PCA_SAMPLE):
            points = dense(cls(**fitted).apply(sample[:PCA_SAMPLE])).astype(np.float64)
            if points.var(0).any():
                found = PCA(min(pca, points.shape[1]), random_state=0).fit(points)
                fitted["centre"] = found.mean_.astype(np.float16)
                fitted["components"] = found.components_.astype(np.float16)
        return cls(**fitted)

    def apply(self, vectors: Vectors) -> Vectors:
        if not isinstance(vectors, np.ndarray):
            vectors = unit(with_data(vectors, vectors.data * self._idf(vectors.indices)))
        if self.components is not None:
            points = dense(vectors).astype(np.float64)
            vectors = ((points - self.centre) * points.any(1, keepdims=True)) @ self._projection
            vectors = vectors if self.keeps_length else unit(vectors)
        return on_grid(vectors)

    def _idf(self, terms: Array) -> Array:
        holders = self._holders.take(terms, mode="clip")
        return np.asarray(1 + np.log((1 + max(self.documents, 1)) / (1 + holders)))

    @cached_property
    def _holders(self) -> Array:
        """Ends in a 1, which stands for every later term."""
        terms, counts = self.frequent
        holders = np.ones(terms.max(initial=0) + 2)
        holders[terms] = counts
        return holders

    @cached_property
    def _projection(self) -> Array:
        return np.asarray(self.components.T, np.float64)
