"""A history under one set of parameters, ready to score cases."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from protocall.domain.catalogue import modalities
from protocall.domain.orders import Case
from protocall.domain.suggestions import CANDIDATES, CITATIONS
from protocall.indexing import practice
from protocall.indexing.aggregators.base import Evidence
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.corpus import Corpus
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.parameters import Parameters
from protocall.indexing.sketch_index import Found
from protocall.indexing.stage import Stage, margins
from protocall.models.encoder import Array
from protocall.models.threads import side_by_side

STRIDE = 4096


class Scored(NamedTuple):
    candidates: list[tuple[str, float]]
    """Protocol keys with their probabilities, best first."""
    nearest: Found
    familiar: bool


def batches(corpus: Corpus, count: int) -> Iterator[slice]:
    """Small enough that their similarities to every row stay in the processor's cache."""
    size = min(256, max(32, 2**19 // (len(corpus) + 1)))
    return (slice(start, start + size) for start in range(0, count, size))


def known_without(corpus: Corpus, cases: Sequence[Case]) -> Array:
    """For each learnt case, the protocols that would have been known without it."""
    rows = np.array([corpus.row_of.get(case, -1) for case in cases], np.int64)
    elsewhere = corpus.support - corpus.shares[rows] * (rows[:, None] >= 0) > 1e-6
    return np.asarray(
        corpus.known & (elsewhere | corpus.history.catalogue.is_closed | bool(corpus.archive))
    )


class Scorer:
    def __init__(self, stages: list[Stage], embeddings: Embeddings, parameters: Parameters) -> None:
        self.stages, self._embeddings, self.parameters = stages, embeddings, parameters
        self.corpus = stages[0].corpus
        self._note_protocols()

    def catch_up(self) -> None:
        if self.corpus.history.changed:
            before, change = self.corpus.known, self.corpus.catch_up()
            vars(self).pop("_challenged", None)
            for stage in self.stages:
                stage.aggregator.update(change)
            if not np.array_equal(before, self.corpus.known):
                self._note_protocols()

    def score(self, cases: Sequence[Case], ordered: Sequence[str]) -> Iterator[Scored]:
        """`ordered` holds each case's modality."""
        for start in range(0, len(cases), STRIDE):
            allowed = np.array([self._allowed(each) for each in ordered[start : start + STRIDE]])
            yield from self._cascade(cases[start : start + STRIDE], allowed, as_new=False)

    def held_out(self, cases: Sequence[Case]) -> Iterator[Scored]:
        """Each learnt case, as if it were new."""
        for start in range(0, len(cases), STRIDE):
            stride = cases[start : start + STRIDE]
            yield from self._cascade(stride, known_without(self.corpus, stride), as_new=True)

    def citing(self, case: Case, protocol: str) -> Found:
        """The case's nearest in the first stage, with the nearest that has this protocol."""
        _, _, evidence = self.stages[0].answer([case], self.corpus.known[None], as_new=False)
        return self._nearest(evidence, np.array([self.corpus.columns[protocol]]))[0]

    def usable(self, modality: str) -> set[str]:
        """The protocols that an order of this modality may be given."""
        return set(compress(self.corpus.protocols, self._allowed(modality) & self._offered))

    def suspects(self) -> Array:
        """Rows of cases. Where the method can tell quickly, the likeliest mistakes come first."""
        rows, aggregator = self.corpus.sample(len(self.corpus)), self.stages[-1].aggregator
        return aggregator.suspects(rows) if isinstance(aggregator, Kernel) else rows

    def _cascade(self, cases: Sequence[Case], allowed: Array, as_new: bool) -> list[Scored]:
        """A stage's answer stands if it is sure and the case familiar. The last's always does."""
        found: dict[int, Scored] = {}
        waiting = list(range(len(cases)))
        for stage in self.stages:
            if stage is self.stages[-1] and waiting:
                self._embeddings.warm(cases[place] for place in waiting)
            answer = partial(self._answer, stage, cases, allowed, as_new)
            jobs = [waiting[batch] for batch in batches(self.corpus, len(waiting))]
            for answers in side_by_side(answer, jobs):
                found |= answers
            waiting = [place for place in waiting if place not in found]
        return [found[place] for place in range(len(cases))]

    def _answer(
        self, stage: Stage, cases: Sequence[Case], allowed: Array, as_new: bool, places: list[int]
    ) -> dict[int, Scored]:
        usable, is_last = allowed[places], stage is self.stages[-1]
        probabilities, familiar, evidence = stage.answer([cases[p] for p in places], usable, as_new)
        stands = is_last | (familiar & (margins(probabilities) >= stage.fitted.sure))
        corpus, kernel, near = self.corpus, stage.aggregator, evidence.neighbours
        if isinstance(kernel, Kernel) and not as_new and corpus.history.newest:
            if is_last:
                practice.follow(corpus, kernel, near, probabilities)
            else:  # Wording alone is too poor a guide to how far a change reaches.
                stands &= ~self._challenged[probabilities.argmax(1)]
                stands[practice.suspected(corpus, kernel, near, probabilities)] = False
        # A retired protocol's probability is dropped, not shared out: the runner-up gains nothing.
        probabilities *= usable if as_new else usable & self._offered
        answers = zip(places, self._scored(probabilities, familiar, evidence), strict=True)
        return dict(compress(answers, stands.tolist()))

    @cached_property
    def _challenged(self) -> Array:
        kernel = self.stages[-1].aggregator
        assert isinstance(kernel, Kernel)  # No other method has a cascade.
        return practice.challenged(self.corpus, kernel)

    def _scored(self, probabilities: Array, familiar: Array, evidence: Evidence) -> list[Scored]:
        # Names break ties. Rounding first keeps the last bits of a sum from doing so.
        keys = -probabilities[:, self._by_name].astype(np.float32)
        best = self._by_name[keys.argsort(kind="stable")[:, :CANDIDATES]]
        chances = probabilities[np.arange(len(best))[:, None], best]
        leaders = best[:, 0].copy() if best.size else np.full(len(best), -1)
        protocols, shown = self.corpus.protocols, np.where(chances > 0, chances.round(4), -1)
        candidates = (
            [(protocols[column], p) for column, p in zip(*each, strict=True) if p >= 0]
            for each in zip(best.tolist(), shown.tolist(), strict=True)
        )
        return list(map(Scored, candidates, self._nearest(evidence, leaders), familiar.tolist()))

    def _nearest(self, evidence: Evidence, leaders: Array) -> list[Found]:
        rows, similarity = evidence.neighbours.citable(self.corpus, leaders, CITATIONS)
        cases, alike = self.corpus.cases, similarity.clip(-1, 1).round(4)
        near = (
            [(case, s) for row, s in zip(*each, strict=True) if row >= 0 and (case := cases[row])]
            for each in zip(rows.tolist(), alike.tolist(), strict=True)
        )
        return list(map(_merged, near, evidence.archived))

    def _note_protocols(self) -> None:
        protocols = self.corpus.protocols
        self._entries = list(map(self.corpus.history.catalogue.find, protocols))
        self._offered = np.array([not (each and each.retired) for each in self._entries], bool)
        self._by_name = np.array(sorted(range(len(protocols)), key=protocols.__getitem__), np.int64)
        self._masks: dict[str, Array] = {}

    def _allowed(self, modality: str) -> Array:
        if modality not in self._masks:
            if len(self._masks) > 1000:
                self._masks.clear()
            ordered = modalities(modality)
            suits = np.array([not each or each.suits(ordered) for each in self._entries], bool)
            self._masks[modality] = suits & self.corpus.known
        return self._masks[modality]


def _merged(near: Found, archived: Found) -> Found:
    if not archived:
        return near
    both = dict(near) | {case: round(min(similarity, 1), 4) for case, similarity in archived}
    return sorted(both.items(), key=lambda each: (-each[1], each[0]))
