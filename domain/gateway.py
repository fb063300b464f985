"""The settings of the gateway, and where an HL7 message holds each field."""

import ipaddress
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, SecretStr, model_validator

from protocall.domain.views import Options

Place = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]{2}-[1-9]\d{0,2}(\.[1-9]\d?)?$")]
Places = tuple[Place, ...]
Role = Literal["reviewer", "administrator", "integration"]
Port = Annotated[int, Field(ge=0, le=65535)]


class Hl7Settings(Options):
    """The reason joins all of its places. Any other field takes the first that is filled."""

    order_id: Places = ("ORC-2.1", "OBR-2.1", "ORC-3.1", "OBR-3.1")
    procedure: Places = ("OBR-4", "OBR-44")
    reason: Places = ("OBR-31", "DG1-3", "DG1-4", "OBR-13", "NTE-3")
    modality: Places = ("IPC-5.1", "OBR-24.1")
    priority: Places = ("TQ1-9.1", "ORC-7.6", "OBR-27.6", "OBR-5.1")
    accession: Places = ("IPC-1.1", "OBR-18.1", "ORC-3.1", "OBR-3.1")
    mrn: Places = ("PID-3.1",)
    protocol: Places = ("IPC-6.2", "IPC-6.1", "OBR-4.5", "OBR-4.4")
    reviewer: Places = ("ORC-11.1", "ORC-10.1")
    confirmations: bool = False


class OidcSettings(Options):
    issuer: str
    client_id: str
    client_secret: SecretStr
    audience: str | None = None
    scope: str = "openid profile"
    name_claim: str = "preferred_username"
    roles_claim: str = "roles"
    roles: dict[str, Role] = {}
    """From a value of the claim to its role. Without it, the values must be the roles."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        issuer = urlsplit(self.issuer)
        if issuer.scheme != "https" and not is_loopback(issuer.hostname or ""):
            raise ValueError("issuer must be an https:// URL")
        return self


class GatewaySettings(Options):
    url: Annotated[str, Field(pattern=r"^https?://[^/]+$")] | None = None
    host: str = "127.0.0.1"
    http_port: Port = 8080
    mllp_port: Port = 2575
    certificate: Path | None = None
    key: Path | None = None
    allow: tuple[IPvAnyNetwork, ...] = ()
    plaintext: bool = False
    ris: Annotated[str, Field(pattern=r"^.+:\d{1,5}$")] | None = None
    ris_authority: Path | None = None
    ris_message: Literal["ORM", "OMI"] = "ORM"
    ris_application: str = ""
    ris_facility: str = ""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not is_loopback(self.host):
            if not self.allow:
                raise ValueError("a host other than loopback needs `allow`, the senders' addresses")
            if not self.certificate and not self.plaintext:
                raise ValueError(
                    "a host other than loopback needs `certificate`, or plaintext = true"
                )
        return self

    @property
    def ris_address(self) -> tuple[str, int]:
        host, _, port = (self.ris or "").rpartition(":")
        return host.strip("[]"), int(port)

    def admits(self, sender: str) -> bool:
        return not self.allow or any(ipaddress.ip_address(sender) in each for each in self.allow)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
