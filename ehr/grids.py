"""A file as rows of text cells. A file may read as several grids: per sheet, or per separator."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from protocall.domain.errors import InputError
from protocall.ehr.text import decode

SEPARATORS = ",;\t|"
LARGEST_UNZIPPED = 2**31
MOST_KEYS = 1000
Records = Iterator[tuple[int, list[str] | str]]
"""Each record's first line, with its cells or with what is wrong with it."""


@dataclass(frozen=True)
class Grid:
    records: Callable[[], Records]
    sheet: str = ""


def grids(path: Path, content: bytes) -> list[Grid]:
    if content.startswith(b"PK\x03\x04"):
        return _sheets(path, content)
    text = decode(content)
    if "\0" in text[:4096]:
        raise InputError(f"{path} is neither xlsx nor text in UTF-8, UTF-16 or Windows-1252.")
    lines = re.findall(r"[^\n]*\n|[^\n]+", text.replace("\r\n", "\n").replace("\r", "\n"))
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if re.match(r"\s*(\[\s*\{|\{[ \t]*[\r\n])", text):
        return [Grid(partial(_json_records, _json_items(path, text)))]
    if any(re.match(r'\s*\{\s*"', line) for line in lines[:5]):
        return [Grid(partial(_json_records, lines))]
    return [Grid(partial(_delimited_records, lines, separator)) for separator in SEPARATORS]


def _delimited_records(lines: list[str], separator: str) -> Records:
    """A stray quote costs its own line, and not those after."""
    csv.field_size_limit(2**31 - 1)
    read, done = partial(csv.reader, delimiter=separator, skipinitialspace=True), 0
    while done < len(lines):
        start = done
        reader = read(map(lines.__getitem__, range(start, len(lines))), strict=True)
        try:
            for cells in reader:
                yield done + 1, cells
                done = start + reader.line_num
        except csv.Error:
            closed = lines[done].count('"') % 2 == 0
            yield done + 1, next(read([lines[done]])) if closed else "a quote is not closed"
            done += 1


def _json_items(path: Path, text: str) -> list[str]:
    """One JSON document, as a line for each object in it."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{path} starts as JSON, but is not valid JSON or JSON Lines.") from None
    return list(map(json.dumps, found if isinstance(found, list) else [found]))


def _json_records(lines: list[str]) -> Records:
    """The header is every key of any line, with the patient's among them."""
    keys = list(
        {key: None for line in lines if isinstance(row := _flat(line), dict) for key in row}
    )
    if len(keys) > MOST_KEYS:
        raise InputError(f"the lines have more than {MOST_KEYS} different keys")
    yield 0, keys
    for number, line in enumerate(lines, start=1):
        row = _flat(line)
        yield number, row if isinstance(row, str) else [row.get(key, "") for key in keys]


def _flat(line: str) -> dict[str, str] | str:
    try:
        row = json.loads(line.strip() or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return "not JSON. Put one whole object on each line"
    if not isinstance(row, dict) or not isinstance(row.get("patient") or {}, dict):
        return "not a JSON object, with any patient as an object too"
    if any(
        isinstance(row.get(name), list | dict)
        for name in ("order_id", "reason", "procedure", "text")
    ):
        return "an id or a text is not a string"
    row |= row.pop("patient", None) or {}
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items() if v is not None}


def _sheets(path: Path, content: bytes) -> list[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(each.file_size for each in archive.infolist())
        if size > LARGEST_UNZIPPED:
            raise ValueError(f"unzipped, it is over the limit of {LARGEST_UNZIPPED} bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:
        raise InputError(f"{path} cannot be read as xlsx: {error}") from None
    return [Grid(partial(_sheet_records, sheet), sheet.title) for sheet in book.worksheets]


def _sheet_records(sheet: Any) -> Records:
    sheet.reset_dimensions()  # Some exports state a wrong size, which would cut rows off.
    try:
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            broken = [cell.value for cell in cells if cell.data_type == "e"]
            yield (
                number,
                f"a cell holds the error {broken[0]}" if broken else list(map(_shown, cells)),
            )
    except (SyntaxError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"the sheet {sheet.title!r} is damaged ({type(error).__name__})") from None


def _shown(cell: Any) -> str:
    """As Excel shows it, where that matters: a number formatted 00000 keeps its zeros."""
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        zeros = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    return "" if value is None else str(value).replace("_x000D_", "")
