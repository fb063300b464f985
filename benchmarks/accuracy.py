"""Accuracy on public sets, beside the paper's methods and two retrained baselines."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    DiskCache,
    answers,
    classifier,
    column,
    data_option,
    labelled,
    print_header,
    print_row,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from protocall import View
from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.precedents import LabelledOrder
from protocall.evaluation.metrics import Scores
from protocall.evaluation.trial import teach
from protocall.indexing.embeddings import Embeddings
from protocall.models.loading import load_encoder

SETS = {
    "banking77-1000": ("banking77/train-1000.csv", "banking77/test.csv"),
    "banking77": ("banking77/train.csv", "banking77/test.csv"),
    "ohsumed": ("ohsumed/train.csv", "ohsumed/test.csv"),
    "sst2": ("sst2/train.csv", "sst2/test.csv"),
    "midrc": ("midrc/all.csv", None),
    "mr": ("mr/train.csv", "mr/test.csv"),
    "ag_news": ("ag_news/train.csv", "ag_news/test.csv"),
}
Split = tuple[list[LabelledOrder], list[LabelledOrder], Catalogue]


def options(parser: ArgumentParser) -> None:
    data_option(parser)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS)[:5])
    parser.add_argument("--presets", nargs="+", default=["default", "accurate"])


def splits(data: Path, name: str) -> Iterator[Split]:
    train, test = SETS[name]
    rows = labelled(data / train)
    if test:
        yield rows, labelled(data / test), Catalogue()
        return
    names = sorted({row.protocol for row in rows})
    catalogue = Catalogue(entries=tuple(Entry(protocol=name) for name in names))
    folds = list(zip(rows, column(data / train, "fold"), strict=True))
    for fold in sorted({fold for _, fold in folds}):
        yield [r for r, f in folds if f != fold], [r for r, f in folds if f == fold], catalogue


def ours(folds: list[Split], **settings: str) -> Scores:
    found = []
    for history, test, catalogue in folds:
        found += answers(teach(classifier(catalogue, **settings), history), test)
    return Scores(found)


def retrained(folds: list[Split]) -> tuple[float, float]:
    encoder = load_encoder(View(name="minilm", encoder="minilm"), quantise=True)
    embed = partial(Embeddings({}, [DiskCache()]).of, encoder)
    right: tuple[list[bool], list[bool]] = [], []
    for history, test, _ in folds:
        texts, asked = ([row.case.reason for row in rows] for rows in (history, test))
        labels, truth = ([row.protocol for row in rows] for rows in (history, test))
        terms = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
        )
        svm = make_pipeline(terms, LinearSVC()).fit(texts, labels)
        regression = LogisticRegression(C=30, max_iter=2000).fit(embed(texts), labels)
        right[0].extend(svm.predict(asked) == truth)
        right[1].extend(regression.predict(embed(asked)) == truth)
    return float(np.mean(right[0])), float(np.mean(right[1]))


def run(arguments: Namespace) -> None:
    presets = [f"{name}: accuracy, macro-F1, calibration error" for name in arguments.presets]
    print_header("Set", "MIS", "IEA", "TF-IDF + SVM", "MiniLM + logistic regression", *presets)
    for name in arguments.sets:
        folds = list(splits(arguments.data, name))
        papers = [ours(folds, method=method).right.mean() for method in ("mis", "iea")]
        cells = [f"{100 * accuracy:.1f}" for accuracy in (*papers, *retrained(folds))]
        for preset in arguments.presets:
            each = ours(folds, preset=preset)
            cells.append(
                f"{100 * each.right.mean():.1f}, {100 * each.macro_f1():.1f}, "
                f"{each.calibration_error():.3f}"
            )
        print_row(name, *cells)
