"""One view's index. Rows with the same text in this view share a slot."""

from dataclasses import dataclass

import numpy as np

from protocall.domain.orders import Case
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.growing import Growing
from protocall.indexing.transform import Transform
from protocall.indexing.vector_index import VectorIndex
from protocall.models.encoder import Array, Vectors

BLANK = 0


@dataclass(frozen=True)
class Probe:
    """Queries, as one view sees them."""

    vectors: Vectors
    slots: Array
    """Where the index holds the very same text, or -1."""

    def __getitem__(self, queries: slice) -> "Probe":
        return Probe(self.vectors[queries], self.slots[queries])


class ViewIndex:
    def __init__(self, embeddings: Embeddings, transform: Transform) -> None:
        self.view = embeddings.view
        self._embeddings, self._transform = embeddings, transform
        self._slots = {"": BLANK}
        blank = self._embed([""])
        self.vectors = VectorIndex(blank, self.view.metric)
        self.vectors.add(blank)
        self.slot_of_row = Growing(np.int64)
        self._users = Growing(np.int64)
        self._users.resize(1)

    def add(self, cases: list[Case]) -> None:
        texts = self.view.render(cases)
        if new := [text for text in dict.fromkeys(texts) if text not in self._slots]:
            self._embeddings.keep(new)
            self._slots.update({text: len(self.vectors) + place for place, text in enumerate(new)})
            self.vectors.add(self._embed(new))
            self._users.resize(len(self.vectors))
        slots = np.array([self._slots[text] for text in texts], np.int64)
        self.slot_of_row.append(slots)
        np.add.at(self._users.values, slots, 1)

    def release(self, rows: list[int]) -> None:
        np.subtract.at(self._users.values, self.slot_of_row.values[rows], 1)

    def probe(self, cases: list[Case]) -> Probe:
        texts = self.view.render(cases)
        return Probe(self._embed(texts), np.array([self._slots.get(text, -1) for text in texts]))

    def probe_rows(self, rows: Array) -> Probe:
        slots = self.slot_of_row.values[rows]
        return Probe(self.vectors.take(slots), slots)

    def is_blind(self, probe: Probe) -> Array:
        """Queries that lack this view's fields when no row does. The view has nothing to say."""
        return np.asarray((probe.slots == BLANK) & (self._users.values[BLANK] == 0))

    def similarity(self, probe: Probe, rows: Array | None = None) -> Array:
        """Equal texts score exactly 1, even blank ones. A blank scores 0 with any other."""
        slots = self.slot_of_row.values if rows is None else self.slot_of_row.values[rows]
        distinct, places = (None, slots) if rows is None else np.unique(slots, return_inverse=True)
        scores = self.vectors.similarity(probe.vectors, distinct)
        columns = np.arange(scores.shape[1]) if distinct is None else distinct
        scores[probe.slots == BLANK] = 0
        scores[:, columns == BLANK] = 0
        scores[probe.slots[:, None] == columns] = 1
        return scores.take(places, axis=1)

    def search(self, probe: Probe, count: int, most_rows: int | None = None) -> list[Array]:
        """The rows of each query's nearest texts, less any text with more than `most_rows`."""
        users = self._users.values
        live = users > 0
        live[BLANK] = False
        found = []
        for own, slots in zip(
            probe.slots, self.vectors.search(probe.vectors, count, live), strict=True
        ):
            wanted = np.zeros(len(users), bool)
            if own != BLANK:
                wanted[slots if most_rows is None else slots[users[slots] <= most_rows]] = True
            found.append(np.flatnonzero(wanted[self.slot_of_row.values]))
        return found

    def _embed(self, texts: list[str]) -> Vectors:
        return self._transform.apply(self._embeddings.of(texts))
