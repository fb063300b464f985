"""The precedent browser, and the queue of labels that disagree with their neighbours."""

from typing import Any

from fastapi import APIRouter, Request, Response

from protocall.domain.doubts import Doubt
from protocall.domain.orders import Confirmation
from protocall.domain.precedents import Precedent
from protocall.domain.records import Name, ProtocolName, Record
from protocall.gateway.access import Administrator, Staff
from protocall.gateway.requests import TheDoor, body
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import TheLedger, page
from protocall.gateway.review.searching import PAGE, Search, holding_words
from protocall.streams.topics import Topic

router = APIRouter(prefix="/precedents")


class Relabelling(Record):
    order_id: Name
    protocol: ProtocolName | None


@router.get("")
async def precedents_page(user: Staff) -> Response:
    return page("precedents", user)


@router.post("/rows")
async def rows(request: Request, ledger: TheLedger, user: Staff) -> Response:
    asked = Search.parse(await body(request))
    whole = await ledger.catch_up(Topic.PRECEDENTS, Topic.PARAMETERS)
    found: list[tuple[Precedent, Doubt | None]]
    if asked.doubted:
        found = (await _doubted(ledger, asked.search))[asked.start :]
    else:
        records = await asked.page(
            ledger, "SELECT record FROM precedents WHERE +protocol > ''", "at"
        )
        found = [(Precedent.read(row["record"]), None) for row in records]
    today = ledger.published.catalogue.today
    return page(
        "precedent_rows", user, rows=found, asked=asked, size=PAGE, whole=whole, today=today
    )


@router.post("")
async def relabel(request: Request, door: TheDoor, user: Administrator) -> list[dict[str, Any]]:
    chosen = Relabelling.parse(await body(request)).model_dump()
    return await door.decide([Confirmation(**chosen, reviewer=user.name, precedent_only=True)])


async def _doubted(ledger: Ledger, search: str) -> list[tuple[Precedent, Doubt | None]]:
    condition, words = holding_words(search)
    found: list[tuple[Precedent, Doubt | None]] = []
    for doubt in ledger.published.doubts.doubts:
        sql = f"SELECT record FROM precedents WHERE id = ? AND {condition}"
        for row in await ledger.query(sql, doubt.order_id, *words):
            precedent = Precedent.read(row["record"])
            if precedent.protocol == doubt.protocol and not precedent.checked:
                found.append((precedent, doubt))
    return found
