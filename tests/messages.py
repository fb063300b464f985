"""Model-written HL7 and FHIR orders. No patient in them is real."""

from datetime import UTC, datetime


def hl7_order(
    order_id="A17",
    control="NW",
    reason="^cirrhosis",
    procedure="74160^CT abdomen^CPT",
    *,
    more=(),
    before=(),
    modes="|",
    charset="",
    kind="ORM^O01",
    number="1",
):
    now = datetime.now(UTC).strftime("%Y%m%d%H%M%S")
    segments = [
        f"MSH|^~\\&|EHR|MAIN|PROTOCALL|RAD|{now}||{kind}|{number}|P|2.5.1|||{modes}||{charset}",
        "PID|1||0042^^^MAIN^MR||SURNAME^GIVEN||19600301|F",
        *before,
        f"ORC|{control}|{order_id}^EHR|||||^^^^^S",
        f"OBR|1|{order_id}^EHR||{procedure}{'|' * 14}ACC9{'|' * 6}CT{'|' * 7}{reason}",
        *more,
    ]
    return "\r".join(segments) + "\r"


def service_request(order_id="A17", **more):
    placer = {"type": {"coding": [{"code": "PLAC"}]}, "value": order_id}
    return {
        "resourceType": "ServiceRequest",
        "id": "server-id",
        "identifier": [{"value": "another"}, placer],
        "status": "active",
        "code": {"coding": [{"code": "74160", "display": "CT abdomen"}]},
        "reasonCode": [{"text": "cirrhosis"}],
    } | more
