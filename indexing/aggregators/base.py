"""What an aggregator is."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from protocall.domain.packed import Packed
from protocall.domain.records import Record
from protocall.domain.settings import ModelSettings
from protocall.indexing.aggregators.neighbours import Neighbours
from protocall.indexing.corpus import Change, Corpus
from protocall.indexing.sketch_index import Found
from protocall.indexing.transform import Transform
from protocall.indexing.view_index import Query, ViewIndex
from protocall.models.encoder import Array


class Tuning(Record):
    """What an aggregator fitted."""

    weights: dict[str, float] = {}
    ridge: float | None = None
    joint: Transform | None = None
    centroids: Packed = None


class Belief(NamedTuple):
    """What a calibration coefficient is taken to be before any history."""

    mean: float
    spread: float
    lowest: float | None = None


@dataclass(frozen=True)
class Evidence:
    features: Array
    """Features by queries by protocols."""
    familiarity: Array
    neighbours: Neighbours
    archived: list[Found]


class Aggregator(Protocol):
    beliefs: ClassVar[tuple[Belief, ...]]
    """One per feature, and a last one for the score of "none of these protocols"."""
    familiar_range: ClassVar[tuple[float, float]]
    """The bounds on the familiarity below which it abstains."""

    def __init__(
        self, corpus: Corpus, views: list[ViewIndex], settings: ModelSettings, tuning: Tuning | None
    ) -> None:
        """With no tuning, fit one."""

    @property
    def tuning(self) -> Tuning: ...

    def update(self, change: Change) -> None: ...

    def weigh(self, query: Query) -> Evidence: ...
