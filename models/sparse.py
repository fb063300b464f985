"""Sparse rows of hashed terms. Making one SciPy matrix takes longer than scoring an order."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
TERM_BITS = 18
TERMS = 2**TERM_BITS


@dataclass(slots=True)
class Sparse:
    starts: Array
    terms: Array
    values: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Array | slice) -> Self:
        first, last = self.starts[:-1][rows], self.starts[1:][rows]
        starts = np.concatenate([[0], np.cumsum(last - first)])
        places = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        return type(self)(starts, self.terms[places], self.values[places])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), TERMS

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.starts, self.terms, self.values
