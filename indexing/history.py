"""The precedents, and the lessons among them, grouped by case."""

import sys
import zlib
from bisect import insort
from collections import Counter, defaultdict
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, Self

from sortedcontainers import SortedList

from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Case
from protocall.domain.precedents import UNDATED, Precedent, outranks
from protocall.domain.records import fold


class Lesson(NamedTuple):
    """A precedent in a third of the memory. Lessons sort by age."""

    when: datetime
    sequence: int
    order_id: str
    case: Case
    protocol: str
    """Empty for a retraction."""
    exception: bool
    shown: tuple[tuple[str, str, float], ...]
    """Each model's first candidate: its chain or "" for retrieval, the protocol, the confidence."""
    stored: bytes

    @classmethod
    def of(cls, precedent: Precedent) -> Self:
        (reason, procedure), last = precedent.case, precedent.shown
        shown = filter(None, [last, last.retrieval] if last else [])
        return cls(
            precedent.when,
            precedent.sequence,
            precedent.order_id,
            Case(reason, sys.intern(procedure)),
            sys.intern(precedent.protocol or ""),
            precedent.exception,
            tuple((each.chain, sys.intern(each.protocol), each.confidence) for each in shown),
            precedent.model_dump_json(exclude_defaults=True).encode(),
        )

    @property
    def precedent(self) -> Precedent:
        return Precedent.read(self.stored)


class History:
    """A record teaches if it is in the window, is no exception, and names a usable protocol."""

    def __init__(self, catalogue: Catalogue, window: int | None) -> None:
        self.catalogue = catalogue
        self.records: dict[str, Lesson] = {}
        self.lessons: dict[Case, list[Lesson]] = {}
        """Oldest first."""
        self.changed: set[Case] | None = None
        """Since an index last caught up. None until there is one."""
        self.labelled = 0
        """Records that are no retractions."""
        self.checksum = 0
        self.timeline = SortedList()
        self.protocol = lru_cache(4096)(lambda name: _key(catalogue, name))
        """The key that a confirmed protocol counts under today, or "" if it does not count."""
        self._window = window
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._fields = dict.fromkeys(Case._fields, 0)

    def put(self, lesson: Lesson) -> None:
        if standing := self.records.get(lesson.order_id):
            if not outranks(lesson.when, standing.when):
                return
            self.remove(lesson.order_id)
        self.records[lesson.order_id] = lesson
        self.labelled += bool(lesson.protocol)
        if self._teaches(lesson):
            self.timeline.add(lesson)
            self._count(lesson, +1)
            if self._window and len(self.timeline) > self._window:
                self._count(self.timeline[-self._window - 1], -1)

    def remove(self, order_id: str) -> None:
        lesson = self.records.pop(order_id, None)
        self.labelled -= bool(lesson and lesson.protocol)
        if lesson is None or not self._teaches(lesson):
            return
        self.timeline.remove(lesson)
        if lesson in self.lessons.get(lesson.case, ()):
            self._count(lesson, -1)
            if self._window and len(self.timeline) >= self._window:
                self._count(self.timeline[-self._window], +1)

    def spelling(self, protocol: str) -> str:
        if entry := self.catalogue.find(protocol):
            return entry.protocol
        spellings = self._spellings.get(protocol) or {protocol: 1}
        return min(spellings, key=lambda name: (-spellings[name], name))

    @property
    def protocols(self) -> set[str]:
        return set(self._spellings)

    @property
    def fields(self) -> set[str]:
        return {name for name, count in self._fields.items() if count}

    @property
    def newest(self) -> datetime | None:
        when = self.timeline[-1].when if self.timeline else UNDATED
        return None if when == UNDATED else when

    def count_after(self, moment: datetime) -> int:
        return len(self.timeline) - int(self.timeline.bisect_left((moment, 1)))

    def _teaches(self, lesson: Lesson) -> bool:
        return not lesson.exception and bool(self.protocol(lesson.protocol))

    def _count(self, lesson: Lesson, step: int) -> None:
        case, protocol = lesson.case, self.protocol(lesson.protocol)
        self.checksum ^= zlib.crc32(lesson.stored)
        if self.changed is not None:
            self.changed.add(case)
        for name, text in zip(Case._fields, case, strict=True):
            self._fields[name] += step if text else 0
        spellings = self._spellings[protocol]
        spellings[lesson.protocol] += step
        if step > 0:
            if case in self.lessons:
                insort(self.lessons[case], lesson, key=attrgetter("when", "order_id"))
            else:
                self.lessons[case] = [lesson]
            return
        self.lessons[case].remove(lesson)
        if not self.lessons[case]:
            del self.lessons[case]
        if not spellings[lesson.protocol]:
            del spellings[lesson.protocol]
        if not spellings:
            del self._spellings[protocol]


def _key(catalogue: Catalogue, name: str) -> str:
    entry = catalogue.current(name)
    return fold(entry.protocol if entry else "" if catalogue.is_closed else name)
