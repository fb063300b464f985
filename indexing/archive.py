"""Every case of a long history, in numbered slots. A slot is never used twice."""

from collections.abc import Container, Iterable

import numpy as np

from protocall.domain.orders import Case
from protocall.indexing.growing import Growing
from protocall.models.encoder import Array


class Archive:
    def __init__(self) -> None:
        self.cases: list[Case | None] = []
        self._slots: dict[Case, int] = {}
        self._live = Growing(bool)

    @property
    def live(self) -> Array | None:
        """None while every slot is."""
        return self._live.values if len(self._slots) < len(self.cases) else None

    def sync(self, changed: Iterable[Case], learnt: Container[Case]) -> None:
        for case in changed:
            if case in learnt and case not in self._slots:
                self._slots[case] = len(self.cases)
                self.cases.append(case)
            elif case not in learnt and (slot := self._slots.pop(case, None)) is not None:
                self.cases[slot], self._live.values[slot] = None, False
        self._live.append(np.ones(len(self.cases) - len(self._live), bool))
