"""The HTTP application: its routes, its errors and its OpenAPI page."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from protocall.domain.errors import InputError, ServiceError
from protocall.domain.gateway import GatewaySettings
from protocall.domain.orders import Confirmation, Order
from protocall.ehr.fhir_replies import outcome
from protocall.gateway import api, fhir
from protocall.gateway.door import Door

_ISSUES = {401: "login", 403: "forbidden", 404: "not-found", 413: "too-long", 503: "transient"}


def application(door: Door, settings: GatewaySettings, token: str) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="Protocall", redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.state.door, app.state.settings, app.state.token = door, settings, token
    app.include_router(api.router, tags=["JSON"])
    app.include_router(fhir.router, tags=["FHIR"])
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
    return JSONResponse({"status": "rejected", "cause": cause}, status, headers)
