"""Signing in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from protocall.domain.records import Record, Word
from protocall.gateway.access import Access, User, from_own_pages
from protocall.gateway.requests import body
from protocall.gateway.review.rendering import page

router = APIRouter()


class Credentials(Record):
    token: str
    name: Word = ""


@router.get("/login")
async def sign_in(request: Request, token: str = "") -> Response:
    access: Access = request.app.state.access
    if access.provider:
        base = request.app.state.settings.url or str(request.base_url).rstrip("/")
        return await access.provider.start(request, f"{base}/login/callback")
    if not token:
        return page("login", None, 401)
    _with_token(request, Credentials(token=token))
    return RedirectResponse("/", 303)


@router.post("/login", status_code=204)
async def sign_in_by_form(request: Request) -> None:
    from_own_pages(request)
    _with_token(request, Credentials.parse(await body(request)))


@router.get("/login/callback")
async def finish_signing_in(request: Request) -> Response:
    access: Access = request.app.state.access
    if not access.provider:
        raise HTTPException(404, "no identity provider is set")
    user = User(*await access.provider.finish(request))
    user.start_session(request)
    return RedirectResponse("/" if "reviewer" in user.roles else "/dashboard", 303)


@router.post("/logout", status_code=204)
async def sign_out(request: Request) -> None:
    from_own_pages(request)
    request.session.clear()


@router.get("/logout")
async def signed_out() -> Response:
    return page("message", None, title="Signed out", message="")


def _with_token(request: Request, credentials: Credentials) -> None:
    access: Access = request.app.state.access
    if access.provider or not access.accepts(credentials.token):
        raise HTTPException(403, "that is not this gateway's token")
    user = User(credentials.name or "local", frozenset(("reviewer", "administrator")))
    user.start_session(request)
