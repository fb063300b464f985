"""The classifier that the agents, the command line and the evaluation all call."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson

from protocall.domain.catalogue import Catalogue
from protocall.domain.chain import Verdict
from protocall.domain.doubts import Doubt
from protocall.domain.errors import InputError
from protocall.domain.holds import Holds
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.records import digest
from protocall.domain.settings import ClassifierSettings, ModelSettings, Settings
from protocall.domain.suggestions import Candidate, Suggestion
from protocall.ehr.catalogue import read_catalogue
from protocall.indexing import fitting, snapshot
from protocall.indexing.core import drawn
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.history import History, Lesson
from protocall.indexing.hurry import HURRY
from protocall.indexing.parameters import Parameters
from protocall.indexing.scorer import Scorer
from protocall.indexing.suggesting import Suggester
from protocall.models.cache import PROCESS_CACHE, VectorCache
from protocall.models.loading import load_encoder

MOST_LITTER = 0.25
Row = Mapping[str, Any]
Learnable = Row | LabelledOrder | Precedent | Lesson
Given = TypeVar("Given")
Parsed = TypeVar("Parsed")


class Classifier:
    """Suggests protocols from precedents. Threads may share one; their calls take turns.

    Keyword options are settings, and override the environment and protocall.toml. With
    `refits=False` the parameters change only through `refit` and `adopt`.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        catalogue: Catalogue | Path | str | None = None,
        cache: VectorCache | None = None,
        refits: bool = True,
        **options: Any,
    ) -> None:
        self.settings = settings.changed(**options) if settings else Settings.load(**options)
        if not isinstance(catalogue, Catalogue):
            path = catalogue or self.settings.catalogue
            catalogue = read_catalogue(Path(path)) if path else Catalogue()
        self.catalogue = catalogue
        self.holds = Holds(self.settings.holds, catalogue)
        self._cache, self._refits = cache, refits
        self._history = History(catalogue, self.settings.window)
        device, quantise = self.settings.device, self.settings.quantise
        encoders = {
            view: load_encoder(view, device, quantise) for view in self.settings.chosen_views
        }
        self.embeddings = Embeddings(encoders, [PROCESS_CACHE, *([cache] if cache else [])])
        self._sequence = count(1)
        self._parameters: Parameters | None = None
        self._scorer: Scorer | None = None
        self._suggester: Suggester | None = None
        self._lock = threading.RLock()
        identities = [encoder.identity for encoder in encoders.values()]
        inputs = [self.settings.only(ModelSettings), identities, catalogue.model_dump()]
        self.fingerprint = digest(orjson.dumps(inputs))

    def __len__(self) -> int:
        """The number of precedents, exceptions included."""
        with self._lock:
            return self._history.labelled

    def learn(self, rows: Iterable[Learnable]) -> None:
        """Add precedents, or replace those with the same ids. One bad row and none is learnt."""
        with self._lock:
            self._take(_each(rows, self._lesson))

    def forget(self, order_ids: Iterable[str]) -> None:
        """An id that was never learnt is no error."""
        if isinstance(order_ids, str):
            raise InputError("forget takes a list of order ids, not one id")
        with self._lock:
            for order_id in order_ids:
                self._history.remove(order_id)
            self._suggester = None

    def suggest(self, orders: Iterable[Row | Order]) -> list[Suggestion]:
        """One suggestion per order, in the same order."""
        parsed = _each(orders, Order.parse)
        with self._lock:
            suggester = self._suggesting()
            with HURRY if len(parsed) >= 16 else nullcontext():
                answers = iter(suggester.suggest([o for o in parsed if o.action != "cancel"]))
        return [
            Suggestion(order_id=order.order_id, status="withdrawn")
            if order.action == "cancel"
            else next(answers)
            for order in parsed
        ]

    def revise(
        self, orders: Sequence[Order], verdicts: Sequence[Verdict]
    ) -> list[Suggestion | None]:
        """A chain's verdicts as suggestions, under the catalogue, holds and precision bound."""
        with self._lock:
            return self._suggesting().revise(orders, verdicts)

    def spelling(self, protocol: str) -> str:
        """How suggestions name a protocol that has been learnt."""
        with self._lock:
            return self._history.spelling(self._history.protocol(protocol))

    def refit(self) -> Parameters:
        """Fit the parameters to the history as it is now."""
        with self._lock:
            self._reset()
            self._scorer = fitting.fit(
                self._history, self.embeddings, self.settings, self.fingerprint
            )
            self._parameters = self._scorer.parameters
            return self._parameters

    def adopt(self, parameters: Parameters) -> None:
        """Answer under parameters that another classifier with the same fingerprint fitted."""
        if parameters.fingerprint != self.fingerprint:
            raise InputError("these parameters are for other settings, encoders or catalogue")
        with self._lock:
            self._reset()
            self._parameters = parameters

    @property
    def parameters(self) -> Parameters:
        """The parameters in force. Reading them brings every index up to date."""
        with self._lock:
            return self._current().parameters

    @property
    def checksum(self) -> int:
        """Of the precedents that teach."""
        return self._history.checksum

    @property
    def needs_refit(self) -> bool:
        with self._lock:
            fitted = self._parameters
            return not fitted or fitted.basis.is_outgrown(self._history, self.settings.exact_limit)

    @property
    def needs_rebuild(self) -> bool:
        """Its indices will soon be made afresh, which a fork can do without holding up answers."""
        with self._lock:
            return self._litter > MOST_LITTER / 2

    def precedent(self, order_id: str) -> Precedent | None:
        """The standing record for an order, which may be a retraction."""
        lesson = self.lesson(order_id)
        return lesson.precedent if lesson else None

    def lesson(self, order_id: str) -> Lesson | None:
        with self._lock:
            return self._history.records.get(order_id)

    def held_out(self, size: int) -> list[tuple[Precedent, list[Candidate]]]:
        """Answer the precedents of up to `size` cases, each without any precedent of its case."""
        with self._lock:
            scorer, history = self._current(), self._history
            cases = drawn(history, size)
            return [
                (
                    lesson.precedent,
                    [Candidate(protocol=history.spelling(k), probability=p) for k, p in best],
                )
                for case, (best, _, _) in zip(cases, scorer.held_out(cases), strict=True)
                for lesson in reversed(history.lessons[case])
            ]

    def doubts(self) -> list[Doubt]:
        """Precedents whose neighbours would give another protocol, likeliest mistake first."""
        with self._lock:
            return self._suggesting().doubts

    def embed(self, orders: Iterable[Order]) -> None:
        """Warm the cache in one batch, for orders that will come one at a time."""
        self.embeddings.warm(order.case for order in orders)

    def fork(
        self, catalogue: Catalogue | None = None, sheds: bool = False, **options: Any
    ) -> "Classifier":
        """An independent classifier with the same precedents and no parameters yet.

        With `sheds`, it leaves out the records that are more than two windows old.
        """
        catalogue = self.catalogue if catalogue is None else catalogue
        fork = Classifier(
            self.settings, catalogue=catalogue, cache=self._cache, refits=self._refits, **options
        )
        with self._lock:
            records, timeline = list(self._history.records.values()), self._history.timeline
            fork.embeddings.kept = self.embeddings.kept.copy()
            if sheds and (window := self.settings.window) and len(timeline) > 2 * window:
                oldest = timeline[-2 * window].when
                records = [each for each in records if each.when >= oldest]
        fork._restore(records)
        return fork

    def save(self, folder: Path | str) -> None:
        with self._lock:
            parameters, records = self.parameters, self._history.records
            self.embeddings.keep_only(self._history.lessons)
            settings = self.settings.only(ClassifierSettings)
            snapshot.Snapshot(
                snapshot.Manifest(settings=settings, catalogue=self.catalogue),
                (records[order_id].precedent for order_id in sorted(records)),
                parameters,
                self.embeddings.kept,
            ).write(Path(folder))

    @classmethod
    def load(cls, folder: Path | str, **options: Any) -> Self:
        """Open a snapshot under its own settings, with any options given on top."""
        with snapshot.opened(Path(folder)) as saved:
            lessons = list(map(Lesson.of, saved.precedents))
        options.setdefault("catalogue", saved.manifest.catalogue)
        classifier = cls(Settings().changed(**saved.manifest.settings), **options)
        classifier.embeddings.kept.update(saved.vectors)
        classifier._restore(lessons)
        if saved.parameters.fingerprint == classifier.fingerprint:
            classifier.adopt(saved.parameters)
        return classifier

    @property
    def _litter(self) -> float:
        """A corpus with an archive clears its own."""
        scorer = self._scorer
        return scorer.corpus.litter if scorer and not scorer.corpus.archive else 0

    def _lesson(self, row: Learnable) -> Lesson:
        if isinstance(row, Lesson):
            return row
        if not isinstance(row, Precedent):
            row = self.holds.precedent(LabelledOrder.parse(row), next(self._sequence))
        return Lesson.of(row)

    def _take(self, lessons: list[Lesson]) -> None:
        self._suggester = None
        for lesson in lessons:
            self._history.put(lesson)
        self.embeddings.keep(each.case for each in lessons if each.case in self._history.lessons)

    def _restore(self, lessons: list[Lesson]) -> None:
        self._take(lessons)
        self._sequence = count(max((each.sequence for each in lessons), default=0) + 1)

    def _reset(self) -> None:
        """Drop the indices, and with them every vector of a forgotten text."""
        self._scorer = self._suggester = self._history.changed = None
        self.embeddings.keep_only(self._history.lessons)

    def _suggesting(self) -> Suggester:
        self._suggester = self._suggester or Suggester(self._current(), self.settings, self.holds)
        return self._suggester

    def _current(self) -> Scorer:
        if self._parameters is None or (self._refits and self.needs_refit):
            self.refit()
        elif self._litter > MOST_LITTER:
            self._reset()
        assert self._parameters is not None
        # Taken out first: an interrupted update must not leave half of it in place.
        scorer, self._scorer = self._scorer, None
        scorer = scorer or fitting.build(
            self._history, self.embeddings, self.settings, self._parameters
        )
        scorer.catch_up()
        self._scorer = scorer
        return scorer


def _each(rows: Iterable[Given], parse: Callable[[Given], Parsed]) -> list[Parsed]:
    if isinstance(rows, Mapping | str):
        raise InputError("give a list of orders, not one order")
    parsed = []
    for place, row in enumerate(rows):
        try:
            parsed.append(parse(row))
        except InputError as error:
            raise InputError(f"item {place}: {error}") from None
    return parsed
