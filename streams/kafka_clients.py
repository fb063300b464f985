"""How a client reaches Kafka: TLS, SASL, how long it waits, and whom it asks."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError, KafkaTimeoutError

from protocall.domain.errors import SettingsError
from protocall.domain.settings import KafkaSecurity, Settings

ATTEMPTS = 7
# By default a consumer is also given what a sender wrote in a transaction and then aborted.
ISOLATION = "read_committed"
Result = TypeVar("Result")


def client_options(settings: Settings, patience: int = 1) -> dict[str, Any]:
    """A silent broker holds up a whole client until a request times out, so that is kept short."""
    security = settings.kafka_security
    options = {
        "bootstrap_servers": settings.brokers,
        "request_timeout_ms": patience * settings.kafka_timeout_seconds * 1000,
        "ssl_context": _tls(security),
    }
    if not security.password:
        return options | {"security_protocol": "SSL" if security.tls else "PLAINTEXT"}
    return options | {
        "security_protocol": "SASL_SSL" if security.tls else "SASL_PLAINTEXT",
        "sasl_mechanism": security.mechanism,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.password.get_secret_value(),
    }


def keep_in_touch(client: AIOKafkaClient, settings: Settings) -> None:
    """Go back to the brokers in the settings when none that the client knows of answers.

    aiokafka never does. Just after a cluster's restart it may hear of one broker alone, and would
    then wait for ever if that one died.
    """
    update = client._metadata_update

    async def update_or_start_over(*arguments: Any) -> Any:
        if await update(*arguments):
            return True
        scout = AIOKafkaClient(**client_options(settings))
        try:
            with suppress(KafkaConnectionError):
                await scout.bootstrap()
                client.cluster._brokers |= scout.cluster._brokers
                return await update(*arguments)
            return False
        finally:
            await asyncio.shield(scout.close())  # Or it could swallow our own cancellation.

    client._metadata_update = update_or_start_over


async def patiently(request: Callable[[], Awaitable[Result]]) -> Result:
    """Electing a new leader takes longer than one request may."""
    for _ in range(ATTEMPTS - 1):
        try:
            return await request()
        except KafkaTimeoutError:
            continue
    return await request()


def faust_credentials(security: KafkaSecurity) -> Any:
    if not security.password:
        return faust.SSLCredentials(context) if (context := _tls(security)) else None
    return faust.SASLCredentials(
        username=security.username,
        password=security.password.get_secret_value(),
        mechanism=security.mechanism,
        ssl_context=_tls(security),
    )


def _tls(security: KafkaSecurity) -> ssl.SSLContext | None:
    """It checks the broker's certificate and name."""
    if not security.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=security.authority)
        if security.certificate:
            context.load_cert_chain(security.certificate, security.key)
    except OSError as error:
        raise SettingsError(f"A file in kafka_security cannot be used: {error}") from None
    return context
