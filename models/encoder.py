"""What an encoder is."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Vectors: TypeAlias = Array | csr_array


class Encoder(Protocol):
    identity: str
    """Equal only for encoders whose vectors can be mixed."""
    dimension: int
    sparse: bool

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector per text, whatever else is in the batch."""


def unit(vectors: Vectors) -> Vectors:
    """Scale each row to length 1. A zero row stays zero."""
    if isinstance(vectors, np.ndarray):
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    rows = np.repeat(np.arange(vectors.shape[0]), np.diff(vectors.indptr))
    lengths = np.sqrt(np.bincount(rows, np.square(vectors.data), vectors.shape[0]))
    return with_data(vectors, vectors.data / np.maximum(lengths, 1e-12)[rows])


def with_data(vectors: csr_array, data: Array) -> csr_array:
    return csr_array((data.astype(np.float32), vectors.indices, vectors.indptr), vectors.shape)
