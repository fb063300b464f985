"""Finds the labels that disagree with their neighbours."""

from protocall.domain.doubts import Doubt
from protocall.indexing.scorer import Scorer

MOST = 200
EXAMINED = 400
SURE = 0.6


def find_doubts(scorer: Scorer) -> list[Doubt]:
    history, doubts = scorer.corpus.history, []
    cases = scorer.corpus.cases_at(scorer.suspects()[:EXAMINED])
    for case, scored in zip(cases, scorer.held_out(cases), strict=True):
        for instead, probability in scored.candidates[:1]:
            doubts += [
                Doubt(
                    order_id=each.order_id,
                    protocol=each.protocol,
                    instead=history.spelling(instead),
                    probability=round(probability, 2),
                )
                for each in history.lessons[case][-5:]
                if probability >= SURE
                and history.protocol(each.protocol) != instead
                and not each.precedent.checked
            ]
    return sorted(doubts, key=lambda doubt: (-doubt.probability, doubt.order_id))[:MOST]
