"""All that an owner knows of one order."""

from pydantic import ConfigDict

from protocall.domain.assignments import Assignment
from protocall.domain.chain import Escalation
from protocall.domain.orders import Order
from protocall.domain.precedents import Precedent, Shown
from protocall.domain.records import Moment, Stored
from protocall.domain.suggestions import Reject, Suggestion
from protocall.streams.events import Event, Source


class Step(Stored):
    """What one event led to. It is also the audit record."""

    model_config = ConfigDict(frozen=False)

    offset: int
    event: Event
    outcome: str = ""
    suggestions: list[Suggestion] = []  # noqa: RUF012
    precedent: Precedent | None = None
    escalation: Escalation | None = None
    assignment: Assignment | None = None
    reject: Reject | None = None
    suggest_again: bool = False


class OrderState(Stored):
    model_config = ConfigDict(frozen=False)

    order_id: str
    order: Order | None = None
    suggestion: Suggestion | None = None
    shown: dict[int, Shown | None] = {}  # noqa: RUF012
    """The first candidate of each revision since the order last changed."""
    reopened: bool = False
    announced: bool = False
    """Whether a message with the action `new` has come."""
    confirmed: Event | None = None
    """The standing confirmation or retraction."""
    assigned: list[str] = []  # noqa: RUF012
    """Every protocol that a RIS may have had from us."""
    waiting: Event | None = None
    waits_until: Moment | None = None

    offset: int = -1
    """The last event applied. An earlier one is a replay."""
    sources: dict[str, int] = {}  # noqa: RUF012
    """The last offset seen from each public partition. An earlier one is intake's replay."""
    seen: list[str] = []  # noqa: RUF012
    """Digests of messages that a client may send twice."""
    outbox: list[Step] = []  # noqa: RUF012
    """The last batch's steps, to publish again if that batch is replayed."""

    @property
    def status(self) -> str | None:
        return self.suggestion.status if self.suggestion else None

    def has_seen(self, source: Source) -> bool:
        return source.offset <= self.sources.get(source.place, -1)

    def cause_of_reject(self, source: Source) -> str:
        """If that message was rejected in the last batch."""
        rejects = (step.reject for step in self.outbox if step.event.source == source)
        return next((each.cause for each in rejects if each), "")
