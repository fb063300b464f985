"""The classifier's answers for a batch of events, asked for at once and before they are needed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from protocall.domain.chain import Escalation, Offer, Verdict
from protocall.domain.orders import Order
from protocall.domain.suggestions import Suggestion
from protocall.indexing.classifier import Classifier
from protocall.indexing.escalating import escalation
from protocall.streams.events import Event
from protocall.streams.order_state import OrderState


class Forecast:
    """One order at a time costs many times as much, so a miss must stay rare under a backlog."""

    def __init__(
        self,
        classifier: Classifier,
        offer: Offer | None,
        events: Sequence[Event],
        states: Mapping[str, OrderState],
    ) -> None:
        self._classifier, self._offer = classifier, offer
        latest = {order_id: state.order for order_id, state in states.items()}
        asked, judged, verdicts = [], [], []
        for event in events:
            standing, order = latest[event.order_id], event.order
            if order and order.action in ("new", "update"):
                latest[event.order_id] = order = order.following(standing) if standing else order
                asked.append(order)
            if event.request in ("suggest", "reconsider", "unquote") and standing:
                asked.append(standing)
            verdict, escalated = event.verdict, states[event.order_id].order
            if verdict and escalated and offer and verdict.chain == offer.version:
                judged.append(escalated)
                verdicts.append(verdict)
        self._answers: dict[str, list[tuple[Order, Suggestion]]] = defaultdict(list)
        for order, answer in zip(asked, classifier.suggest(asked) if asked else [], strict=True):
            self._answers[order.order_id].append((order, answer))
        revised = classifier.revise(judged, verdicts) if judged else []
        self._revised = dict(zip(map(id, verdicts), revised, strict=True))

    def suggest(self, order: Order) -> Suggestion:
        for known, answer in self._answers[order.order_id]:
            if known is order or known == order:
                return answer
        return self._classifier.suggest([order])[0]

    def revise(self, verdict: Verdict) -> Suggestion | None:
        return self._revised.get(id(verdict))

    def escalate(self, order: Order, suggestion: Suggestion) -> Escalation | None:
        return escalation(self._classifier, order, suggestion, self._offer) if self._offer else None
