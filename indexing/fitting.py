"""Builds a scorer from the history, with given parameters or by fitting new ones."""

from dataclasses import replace
from functools import partial

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.settings import ClassifierSettings, Method
from protocall.indexing import cascade, repeats
from protocall.indexing.aggregators.base import Aggregator
from protocall.indexing.aggregators.bayes import Bayes
from protocall.indexing.aggregators.borda import Borda
from protocall.indexing.aggregators.iea import Integrated
from protocall.indexing.aggregators.kernel import Kernel
from protocall.indexing.aggregators.mis import InverseVariance
from protocall.indexing.calibration import Calibration
from protocall.indexing.core import Core, drawn
from protocall.indexing.corpus import Corpus
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.history import History
from protocall.indexing.outcomes import held_out_outcomes
from protocall.indexing.parameters import Basis, Parameters, StageParameters
from protocall.indexing.rounding import rounded
from protocall.indexing.scorer import Scorer, batches, known_without
from protocall.indexing.stage import Stage
from protocall.indexing.transform import PCA_SAMPLE, Transform
from protocall.indexing.view_index import ViewIndex
from protocall.models.encoder import Array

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
    history: History, embeddings: Embeddings, settings: ClassifierSettings, parameters: Parameters
) -> Scorer:
    corpus = _corpus(history, embeddings, settings, parameters.transforms, parameters.core)
    stages = []
    for each in parameters.stages:
        views = corpus.views if each is parameters.stages[-1] else _cheap(corpus)
        aggregator = AGGREGATORS[settings.method](corpus, views, settings, each.tuning)
        stages.append(Stage(corpus, aggregator, each))
    return Scorer(stages, embeddings, parameters)


def fit(
    history: History, embeddings: Embeddings, settings: ClassifierSettings, fingerprint: str
) -> Scorer:
    """Every sample is drawn by lot, so the result depends only on the set of precedents."""
    cases, transforms = drawn(history, IDF_SAMPLE), {}
    for view, encoder in embeddings.encoders.items():
        if view.applies_to(history.fields or {*Case._fields}):
            texts = [text for text in dict.fromkeys(view.render(cases)) if text]
            sample = embeddings.of(encoder, texts[: PCA_SAMPLE if encoder.stored_as else None])
            transforms[view.name] = Transform.fit(sample, view.pca, view.metric)
    is_kernel = settings.method == "kernel"
    core = Core.fit(history, settings.exact_limit) if is_kernel else None
    corpus = _corpus(history, embeddings, settings, transforms, core)

    cases = cases[:CALIBRATION_SAMPLE]
    (shares, counts), known = corpus.labels_of(cases), known_without(corpus, cases)
    fit_stage = partial(_fit_stage, corpus, settings, cases, shares, counts, known)
    last, features, _ = fit_stage(corpus.views)
    stages, answers = [last], last.fitted.calibration.probabilities(features, known)
    mixed = 0 < len(_cheap(corpus)) < len(corpus.views)
    if is_kernel and settings.cascade and mixed and len(cases) >= cascade.SHORTEST_HISTORY:
        first, quick_features, familiar = fit_stage(_cheap(corpus))
        quick = first.fitted.calibration.probabilities(quick_features, known)
        sure, unsure = cascade.fit_gate(quick, familiar, answers, shares)
        if unsure.mean() <= cascade.MOST_UNSURE:
            # The last stage now sees only hard orders, and must be honest about those.
            calibration = last.fitted.calibration.rescaled(
                features[:, unsure], known[unsure], shares[unsure]
            )
            stages = [_with(first, sure=sure), _with(last, calibration=calibration)]
            answers = np.where(unsure[:, None], calibration.probabilities(features, known), quick)

    parameters = Parameters(
        fingerprint=fingerprint,
        basis=Basis.of(history),
        transforms=transforms,
        core=core,
        stages=[each.fitted for each in stages],
        outcomes=held_out_outcomes(corpus, cases, answers),
    )
    return Scorer(stages, embeddings, parameters)


def _fit_stage(
    corpus: Corpus,
    settings: ClassifierSettings,
    cases: list[Case],
    shares: Array,
    counts: Array,
    known: Array,
    views: list[ViewIndex],
) -> tuple[Stage, Array, Array]:
    """With the features of each case as if it were new, and whether it would be familiar."""
    aggregator = AGGREGATORS[settings.method](corpus, views, settings, None)
    features = np.zeros((len(aggregator.beliefs) - 1, *shares.shape))
    familiarity = np.zeros(len(cases))
    for batch in batches(corpus, len(cases)):
        evidence = aggregator.weigh(corpus.query(cases[batch], held_out=True))
        features[:, batch], familiarity[batch] = evidence.features, evidence.familiarity
    calibration = Calibration.fit(aggregator.beliefs, features, known, shares)
    probabilities = calibration.probabilities(features, known)
    # Too short a history to hold that share gives the lowest bound.
    rank = int(settings.abstain_share * len(cases))
    familiar = np.clip(np.sort(familiarity)[rank - 1] if rank else 0, *aggregator.familiar_range)
    fitted = StageParameters(
        tuning=aggregator.tuning,
        calibration=calibration,
        repeat_weight=repeats.fit_weight(shares * counts[:, None], probabilities),
        familiar=rounded([familiar])[0] if settings.abstain_share else 0,
    )
    return Stage(corpus, aggregator, fitted), features, familiarity >= fitted.familiar


def _with(stage: Stage, **changes: object) -> Stage:
    return replace(stage, fitted=stage.fitted.model_copy(update=changes))


def _cheap(corpus: Corpus) -> list[ViewIndex]:
    return [view for view in corpus.views if view.is_cheap]


def _corpus(
    history: History,
    embeddings: Embeddings,
    settings: ClassifierSettings,
    transforms: dict[str, Transform],
    core: Core | None,
) -> Corpus:
    views = [
        ViewIndex(view, embeddings, transforms[view.name])
        for view in embeddings.encoders
        if view.name in transforms
    ]
    return Corpus(history, views, settings.method == "kernel", core)
