"""The worklist: open orders, and a reviewer's decisions on them."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import Field

from protocall.domain.orders import Confirmation
from protocall.domain.records import Name, ProtocolName, Record, Word
from protocall.gateway.access import Reviewer, Staff
from protocall.gateway.door import Door
from protocall.gateway.requests import TheDoor, body
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import TheLedger, page
from protocall.gateway.review.searching import holding_words
from protocall.streams.topics import Topic

router = APIRouter()
SURE = 0.95
MOST_ROWS = 1000
FEW = 200
WAIT_SECONDS = 4


class Asking(Record):
    """In the body, not the address: a search may hold order text, and proxies log addresses."""

    search: Word = ""
    modality: Word = ""
    status: Literal["", "review", "abstain"] = ""
    held: bool | None = None
    limit: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 50
    shown: Annotated[list[Name], Field(max_length=2 * MOST_ROWS)] = []
    """Orders on the screen. Whatever has become of them is sent too."""
    after: int | None = None
    """Wait for a version other than this."""


class Decision(Record):
    order_id: Name
    revision: Annotated[int, Field(ge=0, lt=2**63)]
    protocol: ProtocolName | None
    exception: bool = False


class Decisions(Record):
    decisions: Annotated[list[Decision], Field(min_length=1, max_length=MOST_ROWS)]


@router.get("/")
async def worklist_page(user: Staff) -> Response:
    return page("worklist", user, sure=SURE)


@router.post("/worklist")
async def open_orders(request: Request, ledger: TheLedger, _: Staff) -> Response:
    asking = Asking.parse(await body(request))
    if asking.after is not None:
        await ledger.change_from(asking.after, WAIT_SECONDS)
    return Response(orjson.dumps(await _listing(ledger, asking)), media_type="application/json")


@router.post("/worklist/decisions")
async def decide(request: Request, door: TheDoor, user: Reviewer) -> list[dict[str, Any]]:
    decisions = Decisions.parse(await body(request)).decisions
    refused = await _not_for_a_batch(door, decisions) if len(decisions) > 1 else set()
    taken = [each for each in decisions if each.order_id not in refused]
    results = await door.decide(
        [Confirmation(**each.model_dump(), reviewer=user.name, strict=True) for each in taken]
    )
    cause = "it is not a sure suggestion without holds, so it needs a look of its own"
    return [*results, *({"order_id": each, "cause": cause} for each in refused)]


async def _not_for_a_batch(door: Door, decisions: Sequence[Decision]) -> set[str]:
    refused = set()
    states = await asyncio.gather(*(door.state(each.order_id) for each in decisions))
    for decision, state in zip(decisions, states, strict=True):
        offered = state.suggestion if state else None
        sure = offered and offered.confidence >= SURE and not offered.holds
        if decision.protocol and not (offered and sure and offered.protocol == decision.protocol):
            refused.add(decision.order_id)
    return refused


async def _few_holding(ledger: Ledger, words: list[str]) -> list[str] | None:
    """None if many orders hold the words, since a scan in order then fills a page sooner."""
    phrases = ['"{}"'.format(w.replace('"', '""')) for w in words if len(w) > 2 and w.isprintable()]
    if not phrases:
        return None
    sql = "SELECT id FROM open_words WHERE open_words MATCH ? LIMIT ?"
    found = await ledger.query(sql, " ".join(phrases), FEW + 1)
    return None if len(found) > FEW else [row["id"] for row in found]


async def _listing(ledger: Ledger, asking: Asking) -> dict[str, Any]:
    version = ledger.version
    condition, words = holding_words(asking.search)
    filters = {name: getattr(asking, name) for name in ("modality", "status", "held")}
    filters = {name: value for name, value in filters.items() if value not in ("", None)}
    condition += "".join(f" AND {name} = ?" for name in filters)
    values = [*words, *filters.values()]
    if (few := await _few_holding(ledger, words)) is not None:
        condition += " AND id IN (SELECT value FROM json_each(?))"
        values.append(orjson.dumps(few).decode())
    found = await ledger.query(
        f"SELECT id FROM open WHERE {condition} ORDER BY urgency, opened, id LIMIT ?",
        *values,
        asking.limit + 1,
    )
    listed = [row["id"] for row in found[: asking.limit]]
    items = await ledger.query(
        "SELECT item FROM orders WHERE id IN (SELECT value FROM json_each(?))",
        orjson.dumps([*listed, *asking.shown]).decode(),
    )
    return {
        "version": version,
        "listed": listed,
        "more": len(found) > asking.limit,
        "items": [orjson.Fragment(row["item"]) for row in items],
        "tally": list(map(dict, await ledger.query("SELECT * FROM tally WHERE orders > 0"))),
        "loading": ledger.followers[Topic.STATE].is_starting,
    }
