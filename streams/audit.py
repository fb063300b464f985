"""The audit trail: one record for each event of an order, under a key of its own."""

from typing import Self

from protocall.domain.records import Moment, Stored
from protocall.domain.suggestions import Suggestion
from protocall.streams.cluster import Outgoing
from protocall.streams.events import Event
from protocall.streams.order_state import Step
from protocall.streams.topics import Topic

# A precedent's text is in its own trail. Not copying it here leaves one place to forget it.
_QUOTES = {"suggestions": {"__all__": {"precedents": {"__all__": {"reason", "procedure"}}}}}


class AuditRecord(Stored):
    offset: int
    at: Moment
    event: Event
    outcome: str
    suggestions: list[Suggestion] = []
    exception: bool = False
    told_ris: bool = False
    cause: str = ""

    @classmethod
    def of(cls, step: Step) -> Self:
        return cls(
            offset=step.offset,
            at=step.at,
            event=step.event,
            outcome=step.outcome,
            suggestions=step.suggestions,
            exception=bool(step.precedent and step.precedent.exception),
            told_ris=step.assignment is not None,
            cause=step.reject.cause if step.reject else "",
        )

    def erased(self) -> Self:
        """With nothing that describes the patient."""
        suggestions = [each.model_copy(update={"holds": []}) for each in self.suggestions]
        return self.model_copy(update={"event": self.event.erased(), "suggestions": suggestions})

    def outgoing(self, partition: int) -> Outgoing:
        """A replay, or the forgetting of its text, replaces the record."""
        value = self.model_dump_json(exclude=_QUOTES).encode()
        return Outgoing(Topic.AUDIT, f"{self.event.order_id}/{self.offset}", value, partition)


def order_of(key: bytes) -> str:
    return key.decode().rpartition("/")[0]
