"""The exception tree. No message quotes order text, so any of them may be logged."""

from pydantic import ValidationError


class ProtocallError(Exception):
    """The root of every error that Protocall raises on purpose."""


class InputError(ProtocallError, ValueError):
    """An order, confirmation, table or catalogue cannot be used."""


class SettingsError(ProtocallError, ValueError):
    """A setting is unknown or has a value that cannot be used."""


class ModelError(ProtocallError):
    """An encoder cannot be fetched or run."""


class FormatError(ProtocallError):
    """Stored data is damaged, or was written by a later release."""


class ServiceError(ProtocallError):
    """Kafka or Redis cannot be started or reached, or is set up unsafely."""


class UnreachableError(ServiceError):
    """Kafka or Redis does not answer, which may pass."""


def causes(error: ValidationError) -> str:
    """Name each bad field and what is wrong with it, leaving out its value."""
    found = []
    for problem in error.errors(include_input=False, include_url=False)[:5]:
        place = ".".join(str(part)[:40] for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "unknown setting"
        found.append(f"{place}: {cause}" if place else cause)
    return "; ".join(found)
