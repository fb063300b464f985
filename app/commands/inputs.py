"""Settings and tables, from a command's arguments."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import InputError
from protocall.domain.holds import Holds
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import Settings
from protocall.ehr.catalogue import read_catalogue
from protocall.ehr.files import read_orders
from protocall.ehr.rows import Layout, Parsed, Problems, read_history

if TYPE_CHECKING:
    from protocall.indexing.classifier import Classifier


class Inputs:
    def __init__(self, arguments: Namespace) -> None:
        given = {name: value for name, value in vars(arguments).items() if value is not None}
        self.settings = Settings.load(
            **{k: v for k, v in given.items() if k in Settings.model_fields}
        )
        path = self.settings.catalogue
        self.catalogue = read_catalogue(path) if path else Catalogue()
        columns = {
            k.removeprefix("column_"): v for k, v in given.items() if k.startswith("column_")
        }
        self._layout = Layout(columns, given.get("date_order"), given.get("sheet"))

    def classifier(self) -> "Classifier":
        from protocall.indexing.classifier import Classifier

        return Classifier(self.settings, catalogue=self.catalogue)

    def orders(self, path: Path) -> Iterator[Order]:
        problems = Problems()
        return _reporting(
            path, read_orders(path, self._layout, self.settings.hl7, problems), problems
        )

    def labelled(self, path: Path) -> list[LabelledOrder]:
        if not (rows := list(self._history(path))):
            raise InputError(f"{path} has no rows.")
        return rows

    def precedents(self, path: Path) -> Iterator[Precedent]:
        holds, ids, count = Holds(self.settings.holds, self.catalogue), set(), 0
        for count, row in enumerate(self._history(path), start=1):
            ids.add(row.order_id)
            yield holds.precedent(row, count)
        if repeats := count - len(ids):
            note(f"{path}: {repeats} rows repeat an order id. The latest of each stands.")

    def _history(self, path: Path) -> Iterator[LabelledOrder]:
        problems = Problems()
        return _reporting(
            path, read_history(path, self._layout, self.catalogue, problems), problems
        )


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _reporting(path: Path, rows: Iterator[Parsed], problems: Problems) -> Iterator[Parsed]:
    usable = 0
    for row in rows:
        usable += 1
        yield row
    if skipped := sum(map(len, problems.places.values())):
        note(f"{path}: {skipped} of {skipped + usable} cannot be used.")
        for (unit, cause), numbers in problems.places.items():
            note(f"  {unit} {', '.join(map(str, numbers))}: {cause}")
        if not usable:
            raise InputError(f"{path} has nothing usable.")
