"""Orders and labelled history from tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import orjson

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import InputError
from protocall.domain.orders import Order, Patient
from protocall.domain.precedents import LabelledOrder
from protocall.domain.records import digest
from protocall.ehr import facts
from protocall.ehr.dates import day_comes_first, read_date
from protocall.ehr.table import Table

ORDER_HEADERS = {
    "order_id": ["order id", "accession", "accession number", "order number", "id"],
    "reason": [
        "reason",
        "reason for exam",
        "reason for study",
        "indication",
        "indications",
        "clinical indication",
    ],
    "procedure": [
        "procedure",
        "exam",
        "examination",
        "suggested procedure",
        "ordered procedure",
        "study description",
    ],
    "text": ["text"],
    "modality": ["modality"],
    "priority": ["priority"],
    "ordered_at": ["ordered at", "order date"],
    **{fact: [fact] for fact in Patient.model_fields},
}
LABEL_HEADERS = {
    "protocol": ["protocol", "label", "protocol name"],
    "confirmed_at": ["confirmed at", "confirmed", "protocol date", "date"],
    "reviewer": ["reviewer"],
    "exception": ["exception"],
}
_DATES = ["ordered_at", "egfr_at", "confirmed_at"]
_FACTS = tuple(Patient.model_fields)
_NESTED = {"references", "origin"}
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["contrast_allergy", "pregnant", "implant"], facts.yes_or_no),
    **dict.fromkeys(_DATES, str),
    "age": facts.age,
    "egfr": facts.egfr,
}
# Only in those columns. As an id, a text or a label, NA is what it says.
_UNKNOWN = {"na", "n/a", "nan", "null", "unknown", "unk", "-", "?", "<60"}
_FLAGS = {"order_id": "id", "protocol": "label", "confirmed_at": "date"}
Parsed = TypeVar("Parsed", bound=Order)


@dataclass(frozen=True)
class Layout:
    """What the user said about a table."""

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: Literal["day", "month"] | None = None
    sheet: str | None = None


class Problems:
    """What could not be used: for each cause, the lines, messages or resources."""

    def __init__(self) -> None:
        self.places: dict[tuple[str, str], list[int]] = {}

    def add(self, unit: str, number: int, error: InputError) -> None:
        self.places.setdefault((unit, str(error)), []).append(number)


def table_orders(path: Path, content: bytes, layout: Layout, problems: Problems) -> Iterator[Order]:
    """A row with no id is `row-N`, counting data rows from 1."""

    def parse(number: int, cells: dict[str, Any]) -> Order:
        if "action" in cells:
            cells["action"] = cells["action"].lower()
        for name in _NESTED & cells.keys():
            with suppress(ValueError):
                cells[name] = orjson.loads(cells[name])
        return Order.parse({"order_id": f"row-{number}"} | cells)

    headers = ORDER_HEADERS | {name: [name] for name in ("action", "message_id", *_NESTED)}
    return _read(_open(path, headers, layout, content), layout, parse, problems)


def read_history(
    path: Path, layout: Layout, catalogue: Catalogue, problems: Problems
) -> Iterator[LabelledOrder]:
    """A row with no id gets one from its content, so that a second import changes nothing."""
    table = _open(path, ORDER_HEADERS | LABEL_HEADERS, layout)
    if "protocol" not in table.columns:
        raise table.missing("protocol", "label")
    seen: Counter[str] = Counter()

    def parse(number: int, cells: dict[str, Any]) -> LabelledOrder:
        row = LabelledOrder.parse({"order_id": "unnamed"} | cells)
        changes = {"protocol": catalogue.spelling(row.protocol)}
        if "order_id" not in cells:
            content = "\n".join([*row.case, row.protocol.lower(), str(row.confirmed_at)])
            seen[name := digest(content.encode())] += 1
            changes["order_id"] = f"row-{name}-{seen[name]}"
        return row.model_copy(update=changes)

    return _read(table, layout, parse, problems)


def _open(
    path: Path, headers: dict[str, list[str]], layout: Layout, content: bytes | None = None
) -> Table:
    named = {name: [header] for name, header in layout.columns.items() if name in headers}
    taken = {header.lower() for [header] in named.values()}
    others = {
        name: [each for each in names if each not in taken] for name, names in headers.items()
    }
    table = Table(path, others | named, _remedy, layout.sheet, content)
    for name in named.keys() - table.columns.keys():
        raise table.missing(name, repr(layout.columns[name]))
    if not {"reason", "procedure", "text"} & table.columns.keys():
        raise table.missing("reason", "reason, procedure or text")
    return table


def _remedy(name: str) -> str:
    if name in (*_FLAGS, "reason", "procedure", "text"):
        return f"Name it with --{_FLAGS.get(name, name)}."
    return f"Give one column the header {name!r}."


def _read(
    table: Table, layout: Layout, parse: Callable[[int, dict[str, Any]], Parsed], problems: Problems
) -> Iterator[Parsed]:
    day_first = {
        name: layout.date_order == "day"
        if layout.date_order
        else day_comes_first((row.cells.get(name, "") for row in table), f"{table.path}, {name}")
        for name in _DATES
        if name in table.columns
    }
    for number, row in enumerate(table, start=1):
        try:
            cells: dict[str, Any] = row.checked()
            for name in _READERS.keys() & cells.keys():
                cell = cells.pop(name)
                if cell.lower() not in _UNKNOWN:
                    value = _READERS[name](cell)
                    cells[name] = cell if value is None else value  # Validation names the fault.
            cells |= {
                name: read_date(cells[name], day_first[name]) for name in _DATES if name in cells
            }
            if patient := {fact: cells.pop(fact) for fact in _FACTS if fact in cells}:
                cells["patient"] = patient
            yield parse(number, cells)
        except InputError as error:
            problems.add("line", row.line, error)
