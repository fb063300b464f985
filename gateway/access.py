"""Who is asking, and whether they may."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, get_args

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from protocall.domain.gateway import Role
from protocall.gateway.oidc import Provider

SESSION_SECONDS = 12 * 3600
OWN_PAGES = "x-protocall"
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class User:
    name: str
    roles: frozenset[str]

    def start_session(self, request: Request) -> None:
        request.session.clear()
        request.session.update(
            name=self.name, roles=sorted(self.roles), until=time.time() + SESSION_SECONDS
        )


@dataclass(frozen=True)
class Access:
    token: str
    provider: Provider | None

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self.token.encode())

    async def bearer(self, token: str) -> User | None:
        """Once people have logins of their own, the shared token is only for integrations."""
        if self.accepts(token):
            return User("token", frozenset(["integration"] if self.provider else get_args(Role)))
        found = self.provider and await self.provider.bearer(token)
        return User(*found) if found else None


async def known_sender(request: Request) -> None:
    if not request.client or not request.app.state.settings.admits(request.client.host):
        raise HTTPException(403, "this address is not in gateway.allow")


def from_own_pages(request: Request) -> None:
    """A browser sends its cookie whoever asks. It lets only our own pages add this header."""
    site = request.headers.get("sec-fetch-site", "same-origin")
    if request.method != "GET" and (OWN_PAGES not in request.headers or site != "same-origin"):
        raise HTTPException(403, "a request from another origin cannot act for you")


def allowing(*roles: Role) -> Callable[..., Awaitable[User]]:
    async def user(request: Request, bearer: _Bearer) -> User:
        found: User | None = None
        if bearer:
            found = await request.app.state.access.bearer(bearer.credentials)
        elif request.session.get("until", 0) > time.time():
            from_own_pages(request)
            found = User(request.session["name"], frozenset(request.session["roles"]))
        if not found:
            raise HTTPException(
                401,
                "sign in, or send a token as Authorization: Bearer",
                {"WWW-Authenticate": "Bearer"},
            )
        if found.roles.isdisjoint(roles):
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        return found

    return user


Reviewer = Annotated[User, Depends(allowing("reviewer"))]
Administrator = Annotated[User, Depends(allowing("administrator"))]
Staff = Annotated[User, Depends(allowing("reviewer", "administrator"))]
