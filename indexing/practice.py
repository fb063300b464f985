"""Follows a change of practice: a kind of order that lately gets another protocol."""

from typing import NamedTuple

import numpy as np

from protocall.indexing import changepoint
from protocall.indexing.aggregators.base import Neighbours
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.corpus import RECENT, Corpus
from protocall.models.encoder import Array

# Nobody says how wide a kind of order is, so try neighbourhoods of many sizes, widest first.
SIZES = np.unique(np.geomspace(4, 384, 20).astype(np.int16))[::-1]
ODDS = 2500
WITNESSES = 12
CONTESTED = 0.6
SPREADS = 3


class Series(NamedTuple):
    """Precedents, latest first, each with its row's place among the neighbours."""

    times: Array
    labels: Array
    places: Array


class Change(NamedTuple):
    new: int
    fresh: Array
    stale: Array
    returning: float
    """For each stale label, how many of the new protocol are there from an earlier time."""
    strength: float


def follow(corpus: Corpus, kernel: Kernel, near: Neighbours, probabilities: Array) -> Array:
    """Move the probability of a superseded protocol to the one that took its place."""
    leader = int(probabilities.argmax())
    times, labels = (each.ravel() for each in corpus.recent(near.rows))
    [items] = np.nonzero(labels >= 0)
    items = items[np.argsort(-times[items], kind="stable")]
    series = Series(times[items], labels[items], items // RECENT)
    for rival in _rivals(series, leader):
        # Only these two protocols, so that other traffic cannot hide a run.
        pair = (series.labels == leader) | (series.labels == rival)
        change = _widest_change(Series(*(each[pair] for each in series)))
        if change and change.new == rival and _supersedes(kernel, near, change):
            moved = probabilities.copy()
            moved[[leader, rival]] += np.array([-1, 1]) * moved[leader] * change.strength
            return moved
    return probabilities


def _rivals(series: Series, leader: int) -> list[int]:
    """Protocols that, in some neighbourhood, have a run with at most one of the leader in it."""
    inside = series.places < SIZES[:, None]
    leads = series.labels == leader
    sizes, items = np.nonzero(inside & ~leads & ((inside & leads).cumsum(1) < 2))
    width = series.labels.max(initial=0) + 1
    counts = np.bincount(sizes * width + series.labels[items], minlength=len(SIZES) * width)
    runs = counts.reshape(len(SIZES), width).max(0) >= changepoint.SHORTEST_RUN
    return list(dict.fromkeys(series.labels[runs[series.labels]].tolist()))


def _widest_change(pair: Series) -> Change | None:
    for size in SIZES:
        times, labels, places = (each[pair.places < size] for each in pair)
        new = changepoint.newcomer(labels)
        if new >= 0 and (run := changepoint.run_length(times, labels == new, ODDS)):
            fresh, stale = places[:run][labels[:run] == new], places[run:][labels[run:] != new]
            returning = (len(places) - run - len(stale)) / len(stale)
            return Change(new, fresh, stale, returning, strength=(len(fresh) + 1) / (run + 2))
    return None


def _supersedes(kernel: Kernel, near: Neighbours, change: Change) -> bool:
    """A burst of one protocol may just be a new kind of order next door.

    It replaces another only if its cases lie among the older ones, and the query does too.
    """
    places = np.array(list(dict.fromkeys(change.fresh.tolist()))[:WITNESSES])
    witnesses, stale = near.rows[places], near.rows[change.stale]
    relabelled = np.isin(witnesses, stale)
    if len(witnesses) < changepoint.SHORTEST_RUN and not relabelled.all():
        return False
    around, look = kernel.neighbours(witnesses), 1 + int(2 * change.returning)
    contested = relabelled | [np.isin(each.rows[:look], stale).any() for each in around]
    if contested.mean() < CONTESTED:
        return False
    reach = np.mean([each.similarity.max(initial=0) for each in around]) - 0.05
    if len(witnesses) > 1:
        among = kernel.likeness(witnesses, witnesses)[~np.eye(len(witnesses), dtype=bool)]
        reach = min(reach, among.mean() - max(SPREADS * among.std(), 0.05))
    return bool(near.similarity[places].mean() >= reach)
