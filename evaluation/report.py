"""One self-contained page that answers "would it work for us?"."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from protocall.domain.errors import InputError
from protocall.domain.files import replacing
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.evaluation import charts
from protocall.evaluation.comparison import compare
from protocall.evaluation.metrics import Scores, interval
from protocall.evaluation.pages import template
from protocall.evaluation.trial import Answer, held_out, teach
from protocall.indexing.classifier import Classifier

LISTED = 15
DOUBTED_AMONG = 5000
USUAL_TARGET = 0.97


def write_report(
    path: Path,
    classifier: Classifier,
    history: Sequence[LabelledOrder | Precedent],
    answers: Sequence[Answer],
    online: bool,
) -> None:
    """`classifier` has learnt `history`. In an online trial, each answered row was then learnt."""
    if online and len(answers) < 2:
        raise InputError("A report needs at least two labelled orders.")
    scores = Scores(answers)
    rows = [each.row for each in answers if isinstance(each.row, LabelledOrder)]
    split = len(rows) * 7 // 10 if online else 0
    comparison = compare(
        teach(classifier, rows[:split]), [*history, *rows[:split]], rows[split:], not online
    )
    if online:
        teach(classifier, rows[split:])
        parts = np.array_split(np.arange(len(rows)), min(12, -(-len(rows) // 50)))
        curve = {
            len(history) + int(p.mean()): (scores.right[p].mean(), scores.top3[p].mean())
            for p in parts
        }
    else:
        curve = {size: (s.right.mean(), s.top3.mean()) for size, s in comparison.by_size.items()}
    wrong = (each for each in held_out(classifier, DOUBTED_AMONG) if not each.within(1))
    doubted = sorted(wrong, key=lambda each: -each.first.probability)[:LISTED]
    target = classifier.settings.auto_precision or USUAL_TARGET
    confusions = Counter(
        zip(scores.truth[~scores.right], scores.suggested[~scores.right], strict=True)
    )
    counted = zip(scores.protocols, *scores.counts().tolist(), strict=True)
    page = template(Path(__file__).with_name("report.html")).render(
        today=datetime.now(UTC).date(),
        settings=classifier.settings,
        online=online,
        precedents=len(history),
        has_procedures=any(row.procedure for row in rows),
        scores=scores,
        summary=scores.summary(),
        interval=interval,
        target=target,
        comparison=comparison,
        automation_chart=charts.automation(scores, target),
        calibration_chart=charts.calibration(scores),
        learning_chart=charts.learning(curve),
        confusions=confusions.most_common(LISTED),
        protocols=sorted((each for each in counted if each[0]), key=lambda each: -each[1]),
        doubted=[each for each in doubted if each.first.probability >= 0.5],
    )
    with replacing(path) as file:
        file.write(page.encode())
