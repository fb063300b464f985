"""The rows that the job trains on, and the split that holds some out."""

from collections.abc import Sequence
from functools import cached_property

from protocall.domain.errors import InputError
from protocall.domain.orders import Case
from protocall.domain.records import Record, Stored, digest
from protocall.domain.suggestions import Candidate

FEWEST_ROWS = 50


class Example(Record):
    case: Case
    label: str
    retrieval: list[Candidate] = []  # noqa: RUF012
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
    marks: list[str] = []  # noqa: RUF012

    @cached_property
    def labels(self) -> list[str]:
        return sorted({row.label for row in self.rows})
