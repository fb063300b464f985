"""Protocall's own events: a chain's verdict, and requests to look again, expire or forget."""

from protocall.domain.chain import Verdict
from protocall.domain.suggestions import SETTLED, Suggestion
from protocall.streams.lifecycle.transition import Transition, confirmation_of


class Internal(Transition):
    def revise(self, verdict: Verdict) -> str:
        """Any update, cancellation or confirmation since the escalation has raised the revision."""
        standing = self.state.suggestion
        if not standing or standing.revision != verdict.revision or standing.status != "review":
            return "outdated"
        if not (suggestion := self.around.revise(verdict)):
            return "overruled"
        self.offer(suggestion)
        return "revised"

    def suggest_again(self) -> str:
        state = self.state
        stands = (
            state.confirmed is not None and confirmation_of(state.confirmed).protocol is not None
        )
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

    def expire(self) -> str:
        state, due = self.state, self.state.due(self.around.keep)
        if not due or due > self.around.now:
            return "needless"
        if not state.waiting:
            return "expired"
        event, state.waiting, state.waits_until = state.waiting, None, None
        return self.reject(event, f"no order with this order_id came within {self.around.wait}")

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
