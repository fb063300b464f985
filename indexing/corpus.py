"""The history as arrays: one row per distinct case, and one per protocol's name.

Exact repeats share a row, so they neither crowd out other neighbours nor vouch for each other
when a row is held out.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.precedents import UNDATED, Precedent
from protocall.domain.records import fold
from protocall.indexing import changepoint
from protocall.indexing.growing import Growing
from protocall.indexing.history import History
from protocall.indexing.view_index import Probe, ViewIndex
from protocall.models.encoder import Array

RECENT = 32
ODDS = 250


def lot(case: Case) -> float:
    """A number in [0, 1) that orders cases at random, the same way on every worker."""
    digest = hashlib.blake2b("\n".join(case).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


@dataclass(frozen=True)
class Query:
    probes: list[Probe]
    without: Array
    """For each query, a row to answer without, or -1."""

    def __len__(self) -> int:
        return len(self.without)

    def __getitem__(self, queries: slice) -> "Query":
        return Query([probe[queries] for probe in self.probes], self.without[queries])


@dataclass
class Change:
    added: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    relabelled: list[int] = field(default_factory=list)


class Corpus:
    def __init__(self, history: History, views: list[ViewIndex], name_all: bool) -> None:
        """Catalogued protocols always get a row for their name; with `name_all`, all do."""
        self.history, self.views, self._name_all = history, views, name_all
        self.row_of: dict[Case, int] = {}
        self.cases: list[Case | None] = []
        self.protocols: list[str] = []
        self._columns: dict[str, int] = {}
        self.name_rows = np.zeros(0, np.int64)
        self.known = np.zeros(0, bool)
        self.support = np.zeros(0)
        """Per protocol, the sum of its shares in rows of cases."""
        self._live, self._lots = Growing(bool), Growing(np.float64)
        self._shares, self._repeats = Growing(np.float32, 0), Growing(np.int64)
        self._times, self._labels = Growing(np.float64, RECENT), Growing(np.int32, RECENT)
        self._sync(history.lessons)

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
    def repeats(self) -> Array:
        """How many labels those fractions rest on. It is 0 for a name."""
        return self._repeats.values

    def recent(self, rows: Array) -> tuple[Array, Array]:
        """The times and labels of each row's latest precedents. Labels are padded with -1."""
        return self._times.values[rows], self._labels.values[rows]

    @property
    def is_littered(self) -> bool:
        return len(self) - int(self.live.sum()) > len(self.row_of) // 4 + 64

    def lessons(self, row: int) -> list[Precedent]:
        """A row's precedents, latest first. A name has none."""
        case = self.cases[row]
        lessons = self.history.lessons[case].values() if case else ()
        return sorted(lessons, key=lambda each: (each.when, each.order_id), reverse=True)

    def sample(self, size: int) -> Array:
        [rows] = np.nonzero(self.repeats)
        return np.asarray(rows[np.argsort(self.lots[rows])[:size]])

    def query(self, cases: list[Case], without: Array) -> Query:
        return Query([view.probe(cases) for view in self.views], without)

    def query_rows(self, rows: Array) -> Query:
        return Query([view.probe_rows(rows) for view in self.views], rows)

    def ranked(self, rows: Array, scores: Array, count: int) -> Array:
        """The places of the best scores, best first. Lots break ties, so arrival order cannot."""
        keys = -(scores.astype(np.float64) + 1e-9 * self.lots[rows])
        best = np.argpartition(keys, count)[:count] if len(keys) > count else np.arange(len(keys))
        return np.asarray(best[np.argsort(keys[best])])

    def catch_up(self) -> Change:
        return self._sync(self.history.changed)

    def _sync(self, changed: Iterable[Case]) -> Change:
        cases = sorted(changed, key=lot)
        self.history.changed = set()
        change = Change()
        self._sync_protocols(change)
        self._add(
            [case for case in cases if case in self.history.lessons and case not in self.row_of],
            change,
        )
        for case in cases:
            if (row := self.row_of.get(case)) is None:
                continue
            self.support -= self.shares[row]
            if case in self.history.lessons:
                change.relabelled += [row] if self.repeats[row] else []
                self._label(row)
                self.support += self.shares[row]
            else:
                change.removed.append(self.row_of.pop(case))
        for row in change.removed:
            self.cases[row], self.live[row], self.shares[row], self.repeats[row] = None, False, 0, 0
        for view in self.views:
            view.release(change.removed)
        return change

    def _sync_protocols(self, change: Change) -> None:
        catalogue = self.history.catalogue
        offered = {fold(entry.protocol) for entry in catalogue.entries if not entry.replaced_by}
        known = offered | self.history.protocols
        if new := sorted(known - self._columns.keys()):
            self.protocols += new
            self._columns = {protocol: column for column, protocol in enumerate(self.protocols)}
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

    def _name(self, protocol: str) -> Case:
        entry = self.history.catalogue.find(protocol)
        name = fold(protocol.replace("_", " ")) or protocol
        return Case(
            f"{name}: {fold(entry.description)}" if entry and entry.description else name, name
        )

    def _add(self, cases: list[Case], change: Change) -> None:
        for case, row in zip(cases, self._append(cases, change), strict=True):
            self.row_of[case], self.cases[row] = row, case

    def _append(self, cases: list[Case], change: Change) -> range:
        rows = range(len(self), len(self) + len(cases))
        if cases:
            for view in self.views:
                view.add(cases)
            self.cases += [None] * len(cases)
            self._live.append(np.ones(len(cases), bool))
            self._lots.append(np.array([lot(case) for case in cases]))
            self._labels.append(np.full((len(cases), RECENT), -1))
            for column in (self._shares, self._repeats, self._times):
                column.resize(len(self))
            change.added += rows
        return rows

    def _label(self, row: int) -> None:
        series = self.lessons(row)
        times = np.array([(each.when - UNDATED).total_seconds() for each in series])
        labels = np.array([self._columns[self.history.protocol(each.protocol)] for each in series])
        self._labels.values[row] = -1
        self._labels.values[row, : len(labels)] = labels[:RECENT]
        self._times.values[row, : len(times)] = times[:RECENT]
        if (new := changepoint.newcomer(labels)) >= 0:
            labels = labels[: changepoint.run_length(times, labels == new, ODDS) or None]
        self.repeats[row] = len(labels)
        self.shares[row] = np.bincount(labels, minlength=len(self.protocols)) / len(labels)
