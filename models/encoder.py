"""What an encoder is."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

import numpy as np

from protocall.models.sparse import Array as Array
from protocall.models.sparse import Sparse

Vectors: TypeAlias = Array | Sparse


class Encoder(Protocol):
    identity: str
    """Equal only for encoders whose vectors can be mixed."""
    dimension: int
    stored_as: str | None
    """The type that its vectors are kept in. None if encoding again is as quick as keeping."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return one vector per text, whatever else is in the batch. Only its direction counts."""


def unit(vectors: Array) -> Array:
    """Scale each row to length 1. A zero row stays zero."""
    return np.asarray(vectors / np.maximum(np.sqrt((vectors * vectors).sum(1))[:, None], 1e-12))
