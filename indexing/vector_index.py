"""Vectors in numbered slots, with exact similarities and a FAISS index to find the nearest."""

from typing import Any

import faiss
import numpy as np
from scipy.sparse import csr_array

from protocall.indexing.growing import Growing, GrowingVectors
from protocall.indexing.transform import dense
from protocall.models.encoder import Array, Vectors

UNINVERTED_ROWS = 256


class VectorIndex:
    """Similarity is the inner product, or 1 - distance / 2 where the metric is Euclidean."""

    def __init__(self, example: Vectors, metric: str) -> None:
        self._vectors = GrowingVectors(example.shape[1], not isinstance(example, np.ndarray))
        self._euclidean = metric == "euclidean"
        self._squares = Growing(np.float32)
        self._inverted = csr_array((example.shape[1], 0), dtype=np.float32)
        kind = faiss.METRIC_L2 if self._euclidean else faiss.METRIC_INNER_PRODUCT
        self._faiss: Any = faiss.IndexFlat(dense(example).shape[1], kind)

    def __len__(self) -> int:
        return len(self._vectors)

    def add(self, vectors: Vectors) -> None:
        self._vectors.append(vectors)
        if self._euclidean:
            self._squares.append(_squares(vectors))

    def take(self, slots: Array) -> Vectors:
        return self._vectors.values[slots]

    def similarity(self, queries: Vectors, slots: Array | None = None) -> Array:
        """One row per query, over these slots or all of them."""
        products = (
            self._products(queries) if slots is None else _products(queries, self.take(slots))
        )
        if not self._euclidean:
            return products
        squares = self._squares.values if slots is None else self._squares.values[slots]
        return np.asarray(
            1 - np.sqrt(np.maximum(_squares(queries)[:, None] + squares - 2 * products, 0)) / 2
        )

    def search(self, queries: Vectors, count: int, live: Array) -> list[Array]:
        """About `count` live slots per query. Sparse vectors get twice that, to be rescored."""
        if self._faiss.ntotal < len(self):
            self._faiss.add(dense(self._vectors.values[self._faiss.ntotal :]))
        bitmap = np.packbits(live, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        only_live = faiss.SearchParameters()
        only_live.sel = selector
        count = min(len(self), count * (2 if self._vectors.sparse else 1))
        scores, slots = self._faiss.search(dense(queries), count + 1, params=only_live)
        # FAISS breaks a tie for last place by position, which is arrival order. So drop the tie.
        kept = (slots >= 0) & (scores != scores[:, -1:])
        return [found[keep] for found, keep in zip(slots, kept, strict=True)]

    def _products(self, queries: Vectors) -> Array:
        vectors = self._vectors.values
        if not self._vectors.sparse:
            return _products(queries, vectors)
        if len(self) - self._inverted.shape[1] > UNINVERTED_ROWS:
            self._inverted = vectors.T.tocsr()  # type: ignore[union-attr]
        recent = _products(queries, vectors[self._inverted.shape[1] :])
        return np.hstack([(queries @ self._inverted).toarray(), recent])


def _squares(vectors: Vectors) -> Array:
    return np.asarray((vectors * vectors).sum(1), np.float32)


def _products(left: Vectors, right: Vectors) -> Array:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.asarray(left @ right.T)
    # Renumber the left side's terms from 1. Every other term of the right side falls on 0.
    terms, columns = np.unique(left.indices, return_inverse=True)
    renumbered = np.zeros(left.shape[1], np.int32)
    renumbered[terms] = np.arange(1, len(terms) + 1)
    width = len(terms) + 1
    narrow = csr_array(
        (right.data, renumbered[right.indices], right.indptr), (right.shape[0], width)
    )
    others = csr_array((left.data, columns + 1, left.indptr), (left.shape[0], width))
    if left.shape[0] * width > 2**22:
        return np.asarray((others @ narrow.T).toarray())
    return np.asarray((narrow @ others.T.toarray()).T)
