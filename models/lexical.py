"""Word and character term frequencies. Hashing needs no vocabulary, so new words count at once."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

from protocall.models.encoder import Vectors, unit, with_data

ANALYSERS: dict[str, dict[str, Any]] = {
    "word": {"token_pattern": r"\S+"},
    "char": {"ngram_range": (3, 5), "analyzer": "char_wb"},
}
_SEPARATORS = re.compile(r"[\W_]+")
_SLASH_BETWEEN_LETTERS = re.compile(r"(?<=\b[a-z])/(?=[a-z]\b)")


def _words(text: str) -> str:
    """Shorthand such as w/o and r/o stays one word, so that it does not look like w/."""
    return _SEPARATORS.sub(" ", _SLASH_BETWEEN_LETTERS.sub("", text.lower())).strip() or text


class LexicalEncoder:
    """The TF of TF-IDF. The IDF is fitted, so it belongs to the parameters."""

    dimension = 2**18
    sparse = True

    def __init__(self, kind: str) -> None:
        self.identity = f"{kind}-1"
        self._hasher = HashingVectorizer(
            **ANALYSERS[kind],
            preprocessor=_words,
            n_features=self.dimension,
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )

    def encode(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return csr_array((0, self.dimension), dtype=np.float32)
        counts = csr_array(self._hasher.transform(texts))
        return unit(with_data(counts, 1 + np.log(counts.data)))
