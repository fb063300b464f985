"""Rows of a CSV or TSV file as people save it, keyed by the fields that its header names."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer

from protocall.domain.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
Headers = Mapping[str, Sequence[str]]
"""For each field, the headers that may mean it. The first is its own name, and beats the rest."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    spills: bool

    def filled(self) -> dict[str, str]:
        if self.spills:
            raise InputError("more cells than headers. Quote any text that holds the separator")
        return {field: cell for field, cell in self.cells.items() if cell}


class Table:
    def __init__(self, path: Path, headers: Headers, remedy: Callable[[str], str]) -> None:
        """`remedy` says how to name a field's column, for error messages."""
        self.path, self._remedy = path, remedy
        self._text = _decode(path)
        known = {_plain(header) for names in headers.values() for header in names}
        _, _, self._separator, self._skip, self.header = max(self._header_rows(known))
        self.columns = {
            field: column
            for field, names in headers.items()
            if (column := self._column(field, names)) is not None
        }

    def missing(self, field: str, what: str) -> InputError:
        # A file with no header has order text in its first row, so quote it only if a header is known.
        found = ", ".join(cell for cell in self.header if cell) or "nothing"
        shown = f" (found: {found})" if self.columns and len(found) < 400 else ""
        return InputError(f"{self.path} has no {what} column{shown}. {self._remedy(field)}")

    def __iter__(self) -> Iterator[Row]:
        header = [_plain(cell) for cell in self.header]
        for line, cells in islice(
            self._records(self._separator, strict=True), self._skip + 1, None
        ):
            if not any(cells) or (
                _plain(cells[0]) == header[0] and [*map(_plain, cells)] == header
            ):
                continue
            spills = any(cells[len(header) :])
            cells += [""] * (len(header) - len(cells))
            named = {field: cells[column] for field, column in self.columns.items()}
            yield Row(line, named, spills)

    def _header_rows(self, known: set[str]) -> Iterator[tuple[int, int, str, int, list[str]]]:
        """Every early row under every separator. The best names most known headers, soonest."""
        yield 0, -HEADER_WITHIN, ",", 0, []
        for separator in SEPARATORS:
            records = islice(self._records(separator, strict=False), HEADER_WITHIN)
            for place, (_, cells) in enumerate(records):
                if matches := len(known.intersection(map(_plain, cells))):
                    yield matches, -place, separator, place, cells

    def _records(self, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(2**31 - 1)
        lines = io.StringIO(self._text, newline=None)
        reader, line = (
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict),
            1,
        )
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            # Reading on would take the rows that follow for part of this one's text.
            raise InputError(
                f"{self.path}, line {line}: a quote is not closed properly ({error})."
            ) from None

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
    encodings = ["utf_8", "utf_16", "cp1252"]
    best = charset_normalizer.from_bytes(
        content, cp_isolation=encodings, threshold=1.0, preemptive_behaviour=False
    ).best()
    if best is None or "\0" in (text := str(best)):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")
    return text
