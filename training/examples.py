"""The rows that the job trains on, and the split that holds some out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from protocall.domain.errors import InputError
from protocall.domain.orders import Case
from protocall.domain.records import Record, Stored, digest
from protocall.domain.suggestions import Candidate
from protocall.domain.training import TrainingSettings

FEWEST_ROWS = 50


class Example(Record):
    case: Case
    label: str
    retrieval: list[Candidate] = []
    """What retrieval answers without any precedent of this case."""


def is_held_out(case: Case, share: float) -> bool:
    """By its text alone, so that a held-out case stays held out of every later chain too."""
    return int(digest("\n".join(case).encode()), 16) < share * 16**16


def refuse_too_little(cases: Sequence[Case], labels: Sequence[str], share: float) -> None:
    distinct = set(cases)
    if len(distinct) < FEWEST_ROWS:
        raise InputError(
            f"Training needs at least {FEWEST_ROWS} distinct orders, not {len(distinct)}."
        )
    if len(set(labels)) < 2:
        raise InputError("Training needs at least two protocols, and every row has the same one.")
    if sum(is_held_out(case, share) for case in distinct) < 2:
        raise InputError("Too few orders are held out. Add more, or raise training.held_out_share.")


class Examples(Stored):
    rows: list[Example]
    marks: list[str] = []

    @cached_property
    def labels(self) -> list[str]:
        return sorted({row.label for row in self.rows})

    def split(
        self, settings: TrainingSettings
    ) -> tuple[list[Example], list[Example], list[tuple[Case, str]]]:
        """The training rows, the held-out rows, and the examples for the prompt."""
        held = [is_held_out(row.case, settings.held_out_share) for row in self.rows]
        train = [row for row, out in zip(self.rows, held, strict=True) if not out]
        held_out = [row for row, out in zip(self.rows, held, strict=True) if out]
        # The examples in the prompt come from outside both sets, or a row would see its own label.
        picks = np.random.default_rng(settings.seed).permutation(len(train))[: settings.shots]
        shots = {train[pick].case: train[pick].label for pick in picks}
        return [row for row in train if row.case not in shots], held_out, list(shots.items())
