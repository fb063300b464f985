"""One view's texts with their vectors, as the encoder gave them, so a refit encodes nothing."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from protocall.domain.views import View
from protocall.indexing.growing import GrowingVectors
from protocall.models.encoder import Encoder, Vectors


class Embeddings:
    def __init__(self, view: View, encoder: Encoder) -> None:
        self.view, self.encoder = view, encoder
        self._places: dict[str, int] = {}
        self._vectors = GrowingVectors(encoder.dimension, encoder.sparse)
        # An order that lacks the view's fields has the empty text, and a zero vector.
        blank = np.zeros((1, encoder.dimension), np.float32)
        self.restore([""], sparse.csr_array(blank) if encoder.sparse else blank)

    def __len__(self) -> int:
        return len(self._places)

    def keep(self, texts: Iterable[str]) -> None:
        if new := self._unknown(texts):
            self.restore(new, self.encoder.encode(new))

    def restore(self, texts: Sequence[str], vectors: Vectors) -> None:
        self._places.update(zip(texts, range(len(self), len(self) + len(texts)), strict=True))
        self._vectors.append(vectors)

    def of(self, texts: Sequence[str]) -> Vectors:
        """The vectors of any texts. Those not kept are encoded, and still not kept."""
        kept = [text for text in dict.fromkeys(texts) if text in self._places]
        vectors = self._vectors.values[np.array([self._places[text] for text in kept], int)]
        if new := self._unknown(texts):
            stack = sparse.vstack if self.encoder.sparse else np.vstack
            vectors = (
                stack([vectors, self.encoder.encode(new)]) if kept else self.encoder.encode(new)
            )
        places = {text: place for place, text in enumerate(kept + new)}
        order = [places[text] for text in texts]
        return vectors if order == list(range(len(places))) else vectors[np.array(order)]

    def only(self, texts: Iterable[str]) -> "Embeddings":
        """A copy that holds these texts and no others."""
        copy = Embeddings(self.view, self.encoder)
        wanted = copy._unknown(texts)
        copy.restore(wanted, self.of(wanted))
        return copy

    def _unknown(self, texts: Iterable[str]) -> list[str]:
        return [text for text in dict.fromkeys(texts) if text not in self._places]
