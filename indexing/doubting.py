"""Finds the labels that disagree with their neighbours."""

from protocall.domain.doubts import Doubt
from protocall.indexing.scorer import Scorer

MOST = 200
EXAMINED = 400
SURE = 0.6


def find_doubts(scorer: Scorer) -> list[Doubt]:
    corpus, history, doubts = scorer.corpus, scorer.corpus.history, []
    rows = scorer.suspects()[:EXAMINED]
    for row, best in zip(rows, scorer.held_out(rows, 1), strict=True):
        for instead, probability in best:
            doubts += [
                Doubt(
                    order_id=each.order_id,
                    protocol=each.protocol or "",
                    instead=history.spelling(instead),
                    probability=round(probability, 2),
                )
                for each in corpus.lessons(row)[:5]
                if probability >= SURE
                and history.protocol(each.protocol) != instead
                and not each.checked
            ]
    return sorted(doubts, key=lambda doubt: (-doubt.probability, doubt.order_id))[:MOST]
