"""Orders and confirmations, as they arrive."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from protocall.domain.records import Day, Moment, Name, ProtocolName, Record, Text, Word, fold


class Case(NamedTuple):
    """What views read of an order. Orders with equal cases are exact repeats."""

    reason: str
    procedure: str


class Patient(Record):
    """The facts that holds need. An absent fact is unknown, not clear."""

    age: Annotated[float, Field(ge=0)] | None = None
    egfr: Annotated[float, Field(ge=0)] | None = None
    egfr_at: Day | None = None
    contrast_allergy: bool | None = None
    pregnant: bool | None = None
    implant: bool | None = None


class OrderText(Record):
    order_id: Name
    reason: Text = ""
    procedure: Text = ""
    text: Text = ""
    modality: Word = ""

    @property
    def case(self) -> Case:
        """A plain `text` is read as the reason."""
        return Case(fold(f"{self.reason} {self.text}"), fold(self.procedure))

    def wording(self) -> dict[str, str]:
        """Just these fields, whatever else a subclass holds."""
        return {name: getattr(self, name) for name in OrderText.model_fields}


class Order(OrderText):
    action: Literal["new", "update", "cancel"] = "new"
    priority: Word = ""
    ordered_at: Moment | None = None
    patient: Patient | None = None
    references: Annotated[dict[Name, Word], Field(max_length=32)] | None = None

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if self.action != "cancel" and not any(self.case):
            raise ValueError("no text: give reason, procedure or text")
        return self


class Confirmation(OrderText):
    """A reviewer's choice. A null protocol retracts it."""

    protocol: ProtocolName | None
    revision: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    reviewer: Word = ""
    confirmed_at: Moment | None = None
    exception: bool = False
