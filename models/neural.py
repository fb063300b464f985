"""What neural encoders share: windows over long text, batches by length, and pooling."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from protocall.domain.errors import ModelError
from protocall.models.encoder import Array, unit
from protocall.models.tokens import special_tokens

DEFAULT_WINDOW = 512


class NeuralEncoder(ABC):
    identity: str
    dimension: int
    stored_as: str | None = "<f2"
    batch_tokens = 2048
    pad_to = 1
    """At 1, a batch holds one length and no padding, so it cannot change a text's vector."""

    def __init__(self, max_tokens: int) -> None:
        self._opening, self._closing = special_tokens(self._tokenise)
        self._room = max_tokens - len(self._opening) - len(self._closing)
        [self._filler] = self._tokenise(["a"], False)
        if self._room < 1:
            raise ModelError(f"max_tokens = {max_tokens} leaves no room for text.")
        self.dimension = self._pooled(np.array([self._filler[:1]]), np.ones((1, 1), int)).shape[1]

    @abstractmethod
    def _tokenise(self, texts: Sequence[str], special_tokens: bool) -> list[list[int]]: ...

    @abstractmethod
    def _pooled(self, tokens: Array, mask: Array) -> Array:
        """Run the model on a batch that is padded on the right, and pool each row's states."""

    def encode(self, texts: Sequence[str]) -> Array:
        """A text longer than the window is cut into even parts, whose vectors are averaged."""
        by_width: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, tokens in enumerate(self._tokenise(texts, False) if texts else []):
            for window in self._windows(tokens or self._filler):
                by_width[-(-len(window) // self.pad_to) * self.pad_to].append((row, window))
        rows, batches = [], []
        for width, windows in sorted(by_width.items()):
            step = max(1, self.batch_tokens // width)
            rows += [row for row, _ in windows]
            for start in range(0, len(windows), step):
                batches.append([window for _, window in windows[start : start + step]])
        sums = np.zeros((len(texts), self.dimension))
        for row, vector in zip(rows, chain.from_iterable(self._run_all(batches)), strict=True):
            sums[row] += vector
        return unit(sums).astype(np.float32)

    def _run_all(self, batches: list[list[list[int]]]) -> list[Array]:
        return list(map(self._run, batches))

    def _run(self, batch: list[list[int]]) -> Array:
        width = -(-len(batch[0]) // self.pad_to) * self.pad_to
        padded = np.array([window + [0] * (width - len(window)) for window in batch])
        mask = np.arange(width) < np.array([[len(window)] for window in batch])
        return unit(self._pooled(padded, mask.astype(np.int64)))

    def _windows(self, tokens: list[int]) -> Iterator[list[int]]:
        count = -(-len(tokens) // self._room)
        for part in range(count):
            start, stop = len(tokens) * part // count, len(tokens) * (part + 1) // count
            yield self._opening + tokens[start:stop] + self._closing
