"""Finds a table's header, and gives its rows keyed by the fields that the header names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import ne
from pathlib import Path

from protocall.domain.errors import InputError
from protocall.ehr.grids import Grid, grids
from protocall.ehr.text import read_file

HEADER_WITHIN = 30
Headers = Mapping[str, Sequence[str]]
"""For each field, the headers that may mean it. The first is its own name, and beats the rest."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """Only those that are filled."""
    fault: str = ""

    def checked(self) -> dict[str, str]:
        if self.fault:
            raise InputError(self.fault)
        return self.cells


class Table:
    def __init__(
        self,
        path: Path,
        headers: Headers,
        remedy: Callable[[str], str],
        sheet: str | None = None,
        content: bytes | None = None,
    ) -> None:
        """`remedy` says how to name a field's column, for error messages."""
        self.path, self._remedy = path, remedy
        known = {_plain(header) for names in headers.values() for header in names}
        readings = grids(path, read_file(path) if content is None else content)
        chosen = [grid for grid in readings if sheet in (None, grid.sheet)]
        if not chosen:
            raise InputError(f"{path} has no sheet {sheet!r}.")
        found = [(*_header(grid, known), grid) for grid in chosen]
        most, self._skip, self.header, self._grid = max(found, key=lambda each: (each[0], -each[1]))
        rivals = [
            grid.sheet
            for matches, *_, grid in found
            if grid.sheet and matches >= max(1, min(2, most))
        ]
        if len(rivals) > 1:
            raise InputError(
                f"{path} has a table on each of the sheets {rivals}. Name one with --sheet."
            )
        self.columns = {
            field: column
            for field, names in headers.items()
            if (column := self._column(field, names)) is not None
        }

    def missing(self, field: str, what: str) -> InputError:
        # Only a row with a known header is quoted. Any other may be order text.
        found = ", ".join(cell for cell in self.header if cell)
        shown = f" (found: {found})" if self.columns and len(found) < 400 else ""
        return InputError(f"{self.path} has no {what} column{shown}. {self._remedy(field)}")

    def __iter__(self) -> Iterator[Row]:
        header, columns = [_plain(cell) for cell in self.header], self.columns.items()
        for line, record in islice(self._grid.records(), self._skip + 1, None):
            if isinstance(record, str):
                yield Row(line, {}, record)
                continue
            cells = [cell.strip() for cell in record]
            repeats_header = len(cells) > 1 and not any(map(ne, map(_plain, cells), header))
            if any(cells[len(header) :]) and not self._grid.sheet:
                yield Row(
                    line, {}, "more cells than headers. Quote any text that holds the separator"
                )
            elif any(cells) and not repeats_header:
                yield Row(line, {f: cells[c] for f, c in columns if c < len(cells) and cells[c]})

    def _column(self, field: str, names: Sequence[str]) -> int | None:
        for wanted in ({_plain(name) for name in group} for group in (names[:1], names[1:])):
            found = [place for place, cell in enumerate(self.header) if _plain(cell) in wanted]
            if len(found) > 1:
                rivals = " and ".join(repr(self.header[place]) for place in found)
                raise InputError(
                    f"{self.path}: {rivals} could each be {field}. {self._remedy(field)}"
                )
            if found:
                return found[0]
        return None


def _header(grid: Grid, known: set[str]) -> tuple[int, int, list[str]]:
    """The first early row to name the most known headers: how many, its place, its cells."""
    best: tuple[int, int, list[str]] = 0, HEADER_WITHIN, []
    for place, (_, cells) in enumerate(islice(grid.records(), HEADER_WITHIN)):
        if (
            isinstance(cells, list)
            and (matches := len(known.intersection(map(_plain, cells)))) > best[0]
        ):
            best = matches, place, [cell.strip() for cell in cells]
    return best


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())
