"""Rows of a CSV or TSV file as people save it, keyed by the fields that its header names."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import ne
from pathlib import Path

from bs4.dammit import UnicodeDammit

from protocall.domain.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
Headers = Mapping[str, Sequence[str]]
"""For each field, the headers that may mean it. The first is its own name, and beats the rest."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    fault: str

    def filled(self) -> dict[str, str]:
        if self.fault:
            raise InputError(self.fault)
        return {field: cell for field, cell in self.cells.items() if cell}


class Table:
    def __init__(self, path: Path, headers: Headers, remedy: Callable[[str], str]) -> None:
        """`remedy` says how to name a field's column, for error messages."""
        self.path, self._remedy = path, remedy
        self._lines = io.StringIO(_decode(path), newline=None).readlines()
        known = {_plain(header) for names in headers.values() for header in names}
        _, _, self._separator, self._skip, self.header = max(self._header_rows(known))
        self.columns = {
            field: column
            for field, names in headers.items()
            if (column := self._column(field, names)) is not None
        }

    def missing(self, field: str, what: str) -> InputError:
        # Only a row with a known header is quoted. Any other may be order text.
        found = ", ".join(cell for cell in self.header if cell) or "nothing"
        shown = f" (found: {found})" if self.columns and len(found) < 400 else ""
        return InputError(f"{self.path} has no {what} column{shown}. {self._remedy(field)}")

    def __iter__(self) -> Iterator[Row]:
        header = [_plain(cell) for cell in self.header]
        for line, cells in islice(self._records(self._separator), self._skip + 1, None):
            if cells is None:
                yield Row(line, dict.fromkeys(self.columns, ""), "a quote is not closed")
            elif any(cells) and (not cells[1:] or any(map(ne, map(_plain, cells), header))):
                spills = any(cells[len(header) :])
                fault = "more cells than headers. Quote any text that holds the separator"
                cells += [""] * (len(header) - len(cells))
                named = {field: cells[column] for field, column in self.columns.items()}
                yield Row(line, named, fault if spills else "")

    def _header_rows(self, known: set[str]) -> Iterator[tuple[int, int, str, int, list[str]]]:
        """Every early row under every separator. The best names most known headers, soonest."""
        yield 0, -HEADER_WITHIN, ",", 0, []
        for separator in SEPARATORS:
            for place, (_, cells) in enumerate(islice(self._records(separator), HEADER_WITHIN)):
                if cells and (matches := len(known.intersection(map(_plain, cells)))):
                    yield matches, -place, separator, place, cells

    def _records(self, separator: str) -> Iterator[tuple[int, list[str] | None]]:
        """Each record with its first line. A stray quote costs that line, and not those after."""
        csv.field_size_limit(2**31 - 1)
        read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        lines, done = self._lines, 0
        while done < len(lines):
            start = done
            reader = read(map(lines.__getitem__, range(start, len(lines))), strict=True)
            try:
                for cells in reader:
                    yield done + 1, [cell.strip() for cell in cells]
                    done = start + reader.line_num
            except csv.Error:
                closed = lines[done].count('"') % 2 == 0
                yield done + 1, [c.strip() for c in next(read([lines[done]]))] if closed else None
                done += 1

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


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())


def _decode(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")
    return text
