"""The precedents, and the lessons among them, grouped by case."""

from collections import Counter, defaultdict
from datetime import datetime

from sortedcontainers import SortedKeyList

from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Case
from protocall.domain.precedents import Precedent
from protocall.domain.records import fold


def _age(precedent: Precedent) -> tuple[datetime, int, str]:
    return precedent.when, precedent.sequence, precedent.order_id


class History:
    """A lesson is a precedent in the window that is no exception and names a usable protocol."""

    def __init__(self, catalogue: Catalogue, window: int | None) -> None:
        self.catalogue = catalogue
        self.records: dict[str, Precedent] = {}
        self.lessons: dict[Case, dict[str, Precedent]] = {}
        self.changed: set[Case] = set()
        self.timeline = SortedKeyList(key=_age)
        self._window = window
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._fields: Counter[str] = Counter()

    def put(self, precedent: Precedent) -> None:
        if not precedent.outranks(self.records.get(precedent.order_id)):
            return
        self.remove(precedent.order_id)
        self.records[precedent.order_id] = precedent
        if self._teaches(precedent):
            self.timeline.add(precedent)
            self._count(precedent, +1)
            if self._window and len(self.timeline) > self._window:
                self._count(self.timeline[-self._window - 1], -1)

    def remove(self, order_id: str) -> None:
        precedent = self.records.pop(order_id, None)
        if precedent is None or not self._teaches(precedent):
            return
        self.timeline.remove(precedent)
        if order_id in self.lessons.get(precedent.case, ()):
            self._count(precedent, -1)
            if self._window and len(self.timeline) >= self._window:
                self._count(self.timeline[-self._window], +1)

    def protocol(self, name: str | None) -> str:
        """The key that a confirmed protocol counts under today, or "" if it does not count."""
        if name and self.catalogue:
            entry = self.catalogue.current(name)
            name = entry.protocol if entry else "" if self.catalogue.is_closed else name
        return fold(name or "")

    def spelling(self, protocol: str) -> str:
        if entry := self.catalogue.find(protocol):
            return entry.protocol
        spellings = self._spellings[protocol]
        return min(spellings, key=lambda name: (-spellings[name], name))

    @property
    def protocols(self) -> set[str]:
        return set(self._spellings)

    @property
    def fields(self) -> set[str]:
        return set(+self._fields)

    @property
    def newest(self) -> datetime | None:
        return self.timeline[-1].confirmed_at if self.timeline else None

    def count_after(self, moment: datetime) -> int:
        return len(self.timeline) - int(self.timeline.bisect_key_left((moment, 1)))

    def _teaches(self, precedent: Precedent) -> bool:
        return not precedent.exception and bool(self.protocol(precedent.protocol))

    def _count(self, precedent: Precedent, step: int) -> None:
        case, protocol = precedent.case, self.protocol(precedent.protocol)
        self.changed.add(case)
        self._fields.update({name: step for name, text in case._asdict().items() if text})
        self._spellings[protocol] += Counter({precedent.protocol or "": step})
        if step > 0:
            self.lessons.setdefault(case, {})[precedent.order_id] = precedent
            return
        del self.lessons[case][precedent.order_id]
        if not self.lessons[case]:
            del self.lessons[case]
        if not self._spellings[protocol]:
            del self._spellings[protocol]
