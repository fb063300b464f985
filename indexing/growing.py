"""Arrays that take new rows in constant time on average."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from protocall.models.encoder import Array, Vectors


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
    """Dense or sparse rows."""

    def __init__(self, dimension: int, sparse: bool) -> None:
        self.dimension, self.sparse = dimension, sparse
        self._data = Growing(np.float32) if sparse else Growing(np.float32, dimension)
        self._columns, self._starts = Growing(np.int32), Growing(np.int32)
        self._starts.resize(1)

    def __len__(self) -> int:
        return len(self._starts) - 1 if self.sparse else len(self._data)

    def append(self, vectors: Vectors) -> None:
        if self.sparse:
            self._starts.append(vectors.indptr[1:] + len(self._data))  # type: ignore[union-attr]
            self._columns.append(vectors.indices)  # type: ignore[union-attr]
        self._data.append(np.asarray(vectors.data))

    @property
    def values(self) -> Vectors:
        if not self.sparse:
            return self._data.values
        parts = self._data.values, self._columns.values, self._starts.values
        return csr_array(parts, (len(self), self.dimension))
