"""The HTTP application: its routes, its errors and its OpenAPI page."""

import hmac
import logging
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import ClientDisconnect

from protocall.domain.errors import InputError, ServiceError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import digest
from protocall.domain.settings import Settings
from protocall.ehr.fhir_replies import outcome
from protocall.gateway import api, fhir
from protocall.gateway.access import SESSION_SECONDS, Access, known_sender
from protocall.gateway.door import Door
from protocall.gateway.oidc import Provider
from protocall.gateway.review import dashboard, login, precedents, protocols, trail, worklist
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.review.rendering import STATIC, page

log = logging.getLogger(__name__)
_ISSUES = {401: "login", 403: "forbidden", 404: "not-found", 413: "too-long", 503: "transient"}
HEADERS = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]


def application(door: Door, ledger: Ledger, settings: Settings, token: str) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="Protocall",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        dependencies=[Depends(known_sender)],
    )
    own, oidc = settings.gateway, settings.oidc
    app.state.door, app.state.ledger, app.state.settings = door, ledger, own
    app.state.access = Access(token, Provider(oidc) if oidc else None)
    # Every gateway signs alike. An integration, which holds the token, must not be able to.
    secret = oidc.client_secret.get_secret_value() if oidc else token
    key = hmac.new(secret.encode(), b"session", "sha256").hexdigest()
    app.add_middleware(
        SessionMiddleware,
        secret_key=key,
        # Browsers share cookies between ports, so two stacks on one machine need two names.
        session_cookie=f"protocall-{digest(key.encode())[:8]}",
        max_age=SESSION_SECONDS,
        https_only=bool(own.certificate) or (own.url or "").startswith("https"),
    )
    app.include_router(api.router, tags=["JSON"])
    app.include_router(fhir.router, tags=["FHIR"])
    for pages in (login, worklist, dashboard, precedents, protocols, trail):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC, follow_symlink=True))
    for kind in (HTTPException, RequestValidationError, InputError, ServiceError, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    _, schemas = models_json_schema(
        [(Order, "validation"), (Confirmation, "validation")],
        ref_template="#/components/schemas/{model}",
    )
    app.openapi()["components"]["schemas"].update(schemas["$defs"])
    return app


async def _refusal(request: Request, error: Exception) -> Response:
    headers: dict[str, Any] = {}
    status, cause = 503 if isinstance(error, ServiceError) else 400, str(error)
    if isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        cause = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    if request.url.path.startswith("/fhir"):
        return fhir.reply(
            request, outcome("error", _ISSUES.get(status, "invalid"), [cause]), status, **headers
        )
    if "text/html" in request.headers.get("accept", "") and request.url.path[:5] != "/api/":
        if status == 401:
            return RedirectResponse("/login", 303)
        return page("message", None, status, title="This cannot be shown", message=cause)
    return JSONResponse({"status": "rejected", "cause": cause}, status, headers)
