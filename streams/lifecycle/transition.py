"""What any event can do to an order: publish, teach and reject."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from protocall.domain.chain import Escalation, Verdict
from protocall.domain.holds import Holds
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import Precedent, Shown
from protocall.domain.records import Record, digest
from protocall.domain.suggestions import Suggestion
from protocall.streams.events import Event
from protocall.streams.order_state import OrderState, Step

REMEMBERED = 32


@dataclass(frozen=True)
class Surroundings:
    suggest: Callable[[Order], Suggestion]
    escalate: Callable[[Order, Suggestion], Escalation | None]
    revise: Callable[[Verdict], Suggestion | None]
    precedent: Callable[[str], Precedent | None]
    holds: Holds
    now: datetime
    wait: timedelta
    keep: timedelta


class Transition:
    """A subclass's methods each return an outcome, for the audit trail."""

    def __init__(self, state: OrderState, step: Step, around: Surroundings) -> None:
        self.state, self.step, self.around = state, step, around

    @property
    def learnt(self) -> Precedent | None:
        """One from earlier in this batch has not reached the classifier yet."""
        earlier = (step.precedent for step in reversed(self.state.outbox) if step.precedent)
        return next(earlier, None) or self.around.precedent(self.state.order_id)

    @property
    def revision(self) -> int:
        standing = self.state.suggestion or self.learnt
        return standing.revision if standing else 0

    def suggest(self, order: Order) -> None:
        self.step.escalation = self.around.escalate(order, self.offer(self.around.suggest(order)))

    def offer(self, suggestion: Suggestion) -> Suggestion:
        if self.state.reopened and suggestion.protocol:
            suggestion = suggestion.model_copy(update={"status": "review", "audited": False})
        self.state.abstained |= suggestion.status == "abstain"
        if suggestion.status == "auto":
            self.state.automated = suggestion.protocol or ""
        published = self.publish(suggestion)
        self.state.shown[published.revision] = Shown.of(published)
        return published

    def publish(self, suggestion: Suggestion) -> Suggestion:
        if suggestion.revision != (revision := self.revision + 1):
            suggestion = suggestion.model_copy(update={"revision": revision})
        self.state.suggestion = suggestion
        self.step.suggestions.append(suggestion)
        return suggestion

    def teach(self, precedent: Precedent) -> None:
        self.step.precedent = precedent.model_copy(update={"revision": self.revision})

    def unteach(self, reviewer: str, when: datetime, forgotten: bool = False) -> None:
        fields = {"order_id": self.state.order_id, "reviewer": reviewer, "forgotten": forgotten}
        self.teach(Precedent.parse(fields | {"protocol": None, "confirmed_at": when}))

    def reject(self, event: Event, cause: str) -> str:
        message = event.order or event.confirmation
        assert event.source and message
        # With its date, so that sending it again cannot override a later decision.
        dated = message.model_copy(
            update={"confirmed_at": date_of(event)} if event.confirmation else {}
        )
        self.step.reject = event.source.reject(
            cause, dated.model_dump_json(exclude_defaults=True).encode()
        )
        self.state.causes = dict([*self.state.causes.items(), (str(event.source), cause)][-8:])
        # Sent again, say once the catalogue lists its protocol, it must be judged afresh.
        self.state.seen = [each for each in self.state.seen if each != digest(message.json_bytes())]
        return "rejected"

    def seen_before(self, message: Record) -> bool:
        mark, seen = digest(message.json_bytes()), self.state.seen
        if mark not in seen:
            self.state.seen = [*seen[:1], *seen[1:][-REMEMBERED:], mark]
        return mark in seen


def confirmation_of(event: Event) -> Confirmation:
    assert event.confirmation
    return event.confirmation


def date_of(event: Event) -> datetime:
    return confirmation_of(event).confirmed_at or event.at
