"""A search of one of the ledger's tables, a page at a time."""

from sqlite3 import Row
from typing import Annotated

from pydantic import Field

from protocall.domain.records import Record, Word, fold
from protocall.gateway.review.ledger import Ledger

PAGE = 50


def holding_words(search: str) -> tuple[str, list[str]]:
    """An SQL condition for rows whose `words` hold every word of the search, and its values."""
    words = fold(search).split()[:12]
    return " AND ".join(["1", *["instr(words, ?)"] * len(words)]), words


class Search(Record):
    search: Word = ""
    doubted: bool = False
    start: Annotated[int, Field(ge=0, lt=2**31)] = 0

    async def page(self, ledger: Ledger, select: str, latest: str) -> list[Row]:
        """`select` ends in a WHERE clause. One row more than a page shows that there is another."""
        condition, words = holding_words(self.search)
        sql = f"{select} AND {condition} ORDER BY {latest} DESC LIMIT ? OFFSET ?"
        return await ledger.query(sql, *words, PAGE + 1, self.start)
