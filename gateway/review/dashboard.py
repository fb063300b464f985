"""The dashboard."""

from datetime import date, datetime, time, timedelta
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Response

from protocall.domain.records import digest
from protocall.evaluation import live
from protocall.evaluation.metrics import interval
from protocall.gateway.access import Staff
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import TheLedger, page
from protocall.streams.topics import Topic

router = APIRouter()
MOST_POINTS = 45


@router.get("/dashboard")
async def dashboard(
    ledger: TheLedger, user: Staff, days: Annotated[int, Query(ge=2, le=3660)] = 30
) -> Response:
    whole = await ledger.catch_up(Topic.STATE, Topic.PARAMETERS)
    today, step = datetime.now().astimezone().date(), 1 if days <= MOST_POINTS else 7
    groups = await _groups(ledger, today - timedelta(days - 1))
    by_age = live.figures_by(groups, lambda each: max(0, (today - each.day).days) // step)
    by_protocol = live.figures_by(groups, lambda each: each.chosen or each.automated)
    by_protocol.pop("", None)
    fitted = max(ledger.published.parameters.values(), key=lambda r: r.offset, default=None)
    return page(
        "dashboard",
        user,
        days=days,
        whole=whole,
        unit="day" if step == 1 else "week",
        total=live.Figures.of(groups),
        series=[
            (today - timedelta(age * step), by_age.get(age) or live.Figures.of([]))
            for age in reversed(range(-(-days // step)))
        ],
        protocols=sorted(by_protocol.items(), key=lambda pair: -pair[1].orders),
        suggested=live.figures_by(groups, lambda each: each.first),
        pairs=live.confused_pairs(groups),
        warnings=list(live.drift(groups, today)),
        interval=interval,
        chain=ledger.published.promotions.live,
        model=fitted
        and {
            "version": digest(fitted.value),
            "at": fitted.timestamp / 1000,
            "cases": orjson.loads(fitted.value)["basis"]["cases"],
        },
    )


async def _groups(ledger: Ledger, since: date) -> list[live.Alike]:
    rows = await ledger.query(
        "SELECT date(opened, 'unixepoch', 'localtime'), first, chosen, automated, audited, "
        "abstained, count(*) FROM orders WHERE opened >= ? GROUP BY 1, 2, 3, 4, 5, 6",
        datetime.combine(since, time()).timestamp(),
    )
    name = ledger.published.catalogue.today
    return [
        live.Alike(date.fromisoformat(day), name(a or ""), name(b or ""), name(c), *rest)
        for day, a, b, c, *rest in rows
    ]
