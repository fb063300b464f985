"""TLS and SASL for Kafka, as aiokafka and Faust each take them."""

import ssl
from typing import Any

import faust

from protocall.domain.errors import SettingsError
from protocall.domain.settings import KafkaSecurity, Settings


def client_options(settings: Settings) -> dict[str, Any]:
    security = settings.kafka_security
    options = {"bootstrap_servers": settings.brokers, "ssl_context": _tls(security)}
    if not security.password:
        return options | {"security_protocol": "SSL" if security.tls else "PLAINTEXT"}
    return options | {
        "security_protocol": "SASL_SSL" if security.tls else "SASL_PLAINTEXT",
        "sasl_mechanism": security.mechanism,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.password.get_secret_value(),
    }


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
