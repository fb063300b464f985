"""What all records share: field types, limits, and reading them with a clear error."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
)

from protocall.domain.errors import FormatError, InputError, causes

MAX_MESSAGE_BYTES = 256 * 1024
MAX_TEXT = 50_000
MAX_NAME = 256
MOST_IN_BATCH = 1000


def _iso_moment(value: object) -> datetime:
    # Pydantic alone would read "20270104" as seconds since 1970.
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 time, such as 2027-01-04T09:30:00Z") from None


def _iso_day(value: object) -> date:
    return _iso_moment(value).date()


Moment = Annotated[datetime, BeforeValidator(_iso_moment)]
Day = Annotated[date, BeforeValidator(_iso_day)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME)]
ProtocolName = Annotated[Name, AfterValidator(lambda name: " ".join(name.split()))]
_NullIsEmpty = BeforeValidator(lambda value: "" if value is None else value)
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT), _NullIsEmpty]
Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME), _NullIsEmpty]


def fold(text: str) -> str:
    """The form in which texts that differ only in letter case or spacing are equal."""
    return " ".join(text.lower().split())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def refuse_too_large(message: bytes) -> None:
    if len(message) > MAX_MESSAGE_BYTES:
        raise InputError(f"{len(message)} bytes is over the limit of {MAX_MESSAGE_BYTES}")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, value: Self | Mapping[str, Any] | bytes) -> Self:
        """Read a mapping or JSON from outside, or raise InputError with the cause."""
        try:
            if not isinstance(value, bytes):
                return cls.model_validate(value)
            refuse_too_large(value)
            return cls.model_validate_json(value)
        except ValidationError as error:
            raise InputError(causes(error)) from None

    def json_bytes(self) -> bytes:
        return self.model_dump_json().encode()


class Stored(Record):
    """A record that outlives the process. Raise `format` with any change that misreads old ones."""

    format: Literal[1] = 1

    @classmethod
    def read(cls, value: bytes) -> Self:
        try:
            return cls.model_validate_json(value)
        except ValidationError as error:
            raise FormatError(
                f"A stored {cls.__name__} is damaged or from a later release ({causes(error)})."
            ) from None
