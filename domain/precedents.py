"""Precedents: confirmed orders, holding all that is needed to learn from them."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AliasChoices, Field

from protocall.domain.orders import Order, OrderText
from protocall.domain.records import Moment, ProtocolName, Record, Stored, Word
from protocall.domain.suggestions import RETRIEVAL, Suggestion

UNDATED = datetime.min.replace(tzinfo=UTC)


class Shown(Record):
    """The first candidate that a reviewer saw. With their choice, it is an outcome."""

    protocol: ProtocolName
    confidence: Annotated[float, Field(ge=0, le=1)]

    chain: str = ""
    """The model, if a chain gave it."""
    retrieval: "Shown | None" = None
    """What retrieval had said before that chain, so that its record has no gaps."""
    audited: bool = False

    @classmethod
    def of(cls, suggestion: Suggestion) -> Self | None:
        if not suggestion.candidates:
            return None
        first, links = suggestion.candidates[0], suggestion.learners
        before = (
            cls(protocol=e.protocol, confidence=e.probability)
            for e in links
            if e.learner == RETRIEVAL
        )
        return cls(
            protocol=first.protocol,
            confidence=first.probability,
            chain=suggestion.model if links else "",
            retrieval=next(before, None),
            audited=suggestion.audited,
        )

    def by(self, chain: str) -> "Shown | None":
        """What that chain said or, for "", what retrieval said."""
        return self if self.chain == chain else None if chain else self.retrieval


class LabelledOrder(Order):
    """A row of history, or what `Classifier.learn` takes."""

    protocol: Annotated[ProtocolName, Field(validation_alias=AliasChoices("protocol", "label"))]
    reviewer: Word = ""
    confirmed_at: Moment | None = None
    exception: bool = False
    shown: Shown | None = None


class Precedent(OrderText, Stored):
    """With a null protocol and no text, it is a retraction, which outranks older records."""

    protocol: ProtocolName | None
    reviewer: Word = ""
    confirmed_at: Moment | None = None
    exception: bool = False
    shown: Shown | None = None
    imported: bool = False
    checked: bool = False
    """Someone has looked at the label again, so it is doubted no more."""
    forgotten: bool = False
    """A retraction after which no trace of the text may stay."""
    revision: int = 0
    """The order's, so that its revisions still rise once its state has expired."""
    sequence: int = 0
    """Orders undated precedents for the history window, and for nothing else."""

    @property
    def when(self) -> datetime:
        return self.confirmed_at or UNDATED

    @property
    def teaches(self) -> bool:
        return bool(self.protocol) and not self.exception

    @property
    def is_news(self) -> bool:
        """Whether it is likely to change the answers for orders like it."""
        shown = self.shown
        expected = shown and shown.confidence > 0.5 and shown.protocol == self.protocol
        return self.teaches and not (expected or self.imported)

    def outranks(self, standing: "Precedent | None") -> bool:
        return not standing or outranks(self.when, standing.when)


def outranks(when: datetime, standing: datetime) -> bool:
    """The later date wins. Where there is no date to go by, the later arrival does."""
    return when == UNDATED or when >= standing
