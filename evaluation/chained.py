"""Retrieval and a chain in one process, with the rules that the stream applies between them."""

from collections.abc import Callable, Sequence

from protocall.domain.chain import Escalation, Offer, Verdict
from protocall.domain.orders import Order
from protocall.domain.suggestions import Suggestion
from protocall.evaluation.trial import InProcess
from protocall.indexing.classifier import Classifier
from protocall.indexing.escalating import escalation


class Chained(InProcess):
    def __init__(
        self,
        classifier: Classifier,
        offer: Offer,
        answer: Callable[[Sequence[Escalation]], list[Verdict | None]],
    ) -> None:
        super().__init__(classifier)
        self._offer, self._answer = offer, answer

    def suggest(self, orders: Sequence[Order]) -> list[Suggestion]:
        suggestions = self.classifier.suggest(orders)
        wanted = (
            escalation(self.classifier, *pair, self._offer)
            for pair in zip(orders, suggestions, strict=True)
        )
        escalated = {place: each for place, each in enumerate(wanted) if each}
        answered = zip(escalated, self._answer(list(escalated.values())), strict=True)
        verdicts = {place: verdict for place, verdict in answered if verdict}
        revised = self.classifier.revise(
            [orders[place] for place in verdicts], list(verdicts.values())
        )
        for place, suggestion in zip(verdicts, revised, strict=True):
            if suggestion:
                suggestions[place] = suggestion.model_copy(update={"revision": 2})
        return suggestions
