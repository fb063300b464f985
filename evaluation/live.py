"""Figures on live work: what was suggested, against what reviewers chose."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple, Self, TypeVar

from scipy import stats

from protocall.domain.records import fold

RECENT_DAYS = 7
RARE = 0.001
NOTABLE = 0.05
Key = TypeVar("Key", bound=Hashable)


class Alike(NamedTuple):
    """Some orders of one day that went the same way."""

    day: date
    first: str
    chosen: str
    automated: str
    audited: bool
    abstained: bool
    orders: int


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0


@dataclass(frozen=True)
class Figures:
    orders: int
    agreement: Share
    automation: Share
    precision: Share
    """Among orders that would have been automatic, and were picked for audit instead."""
    abstention: Share
    overruled: int

    @classmethod
    def of(cls, groups: Sequence[Alike]) -> Self:
        def share(among: Iterable[Alike], counts: Callable[[Alike], object]) -> Share:
            among = list(among)
            return Share(sum(e.orders for e in among if counts(e)), sum(e.orders for e in among))

        reviewed = [each for each in groups if each.first and each.chosen]
        return cls(
            orders=sum(each.orders for each in groups),
            agreement=share(reviewed, _agrees),
            automation=share(groups, lambda each: each.automated),
            precision=share((each for each in reviewed if each.audited), _agrees),
            abstention=share(groups, lambda each: each.abstained),
            overruled=share(reviewed, lambda e: e.automated and e.automated != e.chosen).part,
        )


def figures_by(groups: Iterable[Alike], key: Callable[[Alike], Key]) -> dict[Key, Figures]:
    parts = defaultdict(list)
    for each in groups:
        parts[key(each)].append(each)
    return {name: Figures.of(part) for name, part in parts.items()}


def confused_pairs(groups: Iterable[Alike]) -> list[tuple[tuple[str, str], int]]:
    pairs: Counter[tuple[str, str]] = Counter()
    for each in groups:
        if each.first and each.chosen and not _agrees(each):
            pairs[each.first, each.chosen] += each.orders
    return pairs.most_common(10)


def drift(groups: Sequence[Alike], today: date) -> Iterator[str]:
    """Ways in which the last week is worse than the time before it, beyond chance."""

    def is_recent(each: Alike) -> bool:
        return today - each.day < timedelta(RECENT_DAYS)

    def moved(what: str, among: Iterable[Alike], figure: str, direction: int) -> Iterator[str]:
        if len(both := figures_by(among, is_recent)) < 2:
            return
        then, now = (getattr(both[recent], figure) for recent in (False, True))
        if then.whole and now.whole and direction * (now.value - then.value) > NOTABLE:
            table = [[each.part, each.whole - each.part] for each in (then, now)]
            if stats.fisher_exact(table).pvalue < RARE:
                verb = "risen" if direction > 0 else "fallen"
                yield f"{what} has {verb} from {then.value:.0%} to {now.value:.0%} this week."

    yield from moved("Agreement with reviewers", groups, "agreement", -1)
    yield from moved("The precision of automation", groups, "precision", -1)
    yield from moved("The share of unfamiliar orders", groups, "abstention", +1)
    for name in sorted({each.first for each in groups} - {""}):
        own = (each for each in groups if each.first == name)
        yield from moved(f"Agreement with suggestions of {name}", own, "agreement", -1)


def _agrees(each: Alike) -> bool:
    return fold(each.first) == fold(each.chosen)
