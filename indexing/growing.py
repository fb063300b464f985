"""Arrays that take new rows in constant time on average."""

import numpy as np
from numpy.typing import DTypeLike

from protocall.models.encoder import Array, Vectors
from protocall.models.sparse import Sparse


class Growing:
    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._buffer: Array = np.zeros((0, *row_shape), dtype)
        self.values = self._buffer

    def __len__(self) -> int:
        return len(self.values)

    def append(self, rows: Array) -> None:
        start = len(self)
        self.resize(start + len(rows))
        self.values[start:] = rows

    def resize(self, length: int, width: int | None = None) -> None:
        """Grow, filling with zeros."""
        row_shape = self._buffer.shape[1:] if width is None else (width,)
        if length > len(self._buffer) or row_shape != self._buffer.shape[1:]:
            self._buffer = np.zeros((length + length // 4 + 16, *row_shape), self._buffer.dtype)
            self._buffer[tuple(map(slice, self.values.shape))] = self.values
        self.values = self._buffer[:length]


class GrowingVectors:
    """Dense or sparse rows, like the example."""

    def __init__(self, example: Vectors) -> None:
        self._is_sparse = isinstance(example, Sparse)
        self._data = Growing(np.float32, *([] if self._is_sparse else example.shape[1:]))
        self._terms, self._starts = Growing(np.int32), Growing(np.int64)
        self._starts.resize(1)

    def __len__(self) -> int:
        return len(self._starts) - 1 if self._is_sparse else len(self._data)

    def append(self, vectors: Vectors) -> None:
        if isinstance(vectors, Sparse):
            self._starts.append(vectors.starts[1:] + len(self._data))
            self._terms.append(vectors.terms)
        self._data.append(vectors.values if isinstance(vectors, Sparse) else vectors)

    @property
    def values(self) -> Vectors:
        data = self._data.values
        return Sparse(self._starts.values, self._terms.values, data) if self._is_sparse else data
