"""A column of dates in any usual spelling. Day and month order is judged from the whole column."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from dateutil import parser

from protocall.domain.errors import InputError

_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d)")
_EXCEL_START = datetime(1899, 12, 30, tzinfo=UTC)
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001


def day_comes_first(cells: Iterable[str], place: str) -> bool:
    found = [match for cell in cells if (match := _YEAR_LAST.match(cell))]
    day_first = any(int(match[1]) > 12 for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    doubtful = next((match[0] for match in found if int(match[1]) != int(match[3])), None)
    if day_first == month_first and doubtful:
        raise InputError(
            f"{place}: {doubtful} could have the day or the month first. "
            "Say which with --date-order day or --date-order month."
        )
    return day_first


def read_date(cell: str, day_first: bool) -> datetime | str:
    """A cell that is no whole date comes back as it is, for validation to refuse."""
    if re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", cell):  # Excel's count of days, from 1954 to 2119
        return _EXCEL_START + timedelta(seconds=round(86400 * float(cell.replace(",", "."))))
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        swap = day_first and bool(_YEAR_LAST.match(cell))
    try:
        # dateutil fills in what is missing, so a whole date reads the same under two defaults.
        one, other = (
            parser.parse(cell, default=each, dayfirst=swap, tzinfos=_zone) for each in _DEFAULTS
        )
    except (ValueError, OverflowError):
        return cell
    return one if one == other else cell


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("a zone's name does not fix its offset")
    return offset
