"""What an aggregator is."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from protocall.domain.records import Record
from protocall.domain.settings import ModelSettings
from protocall.indexing.corpus import Change, Corpus, Query
from protocall.indexing.transform import Transform
from protocall.models.encoder import Array


class Tuning(Record):
    """What an aggregator fitted."""

    weights: dict[str, float] = {}  # noqa: RUF012
    ridge: float | None = None
    joint: Transform | None = None


class Belief(NamedTuple):
    """What a calibration coefficient is taken to be before any history."""

    mean: float
    spread: float
    lowest: float | None = None


class Neighbours(NamedTuple):
    """Rows, nearest first."""

    rows: Array
    similarity: Array


@dataclass(frozen=True)
class Evidence:
    features: Array
    """Queries by protocols by features."""
    familiarity: Array
    neighbours: list[Neighbours]


class Aggregator(Protocol):
    beliefs: ClassVar[tuple[Belief, ...]]
    """One per feature, and a last one for the score of "none of these protocols"."""
    familiar_range: ClassVar[tuple[float, float]]
    """The bounds on the familiarity below which it abstains."""

    def __init__(self, corpus: Corpus, settings: ModelSettings, tuning: Tuning | None) -> None:
        """With no tuning, fit one."""

    @property
    def tuning(self) -> Tuning: ...

    def update(self, change: Change) -> None: ...

    def weigh(self, query: Query) -> Evidence: ...
