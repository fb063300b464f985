"""Orders and labelled history from tables."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import InputError
from protocall.domain.orders import Order, Patient
from protocall.domain.precedents import LabelledOrder
from protocall.domain.records import digest
from protocall.ehr.dates import day_comes_first, read_date
from protocall.ehr.delimited import Table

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
_FLAGS = {"order_id": "id", "protocol": "label", "confirmed_at": "date"}
Parsed = TypeVar("Parsed", bound=Order)


@dataclass(frozen=True)
class Layout:
    """What the user said about a table."""

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: Literal["day", "month"] | None = None


@dataclass
class Rows(Generic[Parsed]):
    usable: list[Parsed] = field(default_factory=list)
    problems: dict[str, list[int]] = field(default_factory=dict)
    """The lines that could not be used, by cause."""


def read_orders(path: Path, layout: Layout) -> Rows[Order]:
    """A row with no id is `row-N`, counting data rows from 1."""
    return _read(
        _open(path, ORDER_HEADERS, layout),
        layout,
        lambda number, cells: Order.parse({"order_id": f"row-{number}"} | cells),
    )


def read_history(path: Path, layout: Layout, catalogue: Catalogue) -> Rows[LabelledOrder]:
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

    return _read(table, layout, parse)


def _open(path: Path, headers: dict[str, list[str]], layout: Layout) -> Table:
    named = {name: [header] for name, header in layout.columns.items() if name in headers}
    taken = {header.lower() for [header] in named.values()}
    others = {
        name: [each for each in names if each not in taken] for name, names in headers.items()
    }
    table = Table(path, others | named, _remedy)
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
    table: Table, layout: Layout, parse: Callable[[int, dict[str, Any]], Parsed]
) -> Rows[Parsed]:
    day_first = {
        name: layout.date_order == "day"
        if layout.date_order
        else day_comes_first((row.cells[name] for row in table), f"{table.path}, {name}")
        for name in _DATES
        if name in table.columns
    }
    rows: Rows[Parsed] = Rows()
    for number, row in enumerate(table, start=1):
        try:
            cells: dict[str, Any] = row.filled()
            cells |= {
                name: read_date(cells[name], day_first[name]) for name in _DATES if name in cells
            }
            if facts := {fact: cells.pop(fact) for fact in Patient.model_fields if fact in cells}:
                cells["patient"] = facts
            rows.usable.append(parse(number, cells))
        except InputError as error:
            rows.problems.setdefault(str(error), []).append(row.line)
    return rows
