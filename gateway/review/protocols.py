"""The protocols on offer, and renaming, merging and retiring them."""

from dataclasses import dataclass, field

from fastapi import APIRouter, HTTPException, Request, Response

from protocall.domain.catalogue import Entry
from protocall.domain.edits import Edit
from protocall.domain.records import fold
from protocall.gateway.access import Staff
from protocall.gateway.door import reaching_kafka
from protocall.gateway.requests import body
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import TheLedger, page
from protocall.streams.published import publish
from protocall.streams.topics import Topic

router = APIRouter(prefix="/protocols")


@dataclass
class Offered:
    entry: Entry
    precedents: int = 0
    former_names: list[str] = field(default_factory=list)


async def offered(ledger: Ledger) -> list[Offered]:
    """The catalogue's and, unless it allows no others, all that have been confirmed."""
    catalogue = ledger.published.catalogue
    found = {fold(e.protocol): Offered(e) for e in catalogue.entries if not e.replaced_by}
    for entry in catalogue.entries:
        if entry.replaced_by:
            found[fold(catalogue.today(entry.protocol))].former_names.append(entry.protocol)
    for name, count in await ledger.query(
        "SELECT protocol, count(*) FROM precedents WHERE protocol > '' GROUP BY 1 ORDER BY 2 DESC"
    ):
        key = fold(catalogue.today(name))
        if key in found or not catalogue.is_closed:
            found.setdefault(key, Offered(Entry(protocol=name))).precedents += count
    return [found[key] for key in sorted(found)]


@router.get("")
async def protocols_page(ledger: TheLedger, user: Staff) -> Response:
    await ledger.catch_up(Topic.PARAMETERS, Topic.PRECEDENTS)
    return page("protocols", user, protocols=await offered(ledger), edits=ledger.published.edits)


@router.get("/choices")
async def choices(ledger: TheLedger, _: Staff) -> dict[str, object]:
    protocols = [
        each.entry.model_dump() | {"precedents": each.precedents}
        for each in await offered(ledger)
        if not each.entry.retired
    ]
    return {"protocols": protocols, "closed": ledger.published.catalogue.is_closed}


@router.post("", status_code=204)
async def change(request: Request, ledger: TheLedger, user: Staff) -> None:
    edit = Edit.parse(await body(request)).model_copy(update={"by": user.name})
    if edit.action != "add" and "administrator" not in user.roles:
        raise HTTPException(403, "this needs the role administrator")
    async with reaching_kafka():
        await ledger.followers[Topic.PARAMETERS].catch_up()
        catalogue = ledger.published.catalogue
        if edit.action == "rename" and fold(edit.to or "") != fold(edit.protocol):
            in_use = {fold(each.entry.protocol) for each in await offered(ledger)}
            if fold(edit.to or "") in in_use:
                raise HTTPException(409, "another protocol has that name: merge them instead")
        if edit.applied(catalogue) != catalogue:
            await publish(ledger.cluster, edit)
            await ledger.followers[Topic.PARAMETERS].catch_up()
