"""Finding any order, and its audit trail."""

from collections.abc import Iterator, Sequence
from typing import Literal

import orjson
from fastapi import APIRouter, HTTPException, Request, Response

from protocall.domain.errors import ServiceError
from protocall.domain.precedents import Precedent
from protocall.domain.suggestions import Suggestion
from protocall.ehr.writing import delimited
from protocall.gateway.access import Staff
from protocall.gateway.requests import body
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import TheLedger, page
from protocall.gateway.review.searching import PAGE, Search
from protocall.streams.audit import AuditRecord
from protocall.streams.topics import Topic

router = APIRouter()


@router.get("/orders")
async def orders_page(user: Staff) -> Response:
    return page("orders", user)


@router.post("/orders/rows")
async def rows(request: Request, ledger: TheLedger, user: Staff) -> Response:
    asked = Search.parse(await body(request))
    whole = await ledger.catch_up(Topic.STATE)
    found = await asked.page(ledger, "SELECT item FROM orders WHERE 1", "opened")
    items = [orjson.loads(row["item"]) for row in found]
    return page("order_rows", user, rows=items, asked=asked, size=PAGE, whole=whole)


@router.get("/trail")
async def trail(
    order_id: str, ledger: TheLedger, user: Staff, export: Literal["json", "csv"] | None = None
) -> Response:
    records = await _records(ledger, order_id)
    if not export:
        return page("trail", user, order_id=order_id, records=records)
    content = (
        orjson.dumps([each.model_dump(mode="json") for each in records], option=orjson.OPT_INDENT_2)
        if export == "json"
        else delimited([row for each in records for row in _rows(each)])
    )
    headers = {"Content-Disposition": f"attachment; filename=audit-trail.{export}"}
    kind = "application/json" if export == "json" else "text/csv"
    return Response(content, headers=headers, media_type=kind)


async def _records(ledger: Ledger, order_id: str) -> list[AuditRecord]:
    if not await ledger.catch_up(Topic.AUDIT, Topic.PRECEDENTS, seconds=10):
        raise ServiceError("The audit topic is still being read. Ask again in a moment.")
    found = await ledger.query("SELECT record FROM audit WHERE id = ? ORDER BY offset", order_id)
    if not found:
        raise HTTPException(404, "this order has no audit trail, as with an imported precedent")
    records = [AuditRecord.read(row["record"]) for row in found]
    for suggestion in (each for record in records for each in record.suggestions):
        for place, cited in enumerate(suggestion.precedents):
            sql = "SELECT record FROM precedents WHERE id = ?"
            for row in await ledger.query(sql, cited.order_id):
                known = Precedent.read(row["record"])
                quoted = {"reason": known.reason or known.text, "procedure": known.procedure}
                suggestion.precedents[place] = cited.model_copy(update=quoted)
    return records


def _rows(record: AuditRecord) -> Iterator[dict[str, object]]:
    event = record.event
    chosen, order = event.confirmation, event.order
    suggestions: Sequence[Suggestion | None] = record.suggestions
    for suggestion in suggestions or [None]:
        yield {
            "order_id": event.order_id,
            "at": record.at.isoformat(),
            "outcome": record.outcome,
            "cause": record.cause,
            "reason": order and (order.reason or order.text),
            "procedure": order and order.procedure,
            "reviewer": chosen and chosen.reviewer,
            "chosen": chosen and chosen.protocol,
            "confirmed_at": chosen and (chosen.confirmed_at or event.at).isoformat(),
            "exception": chosen and record.exception,
            **{
                name: suggestion and getattr(suggestion, name)
                for name in ("revision", "status", "protocol", "confidence", "model")
            },
            "holds": suggestion and "; ".join(each.rule for each in suggestion.holds),
            "precedents": suggestion and "; ".join(e.order_id for e in suggestion.precedents),
        }
