"""The FHIR resources that Protocall writes."""

from protocall.domain.orders import Order
from protocall.domain.suggestions import SETTLED, Suggestion
from protocall.ehr.fhir_syntax import Resource


def outcome(severity: str, code: str, messages: list[str]) -> Resource:
    issues = [{"severity": severity, "code": code, "diagnostics": each} for each in messages]
    return {"resourceType": "OperationOutcome", "issue": issues}


def service_request(order: Order | None, suggestion: Suggestion, r5: bool) -> Resource:
    """Only a settled protocol is in `orderDetail`. One in review is in the extension alone."""
    order_id, protocol = suggestion.order_id, suggestion.protocol
    details: list[Resource] = [
        {"url": "status", "valueCode": suggestion.status},
        {"url": "revision", "valueInteger": suggestion.revision},
    ]
    if protocol:
        details += [
            {"url": "protocol", "valueString": protocol},
            {"url": "confidence", "valueDecimal": suggestion.confidence},
        ]
    placer = {
        "coding": [{"system": "http://terminology.hl7.org/CodeSystem/v2-0203", "code": "PLAC"}]
    }
    procedure, reason = (order.procedure, order.reason or order.text) if order else ("", "")
    mrn = (order.references or {}).get("mrn") if order else None

    def concept(text: str) -> Resource:
        return {"concept": {"text": text}} if r5 else {"text": text}

    detail = (
        {"parameter": [{"code": {"text": "protocol"}, "valueString": protocol}]}
        if r5
        else {"text": protocol}
    )
    resource = {
        "resourceType": "ServiceRequest",
        "id": order_id,
        "extension": [{"url": "urn:protocall:suggestion", "extension": details}],
        "identifier": [{"type": placer, "value": order_id}],
        "status": "revoked" if suggestion.status == "withdrawn" else "active",
        "intent": "order",
        "code": procedure and concept(procedure),
        "orderDetail": suggestion.status in SETTLED and [detail],
        "subject": {"identifier": {"value": mrn}} if mrn else {"display": "Not kept by Protocall"},
        "reason" if r5 else "reasonCode": reason and [concept(reason)],
    }
    return {name: value for name, value in resource.items() if value}
