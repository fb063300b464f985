"""What both HTTP interfaces ask of a request: a token, a known sender and a bounded body."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from protocall.gateway.door import Door

LARGEST_BODY = 16 * 2**20
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the suggestion")]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _admitted(request: Request, bearer: _Bearer) -> Door:
    state = request.app.state
    if not request.client or not state.settings.admits(request.client.host):
        raise HTTPException(403, "this address is not in gateway.allow")
    if not bearer or not secrets.compare_digest(bearer.credentials.encode(), state.token.encode()):
        raise HTTPException(
            401, "send the token as Authorization: Bearer", {"WWW-Authenticate": "Bearer"}
        )
    door: Door = state.door
    return door


Admitted = Annotated[Door, Depends(_admitted)]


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
