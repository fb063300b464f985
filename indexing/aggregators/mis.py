"""MIS as the paper ran it: a mean weighted by inverse variance, with zero for the absent."""

import numpy as np

from protocall.indexing.aggregators.multi_index import Lists, MultiIndex
from protocall.models.encoder import Array


class InverseVariance(MultiIndex):
    def fuse(self, lists: Lists) -> Array:
        return np.average(lists.scores * lists.listed, axis=0, weights=1 / lists.variances)
