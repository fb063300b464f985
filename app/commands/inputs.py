"""Settings and tables, from a command's arguments."""

import sys
from argparse import Namespace
from pathlib import Path

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import InputError
from protocall.domain.holds import Holds
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import Settings
from protocall.ehr.catalogue import read_catalogue
from protocall.ehr.tables import Layout, Parsed, Rows, read_history, read_orders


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
        self._layout = Layout(columns, given.get("date_order"))

    def orders(self, path: Path) -> list[Order]:
        return _usable(path, read_orders(path, self._layout))

    def labelled(self, path: Path, may_be_empty: bool = False) -> list[LabelledOrder]:
        rows = _usable(path, read_history(path, self._layout, self.catalogue))
        if not rows and not may_be_empty:
            raise InputError(f"{path} has no rows.")
        return rows

    def precedents(self, path: Path) -> list[Precedent]:
        holds, rows = Holds(self.settings.holds, self.catalogue), self.labelled(path, True)
        if repeats := len(rows) - len({row.order_id for row in rows}):
            note(f"{path}: {repeats} rows repeat an order id. The latest of each stands.")
        return [holds.precedent(row, place) for place, row in enumerate(rows, start=1)]


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _usable(path: Path, rows: Rows[Parsed]) -> list[Parsed]:
    if skipped := sum(map(len, rows.problems.values())):
        note(f"{path}: {skipped} of {skipped + len(rows.usable)} rows cannot be used.")
        for cause, lines in rows.problems.items():
            note(f"  line {', '.join(map(str, lines))}: {cause}")
        if not rows.usable:
            raise InputError(f"{path} has no usable row.")
    return rows.usable
