"""From a scored order to its suggestion: status, holds and the precedents to show."""

from functools import cached_property

import numpy as np

from protocall.domain.holds import Holds
from protocall.domain.orders import Order
from protocall.domain.settings import ClassifierSettings
from protocall.domain.suggestions import Candidate, Citation, Status, Suggestion
from protocall.indexing.automation import Policy, is_audited
from protocall.indexing.outcomes import track_record
from protocall.indexing.scorer import Scored, Scorer

CANDIDATES = 5
CITATIONS = 5
QUOTED_CHARACTERS = 2000


class Suggester:
    """Good until the history changes."""

    def __init__(self, scorer: Scorer, settings: ClassifierSettings, holds: Holds) -> None:
        self._scorer, self._settings, self._holds = scorer, settings, holds
        self._corpus, self._history = scorer.corpus, scorer.corpus.history
        self._cited: dict[tuple[int, str], Citation] = {}

    def suggest(self, orders: list[Order]) -> list[Suggestion]:
        cases, ordered = [order.case for order in orders], [order.modality for order in orders]
        return list(map(self._suggestion, orders, self._scorer.score(cases, ordered, CANDIDATES)))

    @cached_property
    def _policy(self) -> Policy:
        target, listed = self._settings.auto_precision, self._settings.auto_protocols
        policy = Policy.earned(track_record(self._scorer), target) if target else Policy()
        if listed is None:
            return policy
        return Policy(policy.threshold, policy.protocols & set(map(self._history.protocol, listed)))

    def _suggestion(self, order: Order, scored: Scored) -> Suggestion:
        candidates = [
            Candidate(protocol=self._history.spelling(key), probability=probability)
            for key, probability in scored.candidates
        ]
        key, confidence = scored.candidates[0] if candidates else ("", 0.0)
        protocol = candidates[0].protocol if candidates and scored.familiar else None
        holds = self._holds.for_patient(order, protocol)
        status: Status = "review" if protocol else "abstain"
        if protocol and self._settings.auto_precision:
            holds += self._holds.for_automation(order, protocol)
            audited = is_audited(order.order_id, self._settings.audit_share)
            if not holds and not audited and self._policy.allows(key, confidence):
                status = "auto"
        return Suggestion(
            order_id=order.order_id,
            status=status,
            protocol=protocol,
            confidence=confidence,
            candidates=candidates,
            precedents=self._citations(scored, key),
            holds=holds,
            model=f"{self._settings.method}-{self._scorer.parameters.version}",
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
