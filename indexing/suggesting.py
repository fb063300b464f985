"""From a scored order to its suggestion: status, holds and the precedents to show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from protocall.domain.chain import Verdict
from protocall.domain.doubts import Doubt
from protocall.domain.holds import Holds
from protocall.domain.orders import Order
from protocall.domain.settings import ClassifierSettings
from protocall.domain.suggestions import CANDIDATES, Candidate, Citation, Status, Suggestion
from protocall.indexing.automation import Policy, is_audited
from protocall.indexing.doubting import find_doubts
from protocall.indexing.outcomes import track_record
from protocall.indexing.scorer import Scored, Scorer

CITATIONS = 5
QUOTED_CHARACTERS = 2000


class Suggester:
    """Good until the history changes."""

    def __init__(self, scorer: Scorer, settings: ClassifierSettings, holds: Holds) -> None:
        self._scorer, self._settings, self._holds = scorer, settings, holds
        self._corpus, self._history = scorer.corpus, scorer.corpus.history
        self._policies: dict[str, Policy] = {}
        self._cited: dict[tuple[int, str], Citation] = {}

    def suggest(self, orders: Sequence[Order]) -> list[Suggestion]:
        return list(map(self._suggestion, orders, self._score(orders)))

    def revise(
        self, orders: Sequence[Order], verdicts: Sequence[Verdict]
    ) -> list[Suggestion | None]:
        return list(map(self._revision, orders, verdicts, self._score(orders)))

    @cached_property
    def doubts(self) -> list[Doubt]:
        return find_doubts(self._scorer)

    def _score(self, orders: Sequence[Order]) -> Iterator[Scored]:
        cases, ordered = [order.case for order in orders], [order.modality for order in orders]
        return self._scorer.score(cases, ordered, CANDIDATES)

    def _revision(self, order: Order, verdict: Verdict, scored: Scored) -> Suggestion | None:
        """None if retrieval has changed its mind since, or the chain's choice cannot be given."""
        key, usable = self._history.protocol, self._scorer.usable(order.modality)
        merged: Counter[str] = Counter()
        for each in verdict.candidates:
            merged[key(each.protocol)] += each.probability  # type: ignore[assignment]
        ranked = [
            (name, round(float(probability), 4)) for name, probability in merged.most_common()
        ]
        unchanged = scored.candidates and scored.candidates[0][0] == key(verdict.instead_of)
        if not unchanged or ranked[0][0] not in usable:
            return None
        rescored = replace(scored, candidates=[each for each in ranked if each[0] in usable])
        suggestion = self._suggestion(order, rescored, chain=f"chain-{verdict.chain}")
        return suggestion.model_copy(update={"source": "chain", "learners": verdict.learners})

    def _policy(self, chain: str, target: float) -> Policy:
        """Each chain earns automation on a record of its own."""
        if chain not in self._policies:
            policy = Policy.earned(track_record(self._scorer, chain), target)
            if (listed := self._settings.auto_protocols) is not None:
                allowed = policy.protocols & set(map(self._history.protocol, listed))
                policy = replace(policy, protocols=allowed)
            self._policies[chain] = policy
        return self._policies[chain]

    def _suggestion(self, order: Order, scored: Scored, chain: str = "") -> Suggestion:
        candidates = [
            Candidate(protocol=self._history.spelling(key), probability=probability)
            for key, probability in scored.candidates
        ]
        key, confidence = scored.candidates[0] if candidates else ("", 0.0)
        protocol = candidates[0].protocol if candidates and scored.familiar else None
        holds = self._holds.for_patient(order, protocol)
        status: Status = "review" if protocol else "abstain"
        audited = False
        if protocol and (target := self._settings.auto_precision):
            holds += self._holds.for_automation(order, protocol)
            if not holds and self._policy(chain, target).allows(key, confidence):
                audited = is_audited(order.order_id, self._settings.audit_share)
                status = "review" if audited else "auto"
        return Suggestion(
            order_id=order.order_id,
            status=status,
            protocol=protocol,
            confidence=confidence,
            candidates=candidates,
            precedents=self._citations(scored, key),
            holds=holds,
            audited=audited,
            model=chain or f"{self._settings.method}-{self._scorer.parameters.version}",
        )

    def _citations(self, scored: Scored, key: str) -> list[Citation]:
        """The nearest cases, and always the nearest that supports the first candidate."""
        corpus, (rows, similarity) = self._corpus, scored.neighbours
        [places] = np.nonzero(corpus.repeats[rows])
        shown = places[:CITATIONS].tolist()
        if key:
            supporting = places[corpus.shares[rows[places], corpus.protocols.index(key)] > 0]
            if len(supporting) and supporting[0] not in shown:
                shown[-1] = supporting[0]
        return [
            self._citation(int(rows[place]), key).model_copy(
                update={"similarity": round(float(np.clip(similarity[place], -1, 1)), 4)}
            )
            for place in shown
        ]

    def _citation(self, row: int, key: str) -> Citation:
        """One precedent speaks for a case: the latest, among those of the suggested protocol."""
        if (row, key) not in self._cited:
            history, lessons = self._history, self._corpus.lessons(row)
            agreeing = (each for each in lessons if history.protocol(each.protocol) == key)
            precedent = next(agreeing, lessons[0])
            self._cited[row, key] = Citation(
                order_id=precedent.order_id,
                protocol=history.spelling(history.protocol(precedent.protocol)),
                similarity=0,
                reason=(precedent.reason or precedent.text)[:QUOTED_CHARACTERS],
                procedure=precedent.procedure[:QUOTED_CHARACTERS],
                reviewer=precedent.reviewer,
            )
        return self._cited[row, key]
