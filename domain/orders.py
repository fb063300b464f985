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


class Origin(Record):
    """How a RIS knows the order and its procedure, for telling it the protocol."""

    placer: Word
    code: Word = ""
    system: Word = ""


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

    def erased(self) -> Self:
        return self.model_copy(update={"reason": "", "procedure": "", "text": ""})

    def wording(self) -> dict[str, str]:
        """Just these fields, whatever else a subclass holds."""
        return {name: getattr(self, name) for name in OrderText.model_fields}


class Order(OrderText):
    action: Literal["new", "update", "cancel", "status"] = "new"
    priority: Word = ""
    ordered_at: Moment | None = None
    patient: Patient | None = None
    references: Annotated[dict[Name, Word], Field(max_length=32)] | None = None
    message_id: Word = ""
    origin: Origin | None = None

    @property
    def question(self) -> tuple[object, ...]:
        """All that bears on the choice of protocol. A change in anything else reopens nothing."""
        return self.case, fold(self.modality), self.patient or Patient()

    def following(self, earlier: "Order") -> Self:
        """A fact that this version leaves out has not stopped being true."""
        if not earlier.patient:
            return self
        stated = self.patient.model_dump(exclude_none=True) if self.patient else {}
        if "egfr" not in stated:
            stated.pop("egfr_at", None)
        # An eGFR and a date go together: neither may be paired with another result's.
        undated = (
            {"egfr_at": None}
            if stated.get("egfr", earlier.patient.egfr) != earlier.patient.egfr
            else {}
        )
        return self.model_copy(
            update={"patient": earlier.patient.model_copy(update=undated | stated)}
        )

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if self.action in ("new", "update") and not any(self.case):
            raise ValueError("no text: give reason, procedure or text")
        return self


class Confirmation(OrderText):
    """A reviewer's choice. A null protocol retracts it."""

    protocol: ProtocolName | None
    revision: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    reviewer: Word = ""
    confirmed_at: Moment | None = None
    exception: bool = False
    strict: bool = False
    """Reject it if the order was changed, cancelled or settled after `revision`."""
    precedent_only: bool = False
    """Change what is learnt, and leave the order's own protocol as it is."""
    relayed: bool = False
    """Read from a RIS's own message, so it may only repeat what the RIS was told."""
