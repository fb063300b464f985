"""One event, applied to its order."""

from protocall.domain.assignments import Assignment
from protocall.domain.catalogue import Catalogue
from protocall.domain.suggestions import SETTLED
from protocall.streams.events import Event
from protocall.streams.lifecycle.confirming import Confirming
from protocall.streams.lifecycle.internal import Internal
from protocall.streams.lifecycle.ordering import Ordering
from protocall.streams.lifecycle.transition import Surroundings, confirmation_of
from protocall.streams.order_state import OrderState, Step


def advance(state: OrderState, offset: int, event: Event, around: Surroundings) -> Step:
    step = Step(offset=offset, at=around.now, event=event)
    before = state.status
    step.outcome = _outcome(state, step, around)
    step.assignment = _assignment(state, step, before, around.holds.catalogue)
    state.offset = offset
    if step.outcome == "expired":
        state.changed_at = None
    elif step.outcome != "needless" or event.source:
        state.changed_at = around.now
    return step


def _outcome(state: OrderState, step: Step, around: Surroundings) -> str:
    event = step.event
    if source := event.source:
        if state.has_seen(source):
            return "repeat"
        state.sources[source.place] = source.offset
    if order := event.order:
        if order.action == "status":
            return "needless"
        ordering = Ordering(state, step, around)
        return ordering.cancel() if order.action == "cancel" else ordering.order(order)
    if confirmation := event.confirmation:
        confirming = Confirming(state, step, around)
        # Only a date tells a resent confirmation from the same choice made again.
        if confirmation.confirmed_at and confirming.seen_before(confirmation):
            return "repeat"
        return (confirming.relabel if confirmation.precedent_only else confirming.confirm)(event)
    internal = Internal(state, step, around)
    if event.verdict:
        return internal.revise(event.verdict)
    requests = {
        "suggest": internal.suggest_again,
        "reconsider": internal.reconsider,
        "expire": internal.expire,
        "forget": internal.forget,
        "unquote": internal.unquote,
    }
    return requests[event.request or ""]()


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
        latest.status == "confirmed"
        and state.confirmed
        and confirmation_of(state.confirmed).relayed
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
