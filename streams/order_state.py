"""All that an owner knows of one order."""

from datetime import datetime, timedelta

from pydantic import ConfigDict

from protocall.domain.assignments import Assignment
from protocall.domain.chain import Escalation
from protocall.domain.orders import Order
from protocall.domain.precedents import Precedent, Shown
from protocall.domain.records import Moment, Stored
from protocall.domain.suggestions import OPEN, Reject, Suggestion
from protocall.streams.events import Event, Source

NOTABLE = 0.15


class Step(Stored):
    """What one event led to."""

    model_config = ConfigDict(frozen=False)

    offset: int
    at: Moment
    event: Event
    outcome: str = ""
    suggestions: list[Suggestion] = []
    precedent: Precedent | None = None
    escalation: Escalation | None = None
    assignment: Assignment | None = None
    reject: Reject | None = None
    suggest_again: bool = False


class Standing(Stored):
    """An order's state without its outbox, which is half of a record and only for its owner."""

    model_config = ConfigDict(frozen=False)

    order_id: str
    order: Order | None = None
    suggestion: Suggestion | None = None
    shown: dict[int, Shown | None] = {}
    """The first candidate of each revision since the order last changed."""
    opened_at: Moment | None = None
    changed_at: Moment | None = None
    outcome: Shown | None = None
    """What the reviewer who confirmed it had been shown."""
    abstained: bool = False
    automated: str = ""
    """The protocol that it was assigned unseen, if it ever was."""
    reopened: bool = False
    announced: bool = False
    """Whether a message with the action `new` has come."""
    confirmed: Event | None = None
    """The standing confirmation or retraction."""
    assigned: list[str] = []
    """Every protocol that a RIS may have had from us."""
    told: int = 0
    """The revision of the latest assignment."""
    waiting: Event | None = None
    waits_until: Moment | None = None

    offset: int = -1
    """The last event applied. An earlier one is a replay."""
    sources: dict[str, int] = {}
    """The last offset seen from each public partition. An earlier one is intake's replay."""
    seen: list[str] = []
    """Digests of messages that a client may send twice."""
    causes: dict[str, str] = {}
    """Why its latest rejects were rejected, by their source."""

    @property
    def status(self) -> str | None:
        return self.suggestion.status if self.suggestion else None

    @property
    def is_open(self) -> bool:
        return self.order is not None and self.status in OPEN

    @property
    def is_blank(self) -> bool:
        return self.changed_at is None

    def due(self, keep: timedelta) -> datetime | None:
        """When something of it expires: a confirmation that waits, or else all of a closed one."""
        if self.waits_until or self.is_open or not self.changed_at:
            return self.waits_until
        return self.changed_at + keep

    def is_outdated_by(self, fresh: Suggestion) -> bool:
        """Against retrieval's last answer, so that a chain's revision stands until that changes."""
        shown = next(reversed(self.shown.values()), None)
        before, now = shown and shown.by(""), Shown.of(fresh)
        if not before or not now:
            return before != now
        return (
            before.protocol != now.protocol
            or abs(before.confidence - now.confidence) > NOTABLE
            or (self.status == "abstain") != (fresh.status == "abstain")
        )

    def has_seen(self, source: Source) -> bool:
        return source.offset <= self.sources.get(source.place, -1)

    def cause_of_reject(self, source: Source) -> str:
        return self.causes.get(str(source), "")


class OrderState(Standing):
    outbox: list[Step] = []
    """The last batch's steps, to publish again if that batch is replayed."""
