"""The record that automation is judged on: first candidates against confirmed protocols."""

from itertools import islice

import numpy as np

from protocall.domain.precedents import UNDATED, Precedent
from protocall.indexing.automation import WINDOW, Outcome
from protocall.indexing.corpus import Corpus
from protocall.indexing.scorer import Scorer
from protocall.models.encoder import Array

LATEST_HELD_OUT = 100


def held_out_outcomes(corpus: Corpus, rows: Array, probabilities: Array) -> list[Outcome]:
    """Stand-ins for rows whose latest precedent does not say what its reviewer was shown."""
    outcomes = []
    for row, each in zip(rows, probabilities, strict=True):
        latest = corpus.lessons(row)[0]
        if not latest.shown and each.any():
            protocol = corpus.protocols[each.argmax()]
            outcomes.append(_outcome(corpus, latest, protocol, round(float(each.max()), 4)))
    return outcomes


def track_record(scorer: Scorer, chain: str) -> list[Outcome]:
    """Retrieval's or, if one is named, a chain's, oldest first. A chain's has no stand-ins."""
    corpus, history = scorer.corpus, scorer.corpus.history
    outcomes, unshown = [] if chain else list(scorer.parameters.outcomes), []
    fitted_to = scorer.parameters.basis.newest or UNDATED
    latest = list(islice(reversed(history.timeline), 4 * WINDOW))
    for precedent in reversed(latest):
        if shown := precedent.shown and precedent.shown.by(chain):
            protocol = history.protocol(shown.protocol)
            outcomes.append(_outcome(corpus, precedent, protocol, shown.confidence))
        elif not chain and precedent.when > fitted_to and precedent.case in corpus.row_of:
            unshown.append(precedent)
    # These came after the fit. Without them, a fall in precision would go unseen until the next.
    unshown = unshown[-LATEST_HELD_OUT:]
    rows = np.array([corpus.row_of[precedent.case] for precedent in unshown], np.int64)
    for precedent, candidates in zip(unshown, scorer.held_out(rows, 1), strict=True):
        outcomes += [_outcome(corpus, precedent, *candidate) for candidate in candidates]
    return sorted(outcomes, key=lambda outcome: outcome.when)


def _outcome(corpus: Corpus, precedent: Precedent, protocol: str, confidence: float) -> Outcome:
    right = protocol == corpus.history.protocol(precedent.protocol)
    return Outcome(precedent.when, protocol, confidence, right)
