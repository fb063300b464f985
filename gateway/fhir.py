"""The FHIR endpoints."""

from typing import Any
from urllib.parse import quote

import orjson
from fastapi import APIRouter, Depends, Request, Response

from protocall.domain.errors import InputError
from protocall.domain.orders import Order
from protocall.domain.suggestions import Suggestion
from protocall.ehr import fhir_replies, fhir_syntax
from protocall.ehr.fhir_orders import read_resource
from protocall.gateway.access import allowing
from protocall.gateway.door import Door, outgoing
from protocall.gateway.requests import TheDoor, Wait, body, standing

router = APIRouter(prefix="/fhir", dependencies=[Depends(allowing("integration"))])
_TAKES_A_RESOURCE: dict[str, Any] = {
    "requestBody": {
        "content": {
            f"application/fhir+{form}": {"schema": {"type": "object"}} for form in ("json", "xml")
        }
    }
}


def reply(
    request: Request, resource: fhir_syntax.Resource, status: int = 200, **headers: str
) -> Response:
    """In the format asked for, else in the one that was sent, else in JSON."""
    hints = (
        request.query_params.get("_format"),
        request.headers.get("accept"),
        request.headers.get("content-type"),
    )
    hint = next((each for each in hints if each and ("xml" in each or "json" in each)), "json")
    if "json" in hint:
        return Response(orjson.dumps(resource), status, headers, "application/fhir+json")
    return Response(fhir_syntax.to_xml(resource), status, headers, "application/fhir+xml")


@router.post("", openapi_extra=_TAKES_A_RESOURCE, status_code=202)
@router.post("/Bundle", openapi_extra=_TAKES_A_RESOURCE, status_code=202)
@router.post("/ServiceRequest", openapi_extra=_TAKES_A_RESOURCE, status_code=202)
async def send_requests(request: Request, door: TheDoor, wait: Wait = 0) -> Response:
    """Send a ServiceRequest, or a Bundle that holds some. One bad request, and none is taken."""
    return await _accept(request, door, read_resource(fhir_syntax.parse(await body(request))), wait)


@router.put("/ServiceRequest/{resource_id:path}", openapi_extra=_TAKES_A_RESOURCE, status_code=202)
async def update_request(
    resource_id: str, request: Request, door: TheDoor, wait: Wait = 0
) -> Response:
    """Send a new version of a ServiceRequest."""
    resource = fhir_syntax.parse(await body(request))
    if (
        resource["resourceType"] != "ServiceRequest"
        or fhir_syntax.first(resource, "id") != resource_id
    ):
        raise InputError("the body must be a ServiceRequest with the id that the URL has")
    [order] = read_resource(resource)
    changed = order.model_copy(update={"action": "update"}) if order.action == "new" else order
    return await _accept(request, door, [changed], wait)


@router.get("/ServiceRequest/{order_id:path}")
async def get_request(order_id: str, request: Request, door: TheDoor) -> Response:
    """An order with its protocol. It is R4, unless Accept has `fhirVersion=5.0`."""
    return _service_request(request, *await standing(door, order_id))


def _service_request(request: Request, order: Order | None, suggestion: Suggestion) -> Response:
    r5 = "fhirVersion=5" in request.headers.get("accept", "")
    return reply(request, fhir_replies.service_request(order, suggestion, r5))


async def _accept(request: Request, door: Door, orders: list[Order], wait: float) -> Response:
    receipts = await door.send(list(map(outgoing, orders)))
    states = await door.handled(receipts, wait)
    for receipt, state in zip(receipts, states, strict=True):
        if state and (cause := state.cause_of_reject(receipt.source)):
            raise InputError(cause)
    places = [f"/fhir/ServiceRequest/{quote(order.order_id, safe='')}" for order in orders]
    if len(states) == 1 and states[0] and states[0].suggestion:
        return _service_request(request, states[0].order, states[0].suggestion)
    accepted = fhir_replies.outcome(
        "information", "informational", [f"Accepted as {each}" for each in places]
    )
    return reply(request, accepted, 202, location=places[0])
