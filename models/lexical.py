"""Word and character term frequencies. Hashing needs no vocabulary, so new words count at once."""

import sys
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from protocall.models.compiled import compiled
from protocall.models.sparse import TERM_BITS, TERMS, Array, Sparse

KINDS = ("word", "char")
SHORTEST, LONGEST = 3, 5
_IS_LETTER = np.strings.isalnum(np.arange(sys.maxunicode + 1, dtype="<u4").view("<U1"))
_SPACE, _SLASH, _A, _Z = map(ord, " /az")
_SEED, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # FNV-1a
_SPREAD, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 - TERM_BITS)


class LexicalEncoder:
    """The TF of TF-IDF, over words or over runs of 3 to 5 characters within words.

    The IDF is fitted, so it belongs to the parameters.
    """

    dimension = TERMS
    stored_as: str | None = None

    def __init__(self, kind: str) -> None:
        self.identity, self._by_word = f"{kind}-2", kind == "word"

    def encode(self, texts: Sequence[str]) -> Sparse:
        lower = [text.lower() for text in texts]
        codes = np.frombuffer("".join(lower).encode("utf-32-le", "surrogatepass"), np.uint32)
        bounds = np.array([0, *accumulate(map(len, lower))])
        return Sparse(*_count(codes, bounds, _IS_LETTER, self._by_word))


@compiled
def _count(codes: Array, bounds: Array, is_letter: Array, by_word: bool) -> tuple[Array, ...]:
    starts, longest = np.zeros(len(bounds), np.int64), 0
    for row in range(len(bounds) - 1):
        longest = max(longest, bounds[row + 1] - bounds[row])
    terms = np.empty(len(codes) * (1 if by_word else LONGEST - SHORTEST + 1), np.int32)
    counts, words = np.empty(len(terms), np.float32), np.empty(longest + 2, np.uint32)
    size = 64
    while size < 8 * longest:
        size *= 2
    # An open hash table, from a term to its place. Places from before this row mean "empty".
    places, end = np.full(size, -1, np.int64), 0
    for row in range(len(bounds) - 1):
        length = _words(codes[bounds[row] : bounds[row + 1]], is_letter, words)
        for first in range(length - 1):
            if by_word and words[first] != _SPACE:
                continue
            state = _SEED
            for last in range(first, length if by_word else min(length, first + LONGEST)):
                state = (state ^ np.uint64(words[last])) * _PRIME
                ends_word = last > first and words[last] == _SPACE
                if ends_word if by_word else last - first >= SHORTEST - 1:
                    term = np.int64((state * _SPREAD) >> _SHIFT)
                    probe = term & (size - 1)
                    while places[probe] >= starts[row] and terms[places[probe]] != term:
                        probe = (probe + 1) & (size - 1)
                    if places[probe] < starts[row]:
                        places[probe], terms[end], counts[end] = end, term, 0
                        end += 1
                    counts[places[probe]] += 1
                if ends_word:
                    break
        starts[row + 1] = end
    for place in range(end):
        if counts[place] > 1:
            counts[place] = 1 + np.log(counts[place])
    return starts, terms[:end], counts[:end]


@compiled
def _words(text: Array, is_letter: Array, words: Array) -> int:
    """Write the words with one space around each, and return the length of that.

    Shorthand such as w/o and r/o stays one word, so that it does not look like w/. A text with no
    letter or digit is taken as it is.
    """
    has_letters = False
    for code in text:
        has_letters |= is_letter[code]
    words[0], length = _SPACE, 1
    for place, code in enumerate(text):
        if is_letter[code] or (not has_letters and code != _SPACE):
            words[length] = code
            length += 1
        elif words[length - 1] != _SPACE and not _is_shorthand(text, place, is_letter):
            words[length] = _SPACE
            length += 1
    words[length] = _SPACE
    return length + int(words[length - 1] != _SPACE)


@compiled
def _is_shorthand(text: Array, place: int, is_letter: Array) -> bool:
    return bool(
        text[place] == _SLASH
        and 0 < place < len(text) - 1
        and _A <= text[place - 1] <= _Z
        and _A <= text[place + 1] <= _Z
        and (place < 2 or not is_letter[text[place - 2]])
        and (place + 2 == len(text) or not is_letter[text[place + 2]])
    )
