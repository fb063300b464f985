"""How each event changes an order's state. It does no I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from protocall.domain.assignments import Assignment
from protocall.domain.catalogue import Catalogue
from protocall.domain.chain import Escalation, Verdict
from protocall.domain.errors import InputError
from protocall.domain.holds import Holds
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import LabelledOrder, Precedent, Shown
from protocall.domain.records import Record, digest, fold
from protocall.domain.suggestions import SETTLED, Suggestion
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


def advance(state: OrderState, offset: int, event: Event, around: Surroundings) -> Step:
    step = Step(offset=offset, event=event)
    before = state.status
    step.outcome = _Transition(state, step, around).run()
    step.assignment = _assignment(state, step, before, around.holds.catalogue)
    state.offset = offset
    return step


def _assignment(
    state: OrderState, step: Step, before: str | None, catalogue: Catalogue
) -> Assignment | None:
    """What a RIS should hear of this step. It knows already what it said or cancelled itself."""
    if (
        not (step.suggestions and state.order)
        or (latest := step.suggestions[-1]).status == "withdrawn"
    ):
        return None
    protocol = latest.protocol if latest.status in SETTLED else None
    relayed = (
        latest.status == "confirmed" and state.confirmed and _confirmation(state.confirmed).relayed
    )
    if relayed or not (protocol or before in SETTLED):
        return None
    entry = catalogue.find(protocol or "")
    state.assigned = sorted({*state.assigned, *filter(None, [protocol])})
    return Assignment(
        order=state.order,
        revision=latest.revision,
        status=latest.status,
        protocol=protocol,
        code=entry.code if entry else "",
    )


class _Transition:
    """Each method returns the outcome, for the audit trail."""

    def __init__(self, state: OrderState, step: Step, around: Surroundings) -> None:
        self.state, self.step, self.around = state, step, around

    def run(self) -> str:
        state, event = self.state, self.step.event
        if source := event.source:
            if state.has_seen(source):
                return "repeat"
            state.sources[source.place] = source.offset
        if order := event.order:
            if order.action == "status":
                return "needless"
            return self.cancel() if order.action == "cancel" else self.order(order)
        if confirmation := event.confirmation:
            # Only a date tells a resent confirmation from the same choice made again.
            resent = confirmation.confirmed_at and self.seen_before(confirmation)
            return "repeat" if resent else self.confirm(event)
        if event.verdict:
            return self.revise(event.verdict)
        return self.expire() if event.request == "expire" else self.suggest_again()

    def cancel(self) -> str:
        if self.state.status == "withdrawn":
            return "repeat"
        self.publish(Suggestion(order_id=self.state.order_id, status="withdrawn"))
        return "withdrawn"

    def order(self, order: Order) -> str:
        state = self.state
        standing, first = state.order, not state.announced
        if order.action == "new":
            state.announced = True
            # An update that overtook the order's first message is the later version.
            overtaken = first and standing is not None and standing.action == "update"
            if self.seen_before(order.model_copy(update={"message_id": ""})) or overtaken:
                return "repeat"
        elif order.message_id and self.seen_before(order):
            return "repeat"
        order = order.following(standing) if standing else order
        if standing and standing.question == order.question:
            state.order = order
            return "unchanged"
        if state.status == "withdrawn":
            return self.reject(
                self.step.event, "the order was cancelled: send it with a new order_id"
            )
        state.order, state.shown = order, {}
        state.reopened |= standing is not None and state.status in SETTLED
        # A confirmation that brought its own text may have been learnt before the order came.
        early = state.waiting or (None if standing else state.confirmed)
        self.suggest(order)
        if early and early.confirmation and early.confirmation.protocol:
            state.shown |= {} if early is state.waiting else dict.fromkeys(state.shown)
            state.waiting = state.waits_until = state.confirmed = None
            return f"suggested, {self.confirm(early, before_order=True)}"
        return "suggested"

    def confirm(self, event: Event, before_order: bool = False) -> str:
        state, confirmation = self.state, _confirmation(event)
        learnt = self.around.precedent(state.order_id)
        dates = [_date(each) for each in (state.confirmed, state.waiting) if each]
        if _date(event) < max([*dates, learnt.when if learnt else _date(event)]):
            return "outdated"
        if confirmation.protocol is None:
            return self.retract(event)
        if confirmation.relayed and not before_order and self.is_echo(confirmation.protocol):
            return "echo"
        order = state.order if state.order and _describes(confirmation, state.order) else None
        subject = order or (confirmation if any(confirmation.case) else learnt)
        if subject is None or not any(subject.case):
            state.waiting, state.waits_until = event, self.around.now + self.around.wait
            return "waiting"
        revision = None if before_order or not order else confirmation.revision
        if revision is not None and revision < min(state.shown, default=0) and min(state.shown) > 1:
            return self.reject(event, f"the order has changed since revision {revision}")
        if (
            state.status == "confirmed"
            and state.confirmed
            and _confirmation(state.confirmed) == confirmation
        ):
            return "repeat"
        shown = state.shown.get(revision or -1) or next(reversed(state.shown.values()), None)
        labelled: dict[str, Any] = {
            **(order.model_dump() if order else subject.wording()),
            **confirmation.model_dump(include={"protocol", "reviewer", "exception"}),
            "confirmed_at": _date(event),
            "shown": shown if order else None,
        }
        try:
            precedent = self.around.holds.precedent(LabelledOrder.parse(labelled))
        except InputError as error:
            return self.reject(event, str(error))
        self.step.precedent, state.confirmed = precedent, event
        state.waiting = state.waits_until = None
        if state.status != "withdrawn" and (order or not state.order):
            last = state.suggestion or Suggestion(order_id=state.order_id, status="confirmed")
            chosen = {"status": "confirmed", "protocol": precedent.protocol, "confidence": 1.0}
            self.publish(last.model_copy(update=chosen | {"source": "reviewer"}))
        return "confirmed"

    def is_echo(self, protocol: str) -> bool:
        """A RIS repeats an order's protocol in every later message, whoever chose it."""
        state, today = self.state, self.around.holds.catalogue.today
        standing = state.confirmed and _confirmation(state.confirmed).protocol
        return fold(today(protocol)) in (
            fold(today(each)) for each in [*state.assigned, standing or ""]
        )

    def retract(self, event: Event) -> str:
        state, reviewer = self.state, _confirmation(event).reviewer
        self.step.precedent = Precedent(
            order_id=state.order_id, protocol=None, reviewer=reviewer, confirmed_at=_date(event)
        )
        state.confirmed, state.waiting, state.waits_until = event, None, None
        if state.status == "confirmed" and not state.order:
            self.publish(Suggestion(order_id=state.order_id, status="abstain"))
        # Not now: the precedent must be gone from the indices first, or the order would cite it.
        self.step.suggest_again = state.order is not None and state.status in SETTLED
        state.reopened |= self.step.suggest_again
        return "retracted"

    def suggest_again(self) -> str:
        state = self.state
        stands = state.confirmed is not None and _confirmation(state.confirmed).protocol is not None
        if not state.order or state.status not in SETTLED or stands:
            return "needless"
        self.suggest(state.order)
        return "suggested"

    def expire(self) -> str:
        state = self.state
        if not state.waiting or not state.waits_until or state.waits_until > self.around.now:
            return "needless"
        event, state.waiting, state.waits_until = state.waiting, None, None
        return self.reject(event, f"no order with this order_id came within {self.around.wait}")

    def revise(self, verdict: Verdict) -> str:
        """Any update, cancellation or confirmation since the escalation has raised the revision."""
        standing = self.state.suggestion
        if not standing or standing.revision != verdict.revision or standing.status != "review":
            return "outdated"
        if not (suggestion := self.around.revise(verdict)):
            return "overruled"
        self.offer(suggestion)
        return "revised"

    def suggest(self, order: Order) -> None:
        self.step.escalation = self.around.escalate(order, self.offer(self.around.suggest(order)))

    def offer(self, suggestion: Suggestion) -> Suggestion:
        if suggestion.status == "auto" and self.state.reopened:
            suggestion = suggestion.model_copy(update={"status": "review"})
        published = self.publish(suggestion)
        self.state.shown[published.revision] = Shown.of(published)
        return published

    def publish(self, suggestion: Suggestion) -> Suggestion:
        revision = self.state.suggestion.revision + 1 if self.state.suggestion else 1
        self.state.suggestion = suggestion.model_copy(update={"revision": revision})
        self.step.suggestions.append(self.state.suggestion)
        return self.state.suggestion

    def reject(self, event: Event, cause: str) -> str:
        message = event.order or event.confirmation
        assert event.source and message
        self.step.reject = event.source.reject(
            cause, message.model_dump_json(exclude_defaults=True).encode()
        )
        # Sent again, say once the catalogue lists its protocol, it must be judged afresh.
        self.state.seen = [each for each in self.state.seen if each != digest(message.json_bytes())]
        return "rejected"

    def seen_before(self, message: Record) -> bool:
        mark, seen = digest(message.json_bytes()), self.state.seen
        if mark not in seen:
            self.state.seen = [*seen[:1], *seen[1:][-REMEMBERED:], mark]
        return mark in seen


def _confirmation(event: Event) -> Confirmation:
    assert event.confirmation
    return event.confirmation


def _date(event: Event) -> datetime:
    return _confirmation(event).confirmed_at or event.at


def _describes(confirmation: Confirmation, order: Order) -> bool:
    """Whether all the text that a confirmation carries is the order's."""
    return all(
        carried in ("", own) for carried, own in zip(confirmation.case, order.case, strict=True)
    )
