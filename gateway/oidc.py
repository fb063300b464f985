"""A department's OpenID Connect provider: signing people in, and checking access tokens."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, get_args

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import Request, Response
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from protocall.domain.errors import InputError, ServiceError
from protocall.domain.gateway import OidcSettings, Role
from protocall.domain.records import MAX_NAME

log = logging.getLogger(__name__)
KEY_SECONDS = 60
ALGORITHMS = [family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")]
Identity = tuple[str, frozenset[str]]


class Provider:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scope, "code_challenge_method": "S256"},
        )
        self._keys, self._keys_until = KeySet([]), 0.0

    async def start(self, request: Request, callback: str) -> Response:
        with _reaching():
            response: Response = await self._client.authorize_redirect(request, callback)
        return response

    async def finish(self, request: Request) -> Identity:
        try:
            with _reaching():
                return self._identity(
                    (await self._client.authorize_access_token(request))["userinfo"]
                )
        except (AuthlibBaseError, JoseError, KeyError) as error:
            log.warning("A sign-in failed with %s", type(error).__name__)
            raise InputError("the identity provider did not sign you in: try again") from None

    async def bearer(self, token: str) -> Identity | None:
        """For a signed access token that names our audience."""
        if not self._settings.audience:
            return None
        if time.monotonic() > self._keys_until:
            with _reaching():
                self._keys = KeySet.import_key_set(await self._client.fetch_jwk_set(force=True))
            self._keys_until = time.monotonic() + KEY_SECONDS
        with suppress(JoseError, ValueError):
            claims = jwt.decode(token, self._keys, ALGORITHMS).claims
            jwt.JWTClaimsRegistry(
                iss={"essential": True, "value": self._client.server_metadata["issuer"]},
                aud={"essential": True, "value": self._settings.audience},
                exp={"essential": True},
                sub={"essential": True},
            ).validate(claims)
            return self._identity(claims)
        return None

    def _identity(self, claims: Mapping[str, Any]) -> Identity:
        path = self._settings.roles_claim
        values: Any = claims
        for step in [path] if path in claims else path.split("."):
            values = values.get(step) if isinstance(values, Mapping) else None
        roles = self._settings.roles or {role: role for role in get_args(Role)}
        given = map(str, values if isinstance(values, list) else [values])
        name = str(claims.get(self._settings.name_claim) or claims["sub"])[:MAX_NAME]
        return name, frozenset(roles[value] for value in given if value in roles)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        cause = type(error).__name__
        raise ServiceError(f"The identity provider cannot be reached ({cause}).") from None
