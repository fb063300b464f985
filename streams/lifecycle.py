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
LATER = "a decision with a later date stands"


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


def advance(state: OrderState, offset: int, event: Event, around: Surroundings) -> Step:
    step = Step(offset=offset, at=around.now, event=event)
    before = state.status
    step.outcome = _Transition(state, step, around).run()
    step.assignment = _assignment(state, step, before, around.holds.catalogue)
    state.offset = offset
    if step.outcome == "expired":
        state.changed_at = None
    elif step.outcome != "needless" or event.source:
        state.changed_at = around.now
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
    state.told = latest.revision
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
            if resent:
                return "repeat"
            return self.relabel(event) if confirmation.precedent_only else self.confirm(event)
        if event.verdict:
            return self.revise(event.verdict)
        requests = {
            "suggest": self.suggest_again,
            "reconsider": self.reconsider,
            "expire": self.expire,
            "forget": self.forget,
            "unquote": self.unquote,
        }
        return requests[event.request or ""]()

    @property
    def learnt(self) -> Precedent | None:
        """One from earlier in this batch has not reached the classifier yet."""
        earlier = (step.precedent for step in reversed(self.state.outbox) if step.precedent)
        return next(earlier, None) or self.around.precedent(self.state.order_id)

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
        state.opened_at = state.opened_at or min(
            order.ordered_at or self.step.event.at, self.around.now
        )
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
        if confirmation.strict and (news := self.news_since(confirmation.revision)):
            return self.reject(event, news)
        learnt = self.learnt
        dates = [_date(each) for each in (state.confirmed, state.waiting) if each]
        if _date(event) < max([*dates, learnt.when if learnt else _date(event)]):
            return self.reject(event, LATER) if confirmation.strict else "outdated"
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
        state.confirmed, state.outcome = event, precedent.shown
        state.waiting = state.waits_until = None
        if state.status != "withdrawn" and (order or not state.order):
            last = state.suggestion or Suggestion(order_id=state.order_id, status="confirmed")
            chosen = {"status": "confirmed", "protocol": precedent.protocol, "confidence": 1.0}
            self.publish(last.model_copy(update=chosen | {"source": "reviewer"}))
        self.teach(precedent)
        return "confirmed"

    def news_since(self, revision: int | None) -> str:
        """What a reviewer who saw that revision has missed. A mere new suggestion is no news."""
        state = self.state
        if revision == self.revision or (revision in state.shown and state.is_open):
            return ""
        if state.status == "withdrawn":
            return "the order has been cancelled"
        if state.status == "confirmed" and state.confirmed:
            return f"{_confirmation(state.confirmed).reviewer or 'someone'} has confirmed it"
        return "the order has changed"

    def relabel(self, event: Event) -> str:
        confirmation, learnt = _confirmation(event), self.learnt
        if not learnt or not learnt.protocol:
            return self.reject(event, "no precedent has this order_id")
        if _date(event) < learnt.when:
            return self.reject(event, LATER)
        if confirmation.protocol is None:
            self.unteach(confirmation.reviewer, _date(event))
            return "precedent retracted"
        try:
            protocol = self.around.holds.catalogue.spelling(confirmation.protocol)
        except InputError as error:
            return self.reject(event, str(error))
        chosen = {
            "protocol": protocol,
            "reviewer": confirmation.reviewer,
            "confirmed_at": _date(event),
            "exception": learnt.exception or confirmation.exception,
        }
        self.teach(
            learnt.model_copy(update=chosen | {"checked": True, "imported": False, "sequence": 0})
        )
        return "precedent relabelled"

    def teach(self, precedent: Precedent) -> None:
        self.step.precedent = precedent.model_copy(update={"revision": self.revision})

    def unteach(self, reviewer: str, when: datetime, forgotten: bool = False) -> None:
        fields = {"order_id": self.state.order_id, "reviewer": reviewer, "forgotten": forgotten}
        self.teach(Precedent.parse(fields | {"protocol": None, "confirmed_at": when}))

    def is_echo(self, protocol: str) -> bool:
        """A RIS repeats an order's protocol in every later message, whoever chose it."""
        state, today = self.state, self.around.holds.catalogue.today
        standing = state.confirmed and _confirmation(state.confirmed).protocol
        return fold(today(protocol)) in (
            fold(today(each)) for each in [*state.assigned, standing or ""]
        )

    def retract(self, event: Event) -> str:
        state = self.state
        state.confirmed, state.waiting, state.waits_until, state.outcome = event, None, None, None
        if state.status == "confirmed" and not state.order:
            self.publish(Suggestion(order_id=state.order_id, status="abstain"))
        self.unteach(_confirmation(event).reviewer, _date(event))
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

    def reconsider(self) -> str:
        state = self.state
        if not (state.order and state.is_open):
            return "needless"
        if not state.is_outdated_by(self.around.suggest(state.order)):
            return "needless"
        state.reopened = True  # Someone may be looking at it, so it must not turn `auto`.
        self.suggest(state.order)
        return "suggested again"

    def forget(self) -> str:
        state, learnt = self.state, self.learnt
        if state.is_open:
            self.publish(Suggestion(order_id=state.order_id, status="withdrawn"))
        state.order = state.waiting = state.waits_until = None
        state.suggestion = state.suggestion and state.suggestion.model_copy(update={"holds": []})
        state.confirmed = state.confirmed and state.confirmed.erased()
        self.unteach(
            "", max(self.around.now, learnt.when if learnt else self.around.now), forgotten=True
        )
        return "forgotten"

    def unquote(self) -> str:
        state, forgotten = self.state, self.step.event.forgotten
        cited = state.suggestion.precedents if state.suggestion else []
        if not state.suggestion or forgotten not in (each.order_id for each in cited):
            return "needless"
        if state.order and state.is_open:
            state.reopened = True
            self.suggest(state.order)
            return "suggested again"
        kept = [each for each in cited if each.order_id != forgotten]
        state.suggestion = state.suggestion.model_copy(update={"precedents": kept})
        return "unquoted"

    def expire(self) -> str:
        state, due = self.state, self.state.due(self.around.keep)
        if not due or due > self.around.now:
            return "needless"
        if not state.waiting:
            return "expired"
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
        if self.state.reopened and suggestion.protocol:
            suggestion = suggestion.model_copy(update={"status": "review", "audited": False})
        self.state.abstained |= suggestion.status == "abstain"
        if suggestion.status == "auto":
            self.state.automated = suggestion.protocol or ""
        published = self.publish(suggestion)
        self.state.shown[published.revision] = Shown.of(published)
        return published

    @property
    def revision(self) -> int:
        standing = self.state.suggestion or self.learnt
        return standing.revision if standing else 0

    def publish(self, suggestion: Suggestion) -> Suggestion:
        if suggestion.revision != (revision := self.revision + 1):
            suggestion = suggestion.model_copy(update={"revision": revision})
        self.state.suggestion = suggestion
        self.step.suggestions.append(suggestion)
        return suggestion

    def reject(self, event: Event, cause: str) -> str:
        message = event.order or event.confirmation
        assert event.source and message
        # With its date, so that sending it again cannot override a later decision.
        dated = message.model_copy(
            update={"confirmed_at": _date(event)} if event.confirmation else {}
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
