"""Which cases the kernel solves over, when there are too many to take them all."""

import hashlib
from collections import Counter
from heapq import nsmallest
from typing import Self

from protocall.domain.orders import Case
from protocall.domain.records import Record
from protocall.indexing.history import History
from protocall.indexing.rounding import rounded

LATEST_SHARE = 0.25


def lot(case: Case) -> float:
    """A number in [0, 1) that orders cases at random, the same way on every worker."""
    digest = hashlib.blake2b("\n".join(case).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def drawn(history: History, size: int) -> list[Case]:
    return nsmallest(size, history.lessons, key=lot)


class Core(Record):
    """The latest precedents' cases, and a sample of the rest that spares rare protocols."""

    latest: int
    shares: dict[str, float]
    """The share of each protocol's cases that is drawn. All of an unlisted one's are."""

    @classmethod
    def fit(cls, history: History, limit: int) -> Self | None:
        if (cases := len(history.lessons)) <= limit:
            return None
        # It leaves room to grow until the next refit. A longer history leans more on neighbours.
        size = limit * min(0.8, max(1 / 3, limit / cases))
        counts = Counter(history.protocol(each[-1].protocol) for each in history.lessons.values())
        room, shares = size * (1 - LATEST_SHARE), {}
        for place, (protocol, count) in enumerate(reversed(counts.most_common())):
            taken = min(count, room / (len(counts) - place))
            room -= taken
            [shares[protocol]] = rounded([taken / count])
        return cls(latest=int(size * LATEST_SHARE), shares=dict(sorted(shares.items())))

    def recent(self, history: History) -> set[Case]:
        """Undated precedents have no order that every worker would agree on."""
        start = max(0, len(history.timeline) - self.latest)
        return {each.case for each in history.timeline[start:] if not each.sequence}

    def draws(self, history: History, case: Case) -> bool:
        return lot(case) < self.shares.get(history.protocol(history.lessons[case][-1].protocol), 1)
