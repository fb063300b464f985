"""Vectors in numbered slots, with exact similarities and a FAISS index to find the nearest."""

import threading
from typing import Any

import faiss
import numpy as np

from protocall.indexing.growing import Growing, GrowingVectors
from protocall.indexing.postings import Postings, products_within
from protocall.indexing.transform import dense
from protocall.models.encoder import Array, Vectors
from protocall.models.sparse import Sparse


class VectorIndex:
    """Similarity is the inner product, or 1 - distance / 2 where the metric is Euclidean."""

    def __init__(self, example: Vectors, metric: str) -> None:
        self._vectors, self._postings = GrowingVectors(example), Postings()
        self._filling = threading.Lock()
        self._euclidean = metric == "euclidean"
        self._squares = Growing(np.float32)
        kind = faiss.METRIC_L2 if self._euclidean else faiss.METRIC_INNER_PRODUCT
        self._faiss: Any = faiss.IndexFlat(dense(example).shape[1], kind)

    def __len__(self) -> int:
        return len(self._vectors)

    def add(self, vectors: Vectors) -> None:
        self._vectors.append(vectors)
        if isinstance(vectors, Sparse):
            self._postings.add(vectors)
        if self._euclidean:
            self._squares.append(_squares(vectors))

    def take(self, slots: Array) -> Vectors:
        return self._vectors.values[slots]

    def similarity(self, queries: Vectors, slots: Array | slice = slice(None)) -> Array:
        """One row per query, over these slots or all of them."""
        if isinstance(queries, Sparse):
            products = np.ascontiguousarray(self._postings.products(queries)[:, slots])
        else:
            products = queries @ np.asarray(self._vectors.values)[slots].T
        if not self._euclidean:
            return products
        return _closeness(_squares(queries)[:, None] + self._squares.values[slots], products)

    def within(self, vectors: Vectors, groups: Array) -> Array:
        """Of vectors that need not be in the index: for each group of them, all its pairs."""
        products = _within(vectors, groups)
        if not self._euclidean:
            return products
        squares = _squares(vectors)[groups]
        return _closeness(squares[:, :, None] + squares[:, None, :], products)

    def search(self, queries: Vectors, count: int, live: Array) -> list[Array]:
        """About `count` live slots per query. Sparse vectors get twice that, to be rescored."""
        with self._filling:
            if self._faiss.ntotal < len(self):
                self._faiss.add(dense(self._vectors.values[self._faiss.ntotal :]))
        count = min(len(self), count * (2 if isinstance(queries, Sparse) else 1))
        return nearest(self._faiss, dense(queries), count, live, faiss.SearchParameters())


def nearest(
    index: Any, queries: Array, count: int, live: Array | None, options: Any
) -> list[Array]:
    if live is not None:
        bitmap = np.packbits(live, bitorder="little")
        options.sel = selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))  # noqa: F841
    scores, slots = index.search(queries, count + 1, params=options)
    # FAISS breaks a tie for last place by position, which is arrival order. So drop the tie.
    kept = (slots >= 0) & (scores != scores[:, -1:])
    return [found[keep] for found, keep in zip(slots, kept, strict=True)]


def _closeness(squares: Array, products: Array) -> Array:
    return np.asarray(1 - np.sqrt(np.maximum(squares - 2 * products, 0)) / 2)


def _within(vectors: Vectors, groups: Array) -> Array:
    if isinstance(vectors, Sparse):
        return products_within(*vectors.parts, groups)
    members = vectors[groups]
    return np.asarray(members @ members.transpose(0, 2, 1))


def _squares(vectors: Vectors) -> Array:
    return _within(vectors, np.arange(len(vectors)).reshape(-1, 1)).ravel()
