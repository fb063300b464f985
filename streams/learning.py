"""Where each record of the precedents topic goes: into the live classifier, or an import's backlog.

It does no I/O with Kafka, and runs on the classifier's thread.
"""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

from redis import RedisError

from protocall.domain.orders import Case
from protocall.domain.precedents import Precedent, outranks
from protocall.indexing.classifier import Classifier
from protocall.indexing.history import Lesson

STRIDE = 512
MOST_CORRECTED = 2000


class Learning:
    def __init__(self, live: Classifier) -> None:
        self.live = live
        self.backlog: dict[str, Lesson] = {}
        self.corrected: list[Case] = []
        """Cases whose like may now get other answers."""
        self.purges = 0
        """How often the vectors and indices have been cleared of forgotten text."""
        self._unembedded: deque[Lesson] = deque()
        self._overwritten: set[str] = set()
        self._missed: list[Lesson | str] | None = None
        self._is_answering = self._holds_forgotten = self._fork_purges = False

    def take(self, records: Iterable[tuple[str, bytes | None, bool]]) -> None:
        """Each is an order id, its record or None, and whether it is part of an import."""
        now: dict[str, Lesson] = {}
        for order_id, value, bulk in records:
            standing = now.get(order_id) or self._lesson(order_id)
            precedent = Precedent.read(value) if value else None
            if precedent and standing and not outranks(precedent.when, standing.when):
                self._overwritten.add(order_id)
                continue
            self._overwritten.discard(order_id)
            deferred = (bulk or not self._is_answering) and order_id not in now
            if precedent and deferred and not (precedent.forgotten and self._is_answering):
                self.backlog[order_id] = lesson = Lesson.of(precedent)
                self._unembedded.append(lesson)
                continue
            self.backlog.pop(order_id, None)
            self._note(precedent, standing)
            if precedent:
                now[order_id] = Lesson.of(precedent)
            else:
                now.pop(order_id, None)
                self._apply([order_id])
        self._apply(now.values())

    def precedent(self, order_id: str) -> Precedent | None:
        lesson = self._lesson(order_id)
        return lesson.precedent if lesson else None

    def absorb(self) -> None:
        """Learn the backlog now."""
        lessons = list(self.backlog.values())
        self._apply(lessons)
        self._reconsider(each.case for each in lessons)
        self.backlog.clear()
        self._unembedded.clear()

    def to_embed(self) -> list[Lesson]:
        taken = [self._unembedded.popleft() for _ in range(min(STRIDE, len(self._unembedded)))]
        return [each for each in taken if each.protocol and not each.exception]

    def take_corrected(self, earlier: list[Case]) -> list[Case]:
        taken, self.corrected = [*earlier, *self.corrected][-MOST_CORRECTED:], []
        return taken

    def take_overwritten(self) -> list[Precedent]:
        order_ids, self._overwritten = self._overwritten, set()
        return list(filter(None, map(self.precedent, order_ids)))

    @property
    def wants_fork(self) -> bool:
        return self._holds_forgotten or bool(self.backlog and not self._unembedded)

    def start_fork(self) -> list[Lesson]:
        """Returns the backlog for the fork to learn: none of it, until all of it is embedded."""
        self._missed, self._fork_purges = [], self._holds_forgotten
        self._holds_forgotten = False
        return [] if self._unembedded and self._is_answering else list(self.backlog.values())

    def swap(self, fork: Classifier, backlog: list[Lesson]) -> None:
        _apply(self._missed or [], fork)
        for lesson in backlog:
            if self.backlog.get(lesson.order_id) is lesson:
                del self.backlog[lesson.order_id]
        self.backlog = dict(self.backlog.items())  # An emptied dict keeps its size.
        self._unembedded = deque(e for e in self._unembedded if self.backlog.get(e.order_id) is e)
        # At a start too, since a correction may have come just before the last worker stopped.
        self._reconsider(each.case for each in backlog[-100:])
        self.purges += self._fork_purges
        self.live, self._is_answering, self._missed, self._fork_purges = fork, True, None, False

    def abandon_fork(self) -> None:
        self._missed = None
        self._holds_forgotten |= self._fork_purges

    def _lesson(self, order_id: str) -> Lesson | None:
        return self.backlog.get(order_id) or self.live.lesson(order_id)

    def _note(self, new: Precedent | None, old: Lesson | None) -> None:
        if new and new.is_news:
            self._reconsider([new.case])
        elif old and old.protocol and old.protocol != (new and new.protocol):
            self._reconsider([old.case])
        if new and new.forgotten:
            self._holds_forgotten = True
            with suppress(RedisError):  # The order's owner does it too, and retries.
                self.live.embeddings.uncache([old.case] if old else [])

    def _reconsider(self, cases: Iterable[Case]) -> None:
        self.corrected = [*self.corrected, *cases][-MOST_CORRECTED:]

    def _apply(self, changes: Iterable[Lesson | str]) -> None:
        if changes := list(changes):
            _apply(changes, self.live)
            if (missed := self._missed) is not None:
                missed += changes


def _apply(changes: list[Lesson | str], classifier: Classifier) -> None:
    """A bare id is a deletion."""
    for deleted, run in groupby(changes, lambda change: isinstance(change, str)):
        (classifier.forget if deleted else classifier.learn)(list(run))  # type: ignore[arg-type]
