"""Follows a change of practice: a kind of order that lately gets another protocol."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.aggregators.neighbours import NEIGHBOURHOOD, Neighbours
from protocall.indexing.changepoint import SHORTEST_RUN, newcomer, run_length
from protocall.indexing.corpus import Corpus
from protocall.models.compiled import compiled
from protocall.models.encoder import Array

# Nobody says how wide a kind of order is, so try neighbourhoods of many sizes, widest first.
SIZES = np.unique(np.geomspace(4, NEIGHBOURHOOD, 20).astype(np.int64))[::-1].copy()
ODDS = 2500
LATEST = 1000
WITNESSES = 12
CONTESTED = 0.6
SPREADS = 3
Run = tuple[int, int, int, Array, Array]
"""A query, a rival of its leader, the length of its run, and the two's labels and places."""
Around = Callable[[int], tuple[list[int], float]]


class Change(NamedTuple):
    witnesses: Array
    stale: Array
    """Places among the neighbours: of the run's latest cases, and of the labels that it follows."""
    returning: float
    """For each stale label, how many of the new protocol are there from an earlier time."""
    strength: float

    @classmethod
    def of(cls, is_new: Array, places: Array, run: int) -> "Change":
        fresh, stale = places[:run][is_new[:run]], places[run:][~is_new[run:]]
        returning = (len(places) - run - len(stale)) / len(stale)
        witnesses = np.array(list(dict.fromkeys(fresh.tolist()))[:WITNESSES])
        return cls(witnesses, stale, returning, strength=(len(fresh) + 1) / (run + 2))


def challenged(corpus: Corpus, kernel: Kernel) -> Array:
    """Per protocol: whether most of the latest cases that look like it were given one other."""
    times, labels, rows = (each[:LATEST] for each in corpus.timeline)
    # Undated precedents have no order, and nor have those that tie with the last one here.
    dated = times > (times[-1] if len(times) == LATEST else 0)
    labels, expected = labels[dated], kernel.expected(rows[dated])
    found = np.zeros(len(corpus.protocols), bool)
    for column in np.flatnonzero(np.bincount(expected[expected != labels]) >= SHORTEST_RUN):
        found[column] = newcomer(labels[expected == column]) not in (-1, column)
    return found


def suspected(corpus: Corpus, kernel: Kernel, near: Neighbours, probabilities: Array) -> list[int]:
    """The queries near a run of a rival, whose cases lie among the leader's."""
    changes = _changes(corpus, near, probabilities)
    around = cache(partial(_around, kernel))
    return [query for query, _, change in changes if _contests(around, near.rows[query], change)]


def follow(corpus: Corpus, kernel: Kernel, near: Neighbours, probabilities: Array) -> None:
    """Move the probability of each superseded protocol to the one that took its place."""
    leaders, moved, around = probabilities.argmax(1), set(), cache(partial(_around, kernel))
    for query, rival, change in _changes(corpus, near, probabilities):
        rows, similarity = near.of(query)
        if query in moved or not _contests(around, rows, change):
            continue
        witnesses = rows[change.witnesses]
        if similarity[change.witnesses].mean() >= _reach(kernel, around, witnesses):
            moved.add(query)
            amount = probabilities[query, leaders[query]] * change.strength
            probabilities[query, [leaders[query], rival]] += [-amount, amount]


def _changes(
    corpus: Corpus, near: Neighbours, probabilities: Array
) -> list[tuple[int, int, Change]]:
    """A query, a rival of its leader, and that rival's run."""
    runs = _runs(near.rows, probabilities.argmax(1), *corpus.timeline, *corpus.sampling)
    return [
        (query, rival, Change.of(labels == rival, places, run))
        for query, rival, run, labels, places in runs[1:]
    ]


def _around(kernel: Kernel, row: int) -> tuple[list[int], float]:
    """A row's neighbours, and the similarity of the nearest."""
    near = kernel.neighbours(np.array([row]))
    return near.rows[0].tolist(), float(near.similarity[0, 0])


def _contests(around: Around, rows: Array, change: Change) -> bool:
    """A burst of one protocol may just be a new kind of order next door.

    It replaces another only if its cases lie among the older ones.
    """
    witnesses, stale = rows[change.witnesses].tolist(), set(rows[change.stale].tolist())
    if len(witnesses) < SHORTEST_RUN and not stale.issuperset(witnesses):
        return False
    look = 1 + int(2 * change.returning)
    contested = sum(not stale.isdisjoint([row, *around(row)[0][:look]]) for row in witnesses)
    return contested >= CONTESTED * len(witnesses)


def _reach(kernel: Kernel, around: Around, witnesses: Array) -> float:
    """How like a run's cases a query must be, for the change to apply to it."""
    reach = np.mean([around(row)[1] for row in witnesses.tolist()]) - 0.05
    if len(witnesses) > 1:
        among = kernel.likeness(witnesses, witnesses)[~np.eye(len(witnesses), dtype=bool)]
        reach = min(reach, among.mean() - max(SPREADS * among.std(), 0.05))
    return float(reach)


@compiled
def _runs(
    near: Array,
    leaders: Array,
    times: Array,
    labels: Array,
    rows: Array,
    shares: Array,
    lots: Array,
) -> list[Run]:
    """Each query's rivals that show a run. The first entry only tells the compiler their type."""
    place_of = np.full(len(lots) + 1, NEIGHBOURHOOD)
    items, places = np.empty(len(rows) + 1, np.int64), np.empty(len(rows) + 1, np.int64)
    found = [(0, 0, 0, items, places)]
    for query in range(len(near)):
        for place in range(near.shape[1]):
            place_of[near[query, place]] = place
        count = 0
        for item in range(len(rows)):
            items[count], places[count] = item, place_of[rows[item]]
            count += places[count] < NEIGHBOURHOOD
        for place in range(near.shape[1]):
            place_of[near[query, place]] = NEIGHBOURHOOD
        for rival in _rivals(labels, items[:count], places, leaders[query], len(shares)):
            # Only these two protocols, so that other traffic cannot hide a run.
            pair = np.empty(count + 1), np.empty(count + 1, np.int64), np.empty(count + 1, np.int64)
            # And at one rate, or a core's sample would make the commoner one look new.
            length, rate = 0, min(shares[rival], shares[leaders[query]])
            for at in range(count):
                label = labels[items[at]]
                pair[0][length] = times[items[at]]
                pair[1][length], pair[2][length] = label, places[at]
                is_drawn = lots[rows[items[at]]] < rate
                length += ((label == leaders[query]) | (label == rival)) & is_drawn
            new, run, length = _widest_run(pair[0], pair[1], pair[2], length)
            if new == rival:
                found.append((query, rival, run, pair[1][:length], pair[2][:length]))
    return found


@compiled
def _widest_run(times: Array, labels: Array, places: Array, length: int) -> tuple[int, int, int]:
    """Narrows the series in place. Returns the new label or -1, its run and the series' length."""
    for reach in SIZES:
        before, length = length, 0
        for at in range(before):
            times[length], labels[length], places[length] = times[at], labels[at], places[at]
            length += places[at] < reach
        new = newcomer(labels[:length])
        if new >= 0 and (length < before or reach == SIZES[0]):
            run = run_length(times[:length], labels[:length] == new, ODDS)
            if run:
                return new, run, length
    return -1, 0, 0


@compiled
def _rivals(labels: Array, items: Array, places: Array, leader: int, width: int) -> list[int]:
    """Protocols that, in some neighbourhood, have a run with at most one of the leader in it."""
    is_rival, counts = np.zeros(width, np.bool_), np.zeros(width, np.int64)
    for reach in SIZES:
        counts[:] = 0
        for at, item in enumerate(items):
            if places[at] < reach:
                counts[labels[item]] += 1
                if counts[leader] > 1:
                    break
                is_rival[labels[item]] |= counts[labels[item]] >= SHORTEST_RUN
    rivals = []
    for item in items:
        if is_rival[labels[item]]:
            is_rival[labels[item]] = False
            rivals.append(labels[item])
    return rivals
