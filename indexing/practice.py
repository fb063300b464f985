"""Follows a change of practice: a kind of order that lately gets another protocol."""

from collections.abc import Callable

import numpy as np

from protocall.indexing import changepoint
from protocall.indexing.aggregators.base import Neighbours
from protocall.indexing.corpus import RECENT, Corpus
from protocall.models.encoder import Array

Likeness = Callable[[Array, Array], Array]
# Nobody says how wide a kind of order is, so try neighbourhoods of many sizes, widest first.
SIZES = np.unique(np.geomspace(4, 384, 20).astype(np.int16))[::-1]
WITNESSES = 12


def follow(corpus: Corpus, likeness: Likeness, near: Neighbours, probabilities: Array) -> Array:
    """Move the probability of a superseded protocol to the one that took its place."""
    leader = probabilities.argmax()
    times, labels = (each.ravel() for each in corpus.recent(near.rows))
    [present] = np.nonzero(labels >= 0)
    order = present[np.argsort(-times[present], kind="stable")]
    times, labels, ranks = times[order], labels[order], order // RECENT
    series = [np.flatnonzero(ranks < size) for size in SIZES]
    newcomers = [changepoint.newcomer(labels[items[:4]]) for items in series]
    if set(newcomers) <= {-1, leader}:
        return probabilities
    for items, new in zip(series, newcomers, strict=True):
        if new < 0 or not (run := changepoint.run_length(times[items], labels[items] == new)):
            continue
        fresh = items[:run][labels[items[:run]] == new]
        stale = items[run:][labels[items[run:]] != new]
        old = _superseded(likeness, near, ranks, labels, fresh, stale)
        if old < 0:
            continue
        moved = probabilities.copy()
        share = probabilities[old] * (len(fresh) + 1) / (run + 2)
        moved[old] -= share
        moved[new] += share
        return moved
    return probabilities


def _superseded(
    likeness: Likeness, near: Neighbours, ranks: Array, labels: Array, fresh: Array, stale: Array
) -> int:
    """The protocol that the fresh labels replace for the query's kind of order, or -1.

    A burst of one protocol may just be a new kind of order next door. It replaces another only
    if its cases lie among the older ones, and the query lies among them too.
    """
    witnesses = np.array(list(dict.fromkeys(ranks[fresh].tolist()))[:WITNESSES])
    old_label = np.full(len(near.rows), -1)
    old_label[ranks[stale[::-1]]] = labels[stale[::-1]]
    alike = likeness(near.rows[witnesses], near.rows)
    own = np.arange(len(witnesses))
    relabelled = old_label[witnesses] >= 0
    if len(witnesses) < changepoint.SHORTEST_RUN and not relabelled.all():
        return -1
    alike[own, witnesses] = -1
    replaced = np.where(relabelled, old_label[witnesses], old_label[alike.argmax(1)])
    by_chance = len(set(ranks[stale])) / len({*ranks[stale], *ranks[fresh]})
    if (replaced >= 0).mean() < max(0.3, by_chance / 2):
        return -1
    among = alike[:, witnesses][~np.eye(len(witnesses), dtype=bool)]
    reach = alike.max(1).mean() - 0.05
    if len(among):
        reach = min(reach, among.mean() - max(2.5 * among.std(), 0.05))
    if near.similarity[witnesses].mean() < reach:
        return -1
    losers = replaced[replaced >= 0].tolist()
    return int(max(losers, key=losers.count))
