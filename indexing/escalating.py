"""Which suggestions go to the chain for a second opinion."""

from protocall.domain.chain import Escalation, Offer, mark
from protocall.domain.orders import Order
from protocall.domain.records import fold
from protocall.domain.suggestions import Suggestion
from protocall.indexing.classifier import Classifier


def escalation(
    classifier: Classifier, order: Order, suggestion: Suggestion, offer: Offer
) -> Escalation | None:
    """Never an abstention, since a chain cannot tell that text is strange, nor an assignment."""
    if suggestion.status != "review" or not offer.takes(
        suggestion.candidates, classifier.settings.escalate
    ):
        return None
    corrections = []
    for cited in suggestion.precedents:
        if precedent := classifier.precedent(cited.order_id):
            agreed = precedent.shown and fold(precedent.shown.protocol) == fold(cited.protocol)
            if precedent.case == order.case or (
                cited.protocol == suggestion.protocol and not agreed
            ):
                corrections.append(mark(precedent))
    return Escalation(
        order_id=order.order_id,
        revision=suggestion.revision,
        case=order.case,
        candidates=suggestion.candidates,
        corrections=corrections,
    )
