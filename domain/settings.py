"""Settings, from flags, then PROTOCALL_* variables, then protocall.toml."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic_settings
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)

from protocall.domain.errors import SettingsError, causes
from protocall.domain.gateway import GatewaySettings, Hl7Settings, OidcSettings, Port
from protocall.domain.training import TrainingSettings
from protocall.domain.views import PRESETS, Options, Preset, View

Method = Literal["kernel", "mis", "borda", "bayes", "iea"]
Winner = Literal["top1", "vote", "deviation", "percentile", "elbow"]
HoldRule = Literal["low-egfr", "contrast-allergy", "pregnancy", "implant", "child"]
PREFIX = "PROTOCALL_"


class HoldSettings(Options):
    min_egfr: PositiveFloat = 45
    egfr_days: PositiveInt = 90
    adult_age: PositiveFloat = 18
    disabled: list[HoldRule] = []


class RetentionSettings(Options):
    topic_days: PositiveFloat = 30
    closed_order_days: PositiveFloat = 365
    audit_days: PositiveFloat | None = None
    vector_days: PositiveFloat = 7


class KafkaSecurity(Options):
    tls: bool = False
    authority: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str = ""
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("give both username and password")
        sends_password = self.password and self.mechanism == "PLAIN"
        if not self.tls and (self.authority or self.certificate or sends_password):
            raise ValueError("a certificate, an authority or the mechanism PLAIN needs tls = true")
        return self


class ModelSettings(Options):
    """The settings that parameters are fitted under."""

    method: Method = "kernel"
    preset: Preset = "default"
    views: list[View] = []
    window: PositiveInt | None = None
    exact_limit: Annotated[int, Field(ge=0)] = 12_000
    cascade: bool = True
    neighbours: PositiveInt = 128
    winner: Winner = "top1"
    votes: PositiveInt = 10
    deviations: float = 2.0
    percentile: Annotated[float, Field(ge=0, le=100)] = 95.0
    iea_dimensions: PositiveInt = 256
    iea_metric: Literal["inner-product", "euclidean"] = "inner-product"
    abstain_share: Annotated[float, Field(ge=0, lt=1)] = 0.02

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({view.name for view in self.views}) < len(self.views):
            raise ValueError("views: two have the same name")
        if self.method == "kernel" and self.winner != "top1":
            raise ValueError("winner: applies to the methods mis, borda, bayes and iea")
        return self

    @property
    def chosen_views(self) -> list[View]:
        return self.views or PRESETS[self.preset]


class ClassifierSettings(ModelSettings):
    """The settings that decide a suggestion. A snapshot holds them."""

    auto_precision: Annotated[float, Field(ge=0.5, lt=1)] | None = None
    auto_protocols: list[str] | None = None
    audit_share: Annotated[float, Field(gt=0, le=1)] = 0.05
    holds: HoldSettings = HoldSettings()


class Settings(ClassifierSettings):
    catalogue: Path | None = None
    device: str | None = None
    quantise: bool = True
    escalate: Literal["unsure", "all"] = "unsure"
    training: TrainingSettings = TrainingSettings()
    augment_key: SecretStr | None = None
    kafka: str | None = None
    kafka_security: KafkaSecurity = KafkaSecurity()
    kafka_timeout_seconds: Annotated[int, Field(ge=6)] = 6
    redis: SecretStr | None = None
    prefix: Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")] = "protocall"
    partitions: PositiveInt = 6
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    gateway: GatewaySettings = GatewaySettings()
    hl7: Hl7Settings = Hl7Settings()
    replicas: PositiveInt | None = None
    data: Path = Path(".protocall")
    monitor_host: str = "127.0.0.1"
    monitor_port: Port | None = None
    retention: RetentionSettings = RetentionSettings()
    oidc: OidcSettings | None = None
    start_wait_seconds: NonNegativeFloat = 60
    confirmation_wait_seconds: PositiveFloat = 24 * 3600

    @property
    def brokers(self) -> list[str]:
        return [broker.strip() for broker in (self.kafka or "").split(",")]

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Merge all three sources. A flag of None is one that was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        return cls().changed(**_merged(_from_file(), _from_environment(), given))

    def changed(self, **options: Any) -> Self:
        try:
            return self.model_validate(_merged(self.model_dump(exclude_unset=True), options))
        except ValidationError as error:
            raise SettingsError(f"Bad settings. {causes(error)}") from None

    def only(self, kind: type[ModelSettings]) -> dict[str, Any]:
        """With the views spelt out, because a later release may change what a preset means."""
        spelt_out = self.model_copy(update={"views": self.chosen_views})
        return spelt_out.model_dump(mode="json", include=set(kind.model_fields) - {"preset"})


def _merged(*sources: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for source in sources:
        if "preset" in source:
            merged.pop("views", None)
        for name, value in source.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_tables else value
    return merged


def _from_file() -> dict[str, Any]:
    path = Path("protocall.toml")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def _from_environment() -> dict[str, Any]:
    known = {PREFIX + name.upper() for name in Settings.model_fields}
    for name in os.environ:
        if name.startswith(PREFIX) and name.split("__")[0] not in known:
            raise SettingsError(f"Bad settings. {name}: unknown setting")
    source = pydantic_settings.EnvSettingsSource(
        Settings,  # type: ignore[arg-type]
        env_prefix=PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )
    try:
        return source()
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"Bad settings. {error}: write a list or table as JSON") from None
