"""Writes a table in which no cell can become a formula."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from protocall.domain.files import replacing

SUFFIXES = (".csv", ".tsv", ".xlsx")


Rows = Sequence[Mapping[str, object]]


def write_table(path: Path, rows: Rows) -> None:
    suffix = path.suffix.lower()
    with replacing(path) as file:
        file.write(
            _workbook(rows)
            if suffix == ".xlsx"
            else delimited(rows, "\t" if suffix == ".tsv" else ",")
        )


def _cells(rows: Rows) -> list[Sequence[object]]:
    header = list(dict.fromkeys(name for row in rows for name in row))
    return [header, *([row.get(name) for name in header] for row in rows)]


def delimited(rows: Rows, delimiter: str = ",") -> bytes:
    """CSV has no types, so an apostrophe marks text that a spreadsheet would run."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
            else cell
        )

    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows(map(inert, row) for row in _cells(rows))
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel assumes Windows-1252.


def _workbook(rows: Rows) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def inert(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"
        return cell

    for row in _cells(rows):
        sheet.append(list(map(inert, row)))
    book.save(content := io.BytesIO())
    return content.getvalue()
