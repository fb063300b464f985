import json
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages import service_request

from protocall import InputError, Suggestion
from protocall.domain.orders import Order
from protocall.ehr import fhir_replies, fhir_syntax
from protocall.ehr.fhir_orders import read_resource


def read(resource):
    return read_resource(
        fhir_syntax.parse(
            resource if isinstance(resource, bytes) else json.dumps(resource).encode()
        )
    )


def about(patient, kind, **fields):
    return {"resource": {"resourceType": kind, "subject": {"reference": patient}, **fields}}


PATIENT = {
    "resourceType": "Patient",
    "id": "p",
    "birthDate": "1960-03-01",
    "name": [{"family": "SURNAME"}],
    "identifier": [{"type": {"coding": [{"code": "MR"}]}, "value": "0042"}],
}
EGFR = {"code": {"coding": [{"code": "62238-1"}]}, "effectiveDateTime": "2027-01-01T23:00:00-05:00"}


@pytest.mark.parametrize(
    "reason",
    [
        {"reasonReference": [{"reference": "urn:uuid:c"}]},
        {"reason": [{"reference": {"reference": "https://ehr.example/Condition/c/_history/2"}}]},
    ],
    ids=["R4", "R5"],
)
def test_references_are_resolved_inside_a_bundle_and_only_for_that_patient(reason):
    request = service_request(subject={"reference": "Patient/p"}, authoredOn="2027-01-02", **reason)
    entries = [
        {"resource": request},
        {"fullUrl": "urn:uuid:p", "resource": PATIENT},
        about("Patient/p", "Condition", id="c", code={"text": "rising AFP"})
        | {"fullUrl": "urn:uuid:c"},
        about("urn:uuid:p", "Observation", valueQuantity={"value": 28.5}, **EGFR),
        about("Patient/other", "AllergyIntolerance", code={"text": "iohexol"}),
    ]
    [order] = read({"resourceType": "Bundle", "entry": entries})
    assert (order.order_id, order.reason, order.references) == (
        "A17",
        "cirrhosis; rising AFP",
        {"mrn": "0042"},
    )
    assert order.patient.model_dump(exclude_none=True) == {
        "age": 66,
        "egfr": 28.5,
        "egfr_at": date(2027, 1, 1),
    }
    assert b"SURNAME" not in order.json_bytes()


def test_xml_reads_as_json_does_with_contained_resources():
    xml = b"""<?xml version="1.0"?><ServiceRequest xmlns="http://hl7.org/fhir"><id value="x"/>
      <text><div xmlns="http://www.w3.org/1999/xhtml"><p>not this</p></div></text>
      <contained><Condition><id value="c"/><code><text value="A &amp; B"/></code></Condition>
      </contained>
      <status value="revoked"/><code><concept><text value="MR knee"/></concept></code>
      <reason><reference><reference value="#c"/></reference></reason></ServiceRequest>"""
    assert read(xml) == [
        Order(order_id="x", action="cancel", procedure="MR knee", reason="A & B", modality="MR")
    ]


@pytest.mark.parametrize(
    ("fields", "action"),
    [
        ({}, "new"),
        ({"meta": {"versionId": "2"}}, "update"),
        ({"status": "completed"}, "status"),
        ({"doNotPerform": True}, "cancel"),
    ],
)
def test_status_gives_the_action(fields, action):
    assert read(service_request(**fields))[0].action == action


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            b'<!DOCTYPE a [<!ENTITY b "SECRET">]><ServiceRequest>&b;</ServiceRequest>',
            "DOCTYPE",
        ),
        (b"<a>" * 5000, "nested"),
        (b'{"a":' * 5000, "nested"),
        (b"<ServiceRequest>SECRET", "not valid XML"),
        (b'["SECRET"]', "resourceType"),
        (b'{"resourceType": "Patient"}', "expected a ServiceRequest"),
        (b'{"resourceType": "ServiceRequest", "id": "a"}', "no text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_used_gets_its_cause(content, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read(content)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("r5", [False, True])
@pytest.mark.parametrize("write", [fhir_syntax.to_xml, lambda resource: resource])
def test_what_we_write_reads_back(r5, write):
    order = Order(order_id="A17", reason='<b a="1">&\nline', procedure="CT abdomen", modality="CT")
    resource = fhir_replies.service_request(
        order, Suggestion(order_id="A17", status="auto", protocol="liver"), r5
    )
    assert read(write(resource)) == [order]
    assert (
        fhir_syntax.first(
            resource, "orderDetail.parameter.valueString" if r5 else "orderDetail.text"
        )
        == "liver"
    )


KEYS = [
    "code",
    "concept",
    "text",
    "reason",
    "reference",
    "subject",
    "identifier",
    "contained",
    "meta",
    "authoredOn",
    "id",
    "note",
]
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-9, 9)
    | st.sampled_from(["", "#", "a/b", "9999-12-31T23:00:00-09:00"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYS), ANYTHING))
def test_a_resource_of_any_shape_is_read_or_refused_and_never_crashes(fields):
    try:
        assert read(service_request(**fields))[0].order_id
    except InputError as error:
        assert str(error).startswith("ServiceRequest 1")
