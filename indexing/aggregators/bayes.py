"""Bayesian aggregation: views are independent witnesses to which precedent is the match."""

import numpy as np
from scipy.special import softmax

from protocall.indexing.aggregators.multi_index import Lists, MultiIndex
from protocall.models.encoder import Array


class Bayes(MultiIndex):
    def fuse(self, lists: Lists) -> Array:
        """The posterior of each candidate, from a uniform prior.

        If a view's scores are normal, and a true match's mean is one deviation higher, the log
        likelihood ratio is the score in deviations. An absent candidate gets the list's lowest.
        """
        lowest = np.where(lists.listed, lists.scores, np.inf).min(1, keepdims=True)
        ratios = np.where(lists.listed, lists.scores, lowest) / np.sqrt(lists.variances)[:, None]
        return np.asarray(softmax(ratios.sum(0)))
