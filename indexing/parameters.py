"""Everything that is fitted. Workers that share it and the precedents give the same answers."""

import math
from functools import cached_property
from typing import Self

from protocall.domain.records import Moment, Record, Stored, digest
from protocall.indexing.aggregators.base import Tuning
from protocall.indexing.automation import Outcome
from protocall.indexing.calibration import Calibration
from protocall.indexing.core import Core
from protocall.indexing.history import History
from protocall.indexing.transform import Transform

GROWTH = 1.25


class Basis(Record):
    """What the history was like at a fit."""

    cases: int
    lessons: int
    fields: list[str]
    newest: Moment | None

    @classmethod
    def of(cls, history: History) -> Self:
        return cls(
            cases=len(history.lessons),
            lessons=sum(map(len, history.lessons.values())),
            fields=sorted(history.fields),
            newest=history.newest,
        )

    def is_outgrown(self, history: History, exact_limit: int) -> bool:
        """At fixed numbers of distinct cases, or once half as many lessons again have come."""
        cases = len(history.lessons)
        return (
            _stage(cases) != _stage(self.cases)
            or (cases > exact_limit) != (self.cases > exact_limit)
            or sorted(history.fields) != self.fields
            or (
                self.newest is not None and history.count_after(self.newest) > self.lessons / 2 + 16
            )
        )


def _stage(cases: int) -> int:
    return math.floor(math.log(cases, GROWTH)) if cases else -1


class StageParameters(Record):
    tuning: Tuning
    calibration: Calibration
    repeat_weight: float
    familiar: float
    sure: float = 0
    """The margin at which its answer stands, and no later stage is asked."""


class Parameters(Stored):
    fingerprint: str
    """Of the settings, encoders and catalogue that these were fitted under."""
    basis: Basis
    transforms: dict[str, Transform]
    core: Core | None = None
    stages: list[StageParameters]
    """All views or, before that, the cheap ones alone."""
    outcomes: list[Outcome] = []
    """Held-out answers for precedents with no record of what their reviewer was shown."""

    @property
    def tuning(self) -> Tuning:
        return self.stages[-1].tuning

    @cached_property
    def version(self) -> str:
        return digest(self.json_bytes())
