"""The JSON endpoints."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from protocall.domain.errors import InputError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import MOST_IN_BATCH
from protocall.domain.suggestions import Suggestion
from protocall.gateway.access import User, allowing
from protocall.gateway.door import Door, Receipt, outgoing
from protocall.gateway.requests import TheDoor, Wait, body, standing
from protocall.streams.order_state import Standing

router = APIRouter(prefix="/api")
Integration = Annotated[User, Depends(allowing("integration"))]
Caller = Annotated[User, Depends(allowing("integration", "reviewer"))]
Result = tuple[int, dict[str, Any]]


def _described(kind: type[Order | Confirmation]) -> dict[str, Any]:
    """The body is read by hand, so that one bad item does not cost the batch."""
    one = {"$ref": f"#/components/schemas/{kind.__name__}"}
    schema = {"oneOf": [one, {"type": "array", "items": one, "maxItems": MOST_IN_BATCH}]}
    return {
        "status_code": 202,
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
        },
        "responses": {
            200: {
                "model": Suggestion,
                "description": "With `wait`: the suggestion, or a list of them",
            },
            202: {"description": 'Kafka has it: `{"order_id": ..., "status": "accepted"}`'},
            207: {"description": "Some items have the status `rejected`, and a `cause`"},
            422: {"description": "It cannot be used. `cause` says why"},
        },
    }


@router.post("/orders", **_described(Order))
async def send_orders(
    request: Request, door: TheDoor, user: Integration, wait: Wait = 0
) -> Response:
    """Send a new, changed or cancelled order, or a list of them."""
    return await _accept(Order, await body(request), door, user, wait)


@router.post("/confirmations", **_described(Confirmation))
async def send_confirmations(
    request: Request, door: TheDoor, user: Caller, wait: Wait = 0
) -> Response:
    """Send a reviewer's choice, or a list of them. A null protocol retracts."""
    return await _accept(Confirmation, await body(request), door, user, wait)


@router.get("/orders/{order_id:path}")
async def get_suggestion(order_id: str, door: TheDoor, _: Caller) -> Suggestion:
    """An order's current suggestion."""
    return (await standing(door, order_id))[1]


async def _accept(
    kind: type[Order | Confirmation], content: bytes, door: Door, user: User, wait: float
) -> Response:
    try:
        given = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise HTTPException(
            400, f"not valid JSON or nested too deeply, at character {error.pos}"
        ) from None
    items = given if isinstance(given, list) else [given]
    if len(items) > MOST_IN_BATCH:
        raise HTTPException(413, f"the list is over the limit of {MOST_IN_BATCH} items")
    results: dict[int, Result] = {}
    usable = {}
    for place, item in enumerate(items):
        try:
            usable[place] = outgoing(_signed(kind.parse(item), user))
        except InputError as error:
            results[place] = 422, {"status": "rejected", "cause": str(error)}
    receipts = await door.send(list(usable.values()))
    results |= zip(usable, map(_result, receipts, await door.handled(receipts, wait)), strict=True)
    codes = {code for code, _ in results.values()}
    bodies = [results[place][1] for place in sorted(results)]
    status = 207 if 422 in codes and len(codes) > 1 else max(codes, default=202)
    return Response(
        orjson.dumps(bodies if items is given else bodies[0]), status, media_type="application/json"
    )


def _signed(message: Order | Confirmation, user: User) -> Order | Confirmation:
    """Only an integration may speak for someone else, or change a precedent alone."""
    if isinstance(message, Order) or "integration" in user.roles:
        return message
    if message.precedent_only and "administrator" not in user.roles:
        raise InputError("precedent_only: this needs the role administrator")
    return message.model_copy(update={"reviewer": user.name})


def _result(receipt: Receipt, state: Standing | None) -> Result:
    if state and (cause := state.cause_of_reject(receipt.source)):
        return 422, {"order_id": receipt.order_id, "status": "rejected", "cause": cause}
    if state and state.suggestion:
        return 200, state.suggestion.model_dump()
    return 202, {"order_id": receipt.order_id, "status": "accepted"}
