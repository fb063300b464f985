"""A quick ranking of texts by the wording that they share, with no index and nothing fitted."""

from collections.abc import Mapping, Sequence

import numpy as np

from protocall.domain.orders import Case
from protocall.indexing.transform import dense
from protocall.models.lexical import LexicalEncoder

BLOCK = 2048


def by_shared_wording(cases: Mapping[str, Case], others: Sequence[Case]) -> list[str]:
    """The keys, from the case that is most like one of the others to the least."""
    encode, keys = LexicalEncoder("word").encode, list(cases)
    targets, best = dense(encode([" ".join(each) for each in others])), [np.zeros(0)]
    for start in range(0, len(keys), BLOCK):
        texts = [" ".join(cases[key]) for key in keys[start : start + BLOCK]]
        best.append((dense(encode(texts)) @ targets.T).max(1))
    return [keys[place] for place in np.argsort(-np.concatenate(best), kind="stable")]
