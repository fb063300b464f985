"""The record that automation is judged on: first candidates against confirmed protocols."""

from itertools import islice

from protocall.domain.orders import Case
from protocall.domain.precedents import UNDATED
from protocall.indexing.automation import WINDOW, Outcome
from protocall.indexing.corpus import Corpus
from protocall.indexing.history import History, Lesson
from protocall.indexing.scorer import Scorer
from protocall.models.encoder import Array

LATEST_HELD_OUT = 100


def held_out_outcomes(corpus: Corpus, cases: list[Case], probabilities: Array) -> list[Outcome]:
    """Stand-ins for cases whose latest precedent does not say what its reviewer was shown."""
    history, outcomes = corpus.history, []
    for case, each in zip(cases, probabilities, strict=True):
        latest = history.lessons[case][-1]
        if not latest.shown and each.any():
            protocol = corpus.protocols[each.argmax()]
            outcomes.append(_outcome(history, latest, protocol, round(float(each.max()), 4)))
    return outcomes


def track_record(scorer: Scorer, chain: str) -> list[Outcome]:
    """Retrieval's or, if one is named, a chain's, oldest first. A chain's has no stand-ins."""
    history, fitted_to = scorer.corpus.history, scorer.parameters.basis.newest or UNDATED
    seen: list[Outcome] = []
    unshown: list[Lesson] = []
    for lesson in islice(reversed(history.timeline), 4 * WINDOW):
        for model, protocol, confidence in lesson.shown:
            if model == chain:
                seen.append(_outcome(history, lesson, history.protocol(protocol), confidence))
        if not (chain or lesson.shown) and lesson.when > fitted_to:
            unshown += [lesson] if lesson.case in history.lessons else []
        if len(seen) >= WINDOW:
            break
    outcomes = [*([] if chain else scorer.parameters.outcomes), *reversed(seen)]
    # These came after the fit. Without them, a fall in precision would go unseen until the next.
    unshown = unshown[:LATEST_HELD_OUT][::-1]
    for lesson, scored in zip(unshown, scorer.held_out([e.case for e in unshown]), strict=True):
        outcomes += [_outcome(history, lesson, *first) for first in scored.candidates[:1]]
    return sorted(outcomes, key=lambda outcome: outcome.when)


def _outcome(history: History, lesson: Lesson, protocol: str, confidence: float) -> Outcome:
    return Outcome(lesson.when, protocol, confidence, protocol == history.protocol(lesson.protocol))
