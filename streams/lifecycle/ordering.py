"""A new, changed or cancelled order."""

from protocall.domain.orders import Order
from protocall.domain.suggestions import SETTLED, Suggestion
from protocall.streams.lifecycle.confirming import Confirming
from protocall.streams.lifecycle.transition import Transition


class Ordering(Transition):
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
            confirming = Confirming(state, self.step, self.around)
            return f"suggested, {confirming.confirm(early, before_order=True)}"
        return "suggested"
