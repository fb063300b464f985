"""Builds a scorer from the history, with given parameters or by fitting new ones."""

from collections.abc import Iterable
from heapq import nsmallest

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.settings import ClassifierSettings, Method
from protocall.indexing import repeats
from protocall.indexing.aggregators.base import Aggregator
from protocall.indexing.aggregators.bayes import Bayes
from protocall.indexing.aggregators.borda import Borda
from protocall.indexing.aggregators.iea import Integrated
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.aggregators.mis import InverseVariance
from protocall.indexing.calibration import Calibration
from protocall.indexing.corpus import Corpus, lot
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.history import History
from protocall.indexing.outcomes import held_out_outcomes
from protocall.indexing.parameters import Basis, Parameters
from protocall.indexing.rounding import rounded
from protocall.indexing.scorer import Scorer, held_out_evidence
from protocall.indexing.transform import Transform
from protocall.indexing.view_index import ViewIndex

AGGREGATORS: dict[Method, type[Aggregator]] = {
    "kernel": Kernel,
    "mis": InverseVariance,
    "borda": Borda,
    "bayes": Bayes,
    "iea": Integrated,
}
IDF_SAMPLE = 20_000
CALIBRATION_SAMPLE = 4000


def build(
    history: History,
    embeddings: Iterable[Embeddings],
    settings: ClassifierSettings,
    parameters: Parameters,
) -> Scorer:
    corpus = _corpus(history, embeddings, settings, parameters.transforms)
    aggregator = AGGREGATORS[settings.method](corpus, settings, parameters.tuning)
    return Scorer(corpus, aggregator, parameters)


def fit(
    history: History, embeddings: list[Embeddings], settings: ClassifierSettings, fingerprint: str
) -> Scorer:
    """Every sample is drawn by lot, so the result depends only on the set of precedents."""
    cases = nsmallest(IDF_SAMPLE, history.lessons, key=lot)
    transforms = {}
    for each in embeddings:
        if each.view.applies_to(history.fields or {*Case._fields}):
            texts = [text for text in dict.fromkeys(each.view.render(cases)) if text]
            transforms[each.view.name] = Transform.fit(
                each.of(texts), each.view.pca, each.view.metric
            )
    corpus = _corpus(history, embeddings, settings, transforms)
    aggregator = AGGREGATORS[settings.method](corpus, settings, None)

    rows = corpus.sample(CALIBRATION_SAMPLE)
    shares = corpus.shares[rows].astype(np.float64)
    features = np.zeros((*shares.shape, len(aggregator.beliefs) - 1))
    known, familiarity, done = np.zeros(shares.shape, bool), np.zeros(len(rows)), 0
    for evidence, batch_known in held_out_evidence(corpus, aggregator, rows):
        batch = slice(done, done := done + len(batch_known))
        features[batch], familiarity[batch] = evidence.features, evidence.familiarity
        known[batch] = batch_known
    calibration = Calibration.fit(aggregator.beliefs, features, known, shares)
    probabilities = calibration.probabilities(features, known)
    # Too short a history to hold that share gives the lowest bound.
    rank = int(settings.abstain_share * len(rows))
    familiar = np.clip(np.sort(familiarity)[rank - 1] if rank else 0, *aggregator.familiar_range)

    parameters = Parameters(
        fingerprint=fingerprint,
        basis=Basis.of(history),
        transforms=transforms,
        tuning=aggregator.tuning,
        calibration=calibration,
        repeat_weight=repeats.fit_weight(shares * corpus.repeats[rows, None], probabilities),
        familiar=rounded([familiar])[0] if settings.abstain_share else 0,
        outcomes=held_out_outcomes(corpus, rows, probabilities),
    )
    return Scorer(corpus, aggregator, parameters)


def _corpus(
    history: History,
    embeddings: Iterable[Embeddings],
    settings: ClassifierSettings,
    transforms: dict[str, Transform],
) -> Corpus:
    views = [
        ViewIndex(each, transforms[each.view.name])
        for each in embeddings
        if each.view.name in transforms
    ]
    return Corpus(history, views, name_all=settings.method == "kernel")
