"""From a scored order to its suggestion: status, holds and the precedents to show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import orjson

from protocall.domain.chain import Verdict
from protocall.domain.doubts import Doubt
from protocall.domain.holds import Holds
from protocall.domain.orders import Case, Order
from protocall.domain.settings import ClassifierSettings
from protocall.domain.suggestions import CITATIONS, Status, Suggestion
from protocall.indexing.automation import Policy, is_audited
from protocall.indexing.doubting import find_doubts
from protocall.indexing.history import History
from protocall.indexing.outcomes import track_record
from protocall.indexing.scorer import Scored, Scorer

QUOTED_CHARACTERS = 2000
Fields = dict[str, Any]


class Suggester:
    """Good until the history changes."""

    def __init__(self, scorer: Scorer, settings: ClassifierSettings, holds: Holds) -> None:
        self._scorer, self._settings, self._holds = scorer, settings, holds
        self._history = history = scorer.corpus.history
        self._model = f"{settings.method}-{scorer.parameters.version}"
        self._policies: dict[str, Policy] = {}
        self._spelling = cache(history.spelling)
        self._citation = lru_cache(2**14)(partial(_citation, history))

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
        return self._scorer.score([each.case for each in orders], [e.modality for e in orders])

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
        rescored = scored._replace(candidates=[each for each in ranked if each[0] in usable])
        if ranked[0][0] != scored.candidates[0][0]:
            rescored = rescored._replace(nearest=self._scorer.citing(order.case, ranked[0][0]))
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
        key, confidence = scored.candidates[0] if scored.candidates else ("", 0.0)
        protocol = self._spelling(key) if key and scored.familiar else None
        holds, audited = self._holds.for_patient(order, protocol), False
        status: Status = "review" if protocol else "abstain"
        if protocol and (target := self._settings.auto_precision):
            holds += self._holds.for_automation(order, protocol)
            if not holds and self._policy(chain, target).allows(key, confidence):
                audited = is_audited(order.order_id, self._settings.audit_share)
                status = "review" if audited else "auto"
        # From plain fields in one call, which is several times quicker than a call per record.
        return Suggestion.model_validate(
            {
                "order_id": order.order_id,
                "status": status,
                "protocol": protocol,
                "confidence": confidence,
                "candidates": [
                    {"protocol": self._spelling(name), "probability": probability}
                    for name, probability in scored.candidates
                ],
                "precedents": self._citations(scored, key),
                "holds": holds,
                "learners": [],
                "model": chain or self._model,
                "audited": audited,
            }
        )

    def _citations(self, scored: Scored, key: str) -> list[Fields]:
        """The nearest cases, and always the nearest that supports the first candidate."""
        shown: list[Fields] = []
        supported = False
        for case, similarity in scored.nearest:
            agrees, fields = self._citation(case, key)
            if len(shown) < CITATIONS or agrees:
                shown[CITATIONS - 1 :] = shown[CITATIONS:]
                shown.append({**fields, "similarity": similarity})
            if (supported := supported or agrees) and len(shown) == CITATIONS:
                break
        return shown


def _citation(history: History, case: Case, key: str) -> tuple[bool, Fields]:
    """One precedent speaks for a case: the latest, among those of the suggested protocol."""
    lessons = history.lessons[case]
    agreeing = next((e for e in reversed(lessons) if history.protocol(e.protocol) == key), None)
    lesson = agreeing or lessons[-1]
    stored = orjson.loads(lesson.stored)
    return agreeing is not None, {
        "order_id": lesson.order_id,
        "protocol": history.spelling(history.protocol(lesson.protocol)),
        "reason": (stored.get("reason") or stored.get("text", ""))[:QUOTED_CHARACTERS],
        "procedure": stored.get("procedure", "")[:QUOTED_CHARACTERS],
        "reviewer": stored.get("reviewer", ""),
    }
