"""A reviewer's choice, its retraction, and the mending of a precedent."""

from typing import Any

from protocall.domain.errors import InputError
from protocall.domain.orders import Confirmation, Order
from protocall.domain.precedents import LabelledOrder
from protocall.domain.records import fold
from protocall.domain.suggestions import SETTLED, Suggestion
from protocall.streams.events import Event
from protocall.streams.lifecycle.transition import Transition, confirmation_of, date_of

LATER = "a decision with a later date stands"


class Confirming(Transition):
    def confirm(self, event: Event, before_order: bool = False) -> str:
        state, confirmation = self.state, confirmation_of(event)
        if confirmation.strict and (news := self.news_since(confirmation.revision)):
            return self.reject(event, news)
        learnt = self.learnt
        dates = [date_of(each) for each in (state.confirmed, state.waiting) if each]
        if date_of(event) < max([*dates, learnt.when if learnt else date_of(event)]):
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
            and confirmation_of(state.confirmed) == confirmation
        ):
            return "repeat"
        shown = state.shown.get(revision or -1) or next(reversed(state.shown.values()), None)
        labelled: dict[str, Any] = {
            **(order.model_dump() if order else subject.wording()),
            **confirmation.model_dump(include={"protocol", "reviewer", "exception"}),
            "confirmed_at": date_of(event),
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
            return f"{confirmation_of(state.confirmed).reviewer or 'someone'} has confirmed it"
        return "the order has changed"

    def relabel(self, event: Event) -> str:
        confirmation, learnt = confirmation_of(event), self.learnt
        if not learnt or not learnt.protocol:
            return self.reject(event, "no precedent has this order_id")
        if date_of(event) < learnt.when:
            return self.reject(event, LATER)
        if confirmation.protocol is None:
            self.unteach(confirmation.reviewer, date_of(event))
            return "precedent retracted"
        try:
            protocol = self.around.holds.catalogue.spelling(confirmation.protocol)
        except InputError as error:
            return self.reject(event, str(error))
        chosen = {
            "protocol": protocol,
            "reviewer": confirmation.reviewer,
            "confirmed_at": date_of(event),
            "exception": learnt.exception or confirmation.exception,
        }
        self.teach(
            learnt.model_copy(update=chosen | {"checked": True, "imported": False, "sequence": 0})
        )
        return "precedent relabelled"

    def is_echo(self, protocol: str) -> bool:
        """A RIS repeats an order's protocol in every later message, whoever chose it."""
        state, today = self.state, self.around.holds.catalogue.today
        standing = state.confirmed and confirmation_of(state.confirmed).protocol
        return fold(today(protocol)) in (
            fold(today(each)) for each in [*state.assigned, standing or ""]
        )

    def retract(self, event: Event) -> str:
        state = self.state
        state.confirmed, state.waiting, state.waits_until, state.outcome = event, None, None, None
        if state.status == "confirmed" and not state.order:
            self.publish(Suggestion(order_id=state.order_id, status="abstain"))
        self.unteach(confirmation_of(event).reviewer, date_of(event))
        # Not now: the precedent must be gone from the indices first, or the order would cite it.
        self.step.suggest_again = state.order is not None and state.status in SETTLED
        state.reopened |= self.step.suggest_again
        return "retracted"


def _describes(confirmation: Confirmation, order: Order) -> bool:
    """Whether all the text that a confirmation carries is the order's."""
    return all(
        carried in ("", own) for carried, own in zip(confirmation.case, order.case, strict=True)
    )
