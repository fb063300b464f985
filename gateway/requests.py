"""What the HTTP routes take from a request."""

from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from protocall.domain.orders import Order
from protocall.domain.suggestions import Suggestion
from protocall.gateway.door import Door

LARGEST_BODY = 16 * 2**20
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the suggestion")]


async def _door(request: Request) -> Door:
    door: Door = request.app.state.door
    return door


TheDoor = Annotated[Door, Depends(_door)]


async def standing(door: Door, order_id: str) -> tuple[Order | None, Suggestion]:
    state = await door.state(order_id)
    if not state or not state.suggestion:
        raise HTTPException(404, "no order with this id has a suggestion yet")
    return state.order, state.suggestion


async def body(request: Request) -> bytes:
    content, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= LARGEST_BODY:
        async for chunk in request.stream():
            content += chunk
            if len(content) > LARGEST_BODY:
                break
    if max(declared, len(content)) > LARGEST_BODY:
        raise HTTPException(413, f"the body is over the limit of {LARGEST_BODY} bytes")
    return bytes(content)
