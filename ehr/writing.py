"""Writes a table in which no cell can become a formula."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from protocall.domain.files import replacing

SUFFIXES = (".csv", ".tsv", ".xlsx")


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    header = list(dict.fromkeys(name for row in rows for name in row))
    table: list[Sequence[object]] = [header, *([row.get(name) for name in header] for row in rows)]
    with replacing(path) as file:
        file.write(_workbook(table) if path.suffix.lower() == ".xlsx" else _delimited(table, path))


def _delimited(table: Sequence[Sequence[object]], path: Path) -> bytes:
    """CSV has no types, so an apostrophe marks text that a spreadsheet would run."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
            else cell
        )

    writer = csv.writer(
        text := io.StringIO(), delimiter="\t" if path.suffix.lower() == ".tsv" else ","
    )
    writer.writerows(map(inert, row) for row in table)
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel assumes Windows-1252.


def _workbook(table: Sequence[Sequence[object]]) -> bytes:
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

    for row in table:
        sheet.append(list(map(inert, row)))
    book.save(content := io.BytesIO())
    return content.getvalue()
