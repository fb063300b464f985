"""Borda count: in each view, first place earns all the points and each later one a point less."""

import numpy as np

from protocall.indexing.aggregators.multi_index import Lists, MultiIndex
from protocall.models.encoder import Array


class Borda(MultiIndex):
    def fuse(self, lists: Lists) -> Array:
        points = np.zeros_like(lists.scores)
        for earned, scores, listed in zip(points, lists.scores, lists.listed, strict=True):
            # Equal scores share a place.
            _, places = np.unique(-scores[listed], return_inverse=True)
            earned[listed] = 1 - places / self.settings.neighbours
        return np.asarray(points.mean(0))
