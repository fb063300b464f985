"""The history as arrays: one row per distinct case, and one per protocol's name.

Exact repeats share a row, so they neither crowd out other neighbours nor vouch for each other
when a row is held out. Given a core, only its cases get rows, and all go in the archive.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.precedents import UNDATED
from protocall.domain.records import fold
from protocall.indexing import changepoint
from protocall.indexing.archive import Archive
from protocall.indexing.core import Core, lot
from protocall.indexing.growing import Growing
from protocall.indexing.history import History, Lesson
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array

RECENT = 32
ODDS = 250
MIXED = -1
CORE_LITTER = 0.15


@dataclass
class Change:
    added: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    relabelled: list[int] = field(default_factory=list)
    afresh: bool = False
    """Every row is new. Only a corpus with an archive does that."""


class Corpus:
    def __init__(
        self, history: History, views: list[ViewIndex], name_all: bool, core: Core | None
    ) -> None:
        """Catalogued protocols always get a row for their name; with `name_all`, all do."""
        self.history, self.views, self._name_all, self._core = history, views, name_all, core
        self.archive = Archive() if core else None
        self.protocols: list[str] = []
        self.columns: dict[str, int] = {}
        self.known = np.zeros(0, bool)
        self._recent: set[Case] = set()
        self._tallies: dict[Case, tuple[dict[int, float], int]] = {}
        self._clear_rows()
        self._sync(history.lessons)

    def _clear_rows(self) -> None:
        width = len(self.protocols)
        self.row_of: dict[Case, int] = {}
        self.cases: list[Case | None] = []
        self.name_rows = np.full(width, -1)
        self.support = np.zeros(width)
        """Per protocol, the sum of its shares in rows of cases."""
        self._live, self._lots, self._sole = Growing(bool), Growing(np.float64), Growing(np.int64)
        self._shares, self._repeats = Growing(np.float32, width), Growing(np.int64)
        self._times, self._labels = Growing(np.float64, RECENT), Growing(np.int64, RECENT)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def live(self) -> Array:
        return self._live.values

    @property
    def lots(self) -> Array:
        return self._lots.values

    @property
    def shares(self) -> Array:
        """Each row's labels as fractions, counted since its last change of practice."""
        return self._shares.values

    @property
    def sole(self) -> Array:
        """The column of each row's only protocol, or MIXED."""
        return self._sole.values

    @property
    def repeats(self) -> Array:
        """How many labels those fractions rest on. It is 0 for a name."""
        return self._repeats.values

    @cached_property
    def by_lot(self) -> Array:
        """The live rows."""
        [rows] = np.nonzero(self.live)
        return np.asarray(rows[np.argsort(self.lots[rows])])

    @cached_property
    def timeline(self) -> tuple[Array, Array, Array]:
        """The time, label and row of each row's latest precedents, latest first."""
        counts = np.minimum((self._labels.values >= 0).sum(1), RECENT)[self.by_lot]
        rows = np.repeat(self.by_lot, counts)
        places = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        times = self._times.values[rows, places]
        order = np.argsort(-times, kind="stable")
        return times[order], self._labels.values[rows, places][order], rows[order]

    @cached_property
    def sampling(self) -> tuple[Array, Array]:
        """The share at which each protocol was drawn, and each row's lot, or 0 if it is recent."""
        shares, lots = self._core.shares if self._core else {}, self.lots.copy()
        lots[[self.row_of[case] for case in self._recent if case in self.row_of]] = 0
        return np.array([shares.get(each, 1) for each in self.protocols], np.float64), lots

    @property
    def litter(self) -> float:
        """Dead rows, as a share of the live."""
        return (len(self) - len(self.by_lot)) / (len(self.row_of) + 256)

    def tally(self, case: Case) -> tuple[dict[int, float], int]:
        """Any learnt case's `shares`, by column, and its `repeats`."""
        lessons = self.history.lessons[case]
        if len(lessons) == 1:
            return {self._column(lessons[0]): 1.0}, 1
        if case not in self._tallies:
            times, labels = self._series(lessons)
            if (new := changepoint.newcomer(labels)) >= 0:
                labels = labels[: changepoint.run_length(times, labels == new, ODDS) or None]
            columns, counts = (each.tolist() for each in np.unique(labels, return_counts=True))
            shares = {c: count / len(labels) for c, count in zip(columns, counts, strict=True)}
            self._tallies[case] = shares, len(labels)
        return self._tallies[case]

    def labels_of(self, cases: Collection[Case]) -> tuple[Array, Array]:
        """The same for many, as arrays."""
        shares, repeats = np.zeros((len(cases), len(self.protocols))), np.zeros(len(cases))
        for place, case in enumerate(cases):
            own, repeats[place] = self.tally(case)
            shares[place, list(own)] = list(own.values())
        return shares, repeats

    def sample(self, size: int) -> Array:
        return np.asarray(self.by_lot[self.repeats[self.by_lot] > 0][:size])

    def cases_at(self, rows: Array) -> list[Case]:
        return [case for row in rows.tolist() if (case := self.cases[row])]

    def ranked(self, rows: Array, scores: Array) -> Array:
        """The places of the scores, best first. Lots break ties, so arrival order cannot."""
        return np.lexsort([self.lots[rows], -scores])

    def query(self, cases: list[Case], held_out: bool) -> Query:
        without = [self.row_of.get(case, -1) if held_out else -1 for case in cases]
        return Query(np.array(without, np.int64), cases)

    def catch_up(self) -> Change:
        changed = self.history.changed or set()
        if not self.archive or self.litter <= CORE_LITTER:
            return self._sync(changed)
        # Each label pushes an older case out of the core. Its rows are renewed alone, since that
        # takes the same time however long the history is.
        changed |= self.row_of.keys()
        self._clear_rows()
        for view in self.views:
            view.clear()
        return replace(self._sync(changed), afresh=True)

    def _sync(self, changed: Collection[Case]) -> Change:
        history, change = self.history, Change()
        history.changed = set()
        for stale in ("by_lot", "timeline", "sampling"):
            vars(self).pop(stale, None)
        for case in self._tallies.keys() & changed if self._tallies else ():
            del self._tallies[case]
        self._sync_protocols(change)
        wanted, unwanted = self._sort_out(changed)
        new = [case for case in wanted if case not in self.row_of]
        for case, row in zip(new, self._append(new, change), strict=True):
            self.row_of[case], self.cases[row] = row, case
        for case in wanted:
            row = self.row_of[case]
            change.relabelled += [row] if self.repeats[row] else []
            self._label(row, case)
        change.removed += [self.row_of.pop(case) for case in unwanted]
        for row in change.removed:
            self.support -= self.shares[row] * bool(self.repeats[row])
            self.cases[row], self.live[row], self.shares[row], self.repeats[row] = None, False, 0, 0
        for view in self.views if change.removed else ():
            view.release(change.removed)
        return change

    def _sort_out(self, changed: Iterable[Case]) -> tuple[list[Case], list[Case]]:
        """The cases whose rows must be made or renewed, and those whose rows must go."""
        history, core = self.history, self._core
        if core and self.archive:
            self.archive.sync(changed, history.lessons)
            before, self._recent = self._recent, core.recent(history)
            changed = [*changed, *(before ^ self._recent)]
        wanted, unwanted = set(), set()
        for case in changed:
            if case in history.lessons and (
                not core or case in self._recent or core.draws(history, case)
            ):
                wanted.add(case)
            elif case in self.row_of:
                unwanted.add(case)
        return sorted(wanted, key=lot), sorted(unwanted, key=lot)

    def _sync_protocols(self, change: Change) -> None:
        catalogue = self.history.catalogue
        known = catalogue.offered | self.history.protocols
        if new := sorted(known - self.columns.keys()):
            self.protocols += new
            self.columns = {protocol: column for column, protocol in enumerate(self.protocols)}
            self._shares.resize(len(self), len(self.protocols))
            self.support = np.pad(self.support, (0, len(new)))
            self.name_rows = np.pad(self.name_rows, (0, len(new)), constant_values=-1)
        self.known = np.array([protocol in known for protocol in self.protocols], bool)
        wanted = self.known & (self._name_all or bool(catalogue))
        change.removed += self.name_rows[~wanted & (self.name_rows >= 0)].tolist()
        self.name_rows[~wanted] = -1
        [unnamed] = np.nonzero(wanted & (self.name_rows < 0))
        self.name_rows[unnamed] = self._append(
            [self._name(self.protocols[c]) for c in unnamed], change
        )
        self.shares[self.name_rows[unnamed], unnamed] = 1
        self.sole[self.name_rows[unnamed]] = unnamed

    def _name(self, protocol: str) -> Case:
        entry = self.history.catalogue.find(protocol)
        name = fold(protocol.replace("_", " ")) or protocol
        return Case(
            f"{name}: {fold(entry.description)}" if entry and entry.description else name, name
        )

    def _append(self, cases: list[Case], change: Change) -> range:
        rows = range(len(self), len(self) + len(cases))
        if cases:
            for view in self.views:
                view.add(cases)
            self.cases += [None] * len(cases)
            self._live.append(np.ones(len(cases), bool))
            self._lots.append(np.array([lot(case) for case in cases]))
            self._labels.append(np.full((len(cases), RECENT), -1))
            for column in (self._shares, self._sole, self._repeats, self._times):
                column.resize(len(self))
            change.added += rows
        return rows

    def _label(self, row: int, case: Case) -> None:
        times, labels = self._series(self.history.lessons[case][-RECENT:])
        self._labels.values[row] = -1
        self._labels.values[row, : len(labels)] = labels
        self._times.values[row, : len(times)] = times
        shares, self.repeats[row] = self.tally(case)
        self.support -= self.shares[row]
        self.shares[row] = 0
        self.shares[row, list(shares)] = list(shares.values())
        self.support += self.shares[row]
        self.sole[row] = min(shares) if len(shares) == 1 else MIXED

    def _series(self, lessons: list[Lesson]) -> tuple[Array, Array]:
        """Their times and labels, latest first."""
        times = [(each.when - UNDATED).total_seconds() for each in reversed(lessons)]
        return np.array(times), np.array([self._column(each) for each in reversed(lessons)])

    def _column(self, lesson: Lesson) -> int:
        return self.columns[self.history.protocol(lesson.protocol)]
