"""Renders pages, under headers that let them load and run nothing but our own files."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from protocall.evaluation.pages import environment
from protocall.gateway.access import User
from protocall.gateway.review.ledger import Ledger

STATIC = Path(__file__).with_name("static")
_TEMPLATES = environment(Path(__file__).with_name("templates"))
_EPOCH = datetime.fromtimestamp(0, UTC)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


async def _ledger(request: Request) -> Ledger:
    ledger: Ledger = request.app.state.ledger
    return ledger


TheLedger = Annotated[Ledger, Depends(_ledger)]


def page(name: str, user: User | None, status: int = 200, **values: Any) -> HTMLResponse:
    content = _TEMPLATES.get_template(f"{name}.html").render(page=name, user=user, **values)
    return HTMLResponse(content, status, _HEADERS)


def _iso(moment: datetime | float) -> str:
    """The browser shows it in its own time zone."""
    known = moment if isinstance(moment, datetime) else _EPOCH + timedelta(seconds=moment)
    return known.isoformat(timespec="seconds")


_TEMPLATES.filters["iso"] = _iso
