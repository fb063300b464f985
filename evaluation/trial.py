"""A trial: labelled orders put to a pipeline, with the answers kept for scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol, Self

from tqdm import tqdm

from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder, Precedent, Shown
from protocall.domain.records import fold
from protocall.domain.suggestions import Candidate, Suggestion
from protocall.indexing.classifier import Classifier

CHUNK = 512
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Answer:
    row: LabelledOrder | Precedent
    truth: str
    """The confirmed protocol, or the one that has replaced it."""
    suggestion: Suggestion

    @classmethod
    def of(
        cls, row: LabelledOrder | Precedent, suggestion: Suggestion, catalogue: Catalogue
    ) -> Self:
        return cls(row, catalogue.today(row.protocol or ""), suggestion)

    @property
    def first(self) -> Candidate:
        return next(iter(self.suggestion.candidates), Candidate(protocol="", probability=0))

    def within(self, places: int) -> bool:
        return fold(self.truth) in (fold(c.protocol) for c in self.suggestion.candidates[:places])


class Pipeline(Protocol):
    def prepare(self, orders: Sequence[Order]) -> None:
        """These orders will be learnt. Embedding them now in one batch changes no answer."""

    def suggest(self, orders: Sequence[Order]) -> list[Suggestion]: ...

    def confirm(self, rows: Sequence[LabelledOrder]) -> None:
        """Return once they are learnt."""


class InProcess:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def prepare(self, orders: Sequence[Order]) -> None:
        self.classifier.embed(orders)

    def suggest(self, orders: Sequence[Order]) -> list[Suggestion]:
        return self.classifier.suggest(orders)

    def confirm(self, rows: Sequence[LabelledOrder]) -> None:
        self.classifier.learn(rows)


def teach(classifier: Classifier, history: Sequence[LabelledOrder | Precedent]) -> Classifier:
    with tqdm(total=len(history), desc="Learning", unit=" rows", leave=False) as bar:
        for start in range(0, len(history), CHUNK):
            classifier.learn(chunk := history[start : start + CHUNK])
            bar.update(len(chunk))
    return classifier


def in_time_order(rows: Sequence[LabelledOrder]) -> list[LabelledOrder]:
    """Undated rows come first, in file order, dated a second apart from 1970."""
    dated = [
        row.model_copy(
            update={"confirmed_at": row.confirmed_at or _EPOCH + timedelta(seconds=place)}
        )
        for place, row in enumerate(rows)
    ]
    return sorted(dated, key=lambda row: row.confirmed_at or _EPOCH)


def run(
    pipeline: Pipeline,
    rows: Sequence[LabelledOrder],
    catalogue: Catalogue,
    learn_every: int | None = None,
) -> list[Answer]:
    """Answer each row. With `learn_every`, confirm that many at a time once they are answered."""
    answers: list[Answer] = []
    rows, step = _with_distinct_ids(rows), learn_every or CHUNK
    orders = [Order(**{name: getattr(row, name) for name in Order.model_fields}) for row in rows]
    with tqdm(total=len(rows), desc="Suggesting", unit=" orders", leave=False) as bar:
        for start in range(0, len(rows), step):
            if learn_every and start % CHUNK < step:
                pipeline.prepare(orders[start : start + CHUNK])
            batch = slice(start, start + step)
            pairs = list(zip(rows[batch], pipeline.suggest(orders[batch]), strict=True))
            answers += [Answer.of(row, suggestion, catalogue) for row, suggestion in pairs]
            if learn_every:
                pipeline.confirm(
                    [row.model_copy(update={"shown": Shown.of(s)}) for row, s in pairs]
                )
            bar.update(len(pairs))
    return answers


def held_out(classifier: Classifier, size: int) -> list[Answer]:
    return [
        Answer.of(
            row,
            Suggestion(order_id=row.order_id, status="review", candidates=best),
            classifier.catalogue,
        )
        for row, best in classifier.held_out(size)
    ]


def _with_distinct_ids(rows: Sequence[LabelledOrder]) -> list[LabelledOrder]:
    """Every row is an order of its own. The stream would take a repeated id for an update."""
    taken, distinct = set(), []
    for place, row in enumerate(rows):
        repeated = row.order_id in taken
        distinct.append(
            row.model_copy(update={"order_id": f"{row.order_id[:200]}#{place}"})
            if repeated
            else row
        )
        taken.add(row.order_id)
    return distinct
