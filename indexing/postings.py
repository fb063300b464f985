"""An inverted index of sparse vectors, which takes new ones in constant time on average."""

import numpy as np

from protocall.indexing.growing import Growing
from protocall.models.compiled import compiled
from protocall.models.encoder import Array
from protocall.models.sparse import TERMS, Sparse


class Postings:
    """Each term's list lies in one arena. A list that is full moves to the end, with more room."""

    def __init__(self) -> None:
        self._count = 0
        self._lists = np.zeros((TERMS, 3), np.uint32)
        """Its start, its length and its room."""
        self._slots, self._values = Growing(np.uint32), Growing(np.float32)

    def add(self, vectors: Sparse) -> None:
        terms, counts = np.unique(vectors.terms, return_counts=True)
        needed = self._lists[terms, 1] + counts
        full = needed > self._lists[terms, 2]
        rooms = needed[full] * 3 // 2 + 1
        starts = len(self._slots) + np.cumsum(rooms) - rooms
        for column in (self._slots, self._values):
            column.resize(len(column) + int(rooms.sum()))
        arena = self._lists, self._slots.values, self._values.values
        _move(terms[full], starts, rooms, *arena)
        _insert(*vectors.parts, self._count, *arena)
        self._count += len(vectors)

    def products(self, queries: Sparse) -> Array:
        arena = self._lists, self._slots.values, self._values.values
        return _products(*queries.parts, self._count, *arena)


@compiled
def _move(
    terms: Array, starts: Array, rooms: Array, lists: Array, slots: Array, held: Array
) -> None:
    for place, term in enumerate(terms):
        for item in range(np.int64(lists[term, 1])):
            slots[starts[place] + item] = slots[lists[term, 0] + item]
            held[starts[place] + item] = held[lists[term, 0] + item]
        lists[term, 0], lists[term, 2] = starts[place], rooms[place]


@compiled
def _insert(
    starts: Array, terms: Array, values: Array, first: int, lists: Array, slots: Array, held: Array
) -> None:
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            end = lists[terms[place], 0] + lists[terms[place], 1]
            slots[end], held[end] = first + row, values[place]
            lists[terms[place], 1] += 1


@compiled
def _products(
    starts: Array, terms: Array, values: Array, count: int, lists: Array, slots: Array, held: Array
) -> Array:
    result = np.zeros((len(starts) - 1, count), np.float32)
    for row in range(len(result)):
        sums = result[row]
        for place in range(starts[row], starts[row + 1]):
            start, value = lists[terms[place], 0], values[place]
            # Unsigned indices spare a test for negative ones in the innermost loop.
            for item in range(np.uint64(start), np.uint64(start + lists[terms[place], 1])):
                sums[slots[item]] += value * held[item]
    return result


@compiled
def products_within(starts: Array, terms: Array, values: Array, groups: Array) -> Array:
    """For each group of rows, the inner products of all its pairs."""
    size, spread = groups.shape[1], np.zeros(TERMS, np.float32)
    result = np.zeros((len(groups), size, size), np.float32)
    for group, rows in enumerate(groups):
        for first in range(size):
            if first and rows[first] == rows[first - 1]:
                result[group, first] = result[group, first - 1]
                result[group, :, first] = result[group, :, first - 1]
                continue
            for place in range(starts[rows[first]], starts[rows[first] + 1]):
                spread[terms[place]] = values[place]
            for second in range(first, size):
                total = np.float32(0)
                for place in range(
                    np.uint64(starts[rows[second]]), np.uint64(starts[rows[second] + 1])
                ):
                    total += spread[np.uint32(terms[place])] * values[place]
                result[group, first, second] = result[group, second, first] = total
            for place in range(starts[rows[first]], starts[rows[first] + 1]):
                spread[terms[place]] = 0
    return result
