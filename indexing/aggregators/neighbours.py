"""Each query's nearest rows, for a whole batch at once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from protocall.indexing.corpus import MIXED, Corpus
from protocall.models.compiled import compiled
from protocall.models.encoder import Array

NEIGHBOURHOOD = 384
_NONE = np.iinfo(np.int64).max


class Neighbours(NamedTuple):
    """Queries by places, nearest first. Rows are padded with -1."""

    rows: Array
    similarity: Array

    @classmethod
    def among(cls, corpus: Corpus, weighted: Array, seeing: Array, without: Array) -> Self:
        """From the weighted sums for all rows. Lots break ties, so arrival order cannot."""
        keys = _keys(weighted.view(np.int32), corpus.by_lot, without)
        if keys.shape[1] > 2 * NEIGHBOURHOOD:
            keys.partition(NEIGHBOURHOOD)
            keys = keys[:, :NEIGHBOURHOOD].copy()
        keys.sort()
        return cls(*_unpacked(keys, corpus.by_lot, weighted, seeing))

    @classmethod
    def padded(cls, found: Sequence[tuple[Array, Array]]) -> Self:
        shape = len(found), max((len(rows) for rows, _ in found), default=0)
        near = cls(np.full(shape, -1), np.zeros(shape, np.float32))
        for place, (rows, similarity) in enumerate(found):
            near.rows[place, : len(rows)], near.similarity[place, : len(rows)] = rows, similarity
        return near

    def of(self, place: int) -> tuple[Array, Array]:
        found = self.rows[place] >= 0
        return self.rows[place, found], self.similarity[place, found]

    def put_first(self, place: int, row: int) -> None:
        for column, first in zip(self, (row, 1), strict=True):
            column[place, 1:], column[place, 0] = column[place, :-1], first

    def by_protocol(self, corpus: Corpus) -> Array:
        """The similarity of each protocol's nearest row or, if it has none here, of the last."""
        return _by_protocol(*self, corpus.sole, corpus.shares)

    def citable(self, corpus: Corpus, leaders: Array, count: int) -> Self:
        """The nearest rows of cases, and then the nearest for the leader if none of those is."""
        return type(self)(
            *_citable(self.rows, self.similarity, corpus.repeats, corpus.shares, leaders, count)
        )


@compiled
def _keys(bits: Array, by_lot: Array, without: Array) -> Array:
    """Whole numbers, which NumPy sorts many times faster than it sorts their places."""
    keys = np.empty((len(bits), len(by_lot)), np.int64)
    for query in range(len(bits)):
        for rank in range(len(by_lot)):
            score = np.int64(bits[query, np.uint64(by_lot[rank])])
            rising = score ^ ((score >> 31) & 0x7FFFFFFF)
            keys[query, rank] = _NONE if by_lot[rank] == without[query] else (-rising << 32) + rank
    return keys


@compiled
def _unpacked(keys: Array, by_lot: Array, weighted: Array, seeing: Array) -> tuple[Array, Array]:
    rows = np.full((len(keys), min(keys.shape[1], NEIGHBOURHOOD)), -1)
    similarity = np.zeros(rows.shape, np.float32)
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            if keys[query, place] != _NONE:
                rows[query, place] = row = by_lot[keys[query, place] & 0xFFFFFFFF]
                similarity[query, place] = weighted[query, row] / seeing[query]
    return rows, similarity


@compiled
def _by_protocol(rows: Array, similarity: Array, sole: Array, shares: Array) -> Array:
    best = np.zeros((len(rows), shares.shape[1]))
    for query in range(len(rows)):
        count = rows.shape[1]
        while count and rows[query, count - 1] < 0:
            count -= 1
        for column in range(shares.shape[1] if count else 0):
            best[query, column] = similarity[query, count - 1]
        for place in range(count - 1, -1, -1):
            row = rows[query, place]
            if sole[row] != MIXED:
                best[query, sole[row]] = similarity[query, place]
            for column in range(shares.shape[1] if sole[row] == MIXED else 0):
                if shares[row, column] > 0:
                    best[query, column] = similarity[query, place]
    return best


@compiled
def _citable(
    rows: Array, similarity: Array, repeats: Array, shares: Array, leaders: Array, count: int
) -> tuple[Array, Array]:
    cited, alike = np.full((len(rows), count + 1), -1), np.zeros((len(rows), count + 1))
    for query in range(len(rows)):
        found, supported = 0, leaders[query] < 0
        for place, row in enumerate(rows[query]):
            if row < 0 or (supported and found >= count):
                break
            supports = leaders[query] >= 0 and shares[row, leaders[query]] > 0
            if repeats[row] and (found < count or supports):
                cited[query, found], alike[query, found] = row, similarity[query, place]
                found, supported = found + 1, supported or supports
    return cited, alike
