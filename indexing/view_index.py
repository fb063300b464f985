"""One view's index. Rows with the same text in this view share a slot."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.views import View
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.growing import Growing
from protocall.indexing.transform import Transform
from protocall.indexing.vector_index import VectorIndex
from protocall.models.compiled import compiled
from protocall.models.encoder import Array, Vectors

BLANK = 0


@dataclass(slots=True)
class Probe:
    """Queries, as one view sees them."""

    vectors: Vectors
    slots: Array
    """Where the index holds the very same text, or -1."""

    def __getitem__(self, queries: slice) -> "Probe":
        return Probe(self.vectors[queries], self.slots[queries])


@dataclass(slots=True)
class Query:
    """Cases to look up. A view encodes them only if it is asked."""

    without: Array
    """For each, a row to answer without, or -1."""
    cases: list[Case] = field(default_factory=list)
    """With none, the queries are those rows themselves."""
    _probes: "dict[ViewIndex, Probe]" = field(default_factory=dict)

    @classmethod
    def of(cls, cases: list[Case]) -> Self:
        return cls(np.full(len(cases), -1), cases)

    def __len__(self) -> int:
        return len(self.without)

    def probe(self, view: "ViewIndex") -> Probe:
        if view not in self._probes:
            self._probes[view] = view.probe(self.cases) if self.cases else view.stored(self.without)
        return self._probes[view]


class ViewIndex:
    def __init__(self, view: View, embeddings: Embeddings, transform: Transform) -> None:
        self.view, self._embeddings, self._transform = view, embeddings, transform
        self._encoder = embeddings.encoders[view]
        self.is_cheap = not self._encoder.stored_as
        self.clear()

    def clear(self) -> None:
        self._slots = {"": BLANK}
        blank = self._embed([""])
        self.vectors = VectorIndex(blank, self.view.metric)
        self.vectors.add(blank)
        self._slot_of_row, self._users = Growing(np.uint32), Growing(np.int64)
        self._users.resize(1)

    def add(self, cases: list[Case]) -> None:
        texts = self.view.render(cases)
        if new := [text for text in dict.fromkeys(texts) if text not in self._slots]:
            self._slots.update({text: len(self.vectors) + place for place, text in enumerate(new)})
            self.vectors.add(self._embed(new))
            self._users.resize(len(self.vectors))
        slots = np.array([self._slots[text] for text in texts], np.int64)
        self._slot_of_row.append(slots)
        np.add.at(self._users.values, slots, 1)

    def release(self, rows: list[int]) -> None:
        np.subtract.at(self._users.values, self._slot_of_row.values[rows], 1)

    def probe(self, cases: list[Case]) -> Probe:
        texts = self.view.render(cases)
        return Probe(self._embed(texts), np.array([self._slots.get(text, -1) for text in texts]))

    def stored(self, rows: Array) -> Probe:
        slots = self._slot_of_row.values[rows].astype(np.int64)
        return Probe(self.vectors.take(slots), slots)

    def is_blind(self, probe: Probe) -> Array:
        """Queries that lack this view's fields when no row does. The view has nothing to say."""
        return np.asarray(probe.slots == (-2 if self._users.values[BLANK] else BLANK))

    def similarity(self, probe: Probe, rows: Array | None = None) -> Array:
        total = np.zeros((len(probe.slots), len(self._slot_of_row if rows is None else rows)), "f")
        self.add_similarity(total, np.float32(1), probe, rows)
        return total

    def add_similarity(
        self, total: Array, weight: np.float32, probe: Probe, rows: Array | None = None
    ) -> None:
        """Equal texts score exactly 1, even blank ones. A blank scores 0 with any other."""
        if rows is None:
            slots = places = self._slot_of_row.values
            scores = self.vectors.similarity(probe.vectors)
        else:
            slots, places = self._slot_of_row.values[rows], np.arange(len(rows), dtype=np.uint32)
            scores = self.vectors.similarity(probe.vectors, slots)
        _add(total, weight, scores, places, slots, probe.slots)

    def within(self, cases: list[Case], size: int) -> Array:
        """The same similarity, of all pairs in each group of `size` cases, with rows or not."""
        places = {"": BLANK}
        numbers = [places.setdefault(text, len(places)) for text in self.view.render(cases)]
        groups = np.array(numbers).reshape(-1, size)
        scores = self.vectors.within(self._embed(list(places)), groups)
        left, right = groups[:, :, None], groups[:, None, :]
        return np.where(left == right, np.float32(1), scores * (left * right != BLANK))

    def search(self, probe: Probe, count: int) -> list[Array]:
        """The rows of each query's nearest texts."""
        live = self._users.values > 0
        live[BLANK] = False
        found = []
        for own, slots in zip(
            probe.slots, self.vectors.search(probe.vectors, count, live), strict=True
        ):
            wanted = np.zeros(len(live), bool)
            wanted[slots] = own != BLANK
            found.append(np.flatnonzero(wanted[self._slot_of_row.values]))
        return found

    def _embed(self, texts: list[str]) -> Vectors:
        return self._transform.apply(self._embeddings.of(self._encoder, texts))


@compiled
def _add(
    total: Array, weight: np.float32, scores: Array, places: Array, slots: Array, own: Array
) -> None:
    for query in range(len(total)):
        sums, found = total[query], scores[query]
        for row in range(len(slots)):
            score = found[places[row]]
            score = np.float32(0) if slots[row] == BLANK or own[query] == BLANK else score
            sums[row] += weight * (np.float32(1) if slots[row] == own[query] else score)
