from datetime import date
from pathlib import Path

import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages import hl7_order

from protocall import InputError
from protocall.domain.assignments import Assignment
from protocall.domain.gateway import GatewaySettings, Hl7Settings
from protocall.domain.orders import Order
from protocall.ehr.files import read_orders
from protocall.ehr.hl7_messages import Message, read_header
from protocall.ehr.hl7_orders import read_message
from protocall.ehr.hl7_replies import acknowledgements, assignment_message, segment
from protocall.ehr.hl7_segments import Segment, Syntax
from protocall.ehr.rows import Layout, Problems


def received(message, **options):
    return read_message(
        Message(message.encode() if isinstance(message, str) else message), Hl7Settings(**options)
    )


def order(**parts):
    [only] = received(hl7_order(**parts)).orders
    return only


def from_file(content):
    Path("orders.hl7").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(
        read_orders(Path("orders.hl7"), Layout(), Hl7Settings(), problems := Problems())
    ), problems.places


def test_an_order_keeps_its_numbers_and_drops_the_name():
    found = order()
    assert (found.order_id, found.procedure, found.reason) == ("A17", "CT abdomen", "cirrhosis")
    assert (found.modality, found.priority, found.references) == (
        "CT",
        "stat",
        {"accession": "ACC9", "mrn": "0042"},
    )
    assert b"SURNAME" not in found.json_bytes()
    assert b"1960" not in found.json_bytes().replace(found.message_id.encode(), b"")


@pytest.mark.parametrize(
    ("control", "action"),
    [
        ("NW", "new"),
        *((c, "update") for c in ("XO", "XX", "XR")),
        *((c, "cancel") for c in ("CA", "DC", "OC", "CR")),
        ("SC", "status"),
    ],
)
def test_order_control_gives_the_action(control, action):
    assert order(control=control).action == action


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        (r"^A\T\P \S\ \F\ \R\ \E\ ok", "A&P ^ | ~ \\ ok"),
        (r"^one\.br\two\X0D0A\three", "one\ntwo\r\nthree"),
        (r"^caf\XC3\\XA9\ \H\bold\N\ ", "café bold"),
        ("^CT A&P W", "CT A&P W"),
        (r"^r\o PE, h\o DVT", r"r\o PE, h\o DVT"),
        ("^~3 cm mass", "~3 cm mass"),
        ("~3 cm mass", "~3 cm mass"),
        ("R19^mass ~3 cm^I10", "mass ~3 cm"),
        ("^area 3 cm^2, growing", "area 3 cm^2, growing"),
        ("WBC 14 x10^9", "WBC 14 x10^9"),
        ("^pain^worse at night", "pain^worse at night"),
        ("R10.9^pain^I10~786.2^cough^I9", "pain; cough"),
        ("pain~cough", "pain; cough"),
        ("^first line\nsecond line", "first line\nsecond line"),
        ('""', ""),
        ('^""', ""),
    ],
)
def test_a_reason_is_read_whole(sent, meant):
    assert order(reason=sent).reason == meant


def test_a_note_is_read_whole_across_line_breaks():
    assert (
        order(more=["NTE|1||r/o\r\nPID\r\nor 10^9 A&B|RE"]).reason
        == "cirrhosis; r/o\nPID\nor 10^9 A&B"
    )


def test_a_protocol_already_in_the_order_is_never_read_as_input():
    assert (
        order(procedure="74160^CT abdomen^local^L2^liver triphasic^99X").procedure == "CT abdomen"
    )


MESSAGE = hl7_order(reason="^céphalée – 3 j")  # noqa: RUF001
FILES = {
    "lf": MESSAGE.replace("\r", "\n"),
    "crlf": MESSAGE.replace("\r", "\r\n"),
    "doubled": MESSAGE.replace("\r", "\r\r\n"),
    "no last end": MESSAGE[:-1],
    "byte-order mark": MESSAGE.encode("utf-8-sig"),
    "utf-16": MESSAGE.encode("utf-16"),
    "windows-1252": MESSAGE.encode("cp1252"),
    "framed": f"\x0b{MESSAGE}\x1c\r",
    "batch": f"FHS|^~\\&|EHR\rBHS|^~\\&|EHR\r{MESSAGE}BTS|1\rFTS|1\r",
    "other separators": MESSAGE.translate(str.maketrans("|^", "#$")),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_file_as_it_is_really_saved_reads_as_the_clean_one(content):
    assert from_file(content) == (received(MESSAGE).orders, {})


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("8859/1", "latin_1", "é"),
        ("8859/2", "iso8859_2", "ł"),
        ("8859/5", "iso8859_5", "боль"),
        ("UNICODE UTF-8", "utf_8", "肝"),
        ("GB 18030-2000", "gb18030", "肝"),
    ],
)
def test_the_character_set_of_msh_18_is_used(charset, codec, text):
    assert (
        received(hl7_order(reason=f"^{text}", charset=charset).encode(codec)).orders[0].reason
        == text
    )


def test_a_bad_message_in_a_file_costs_only_itself():
    orders, problems = from_file(hl7_order("1") + hl7_order("") + hl7_order("3"))
    assert [each.order_id for each in orders] == ["1", "3"]
    assert list(problems.values()) == [[2]]


def test_several_orders_and_several_requests_each_keep_their_own_text():
    more = [
        "OBR|2|B2||^CT chest",
        "OBR|3|||^CT neck",
        "ORC|CA|C3",
        "ORC|NW|D4",
        "OBR|1|||^MR knee",
        "DG1|1||^locking",
    ]
    found = [
        (o.order_id, o.action, o.procedure, o.reason) for o in received(hl7_order(more=more)).orders
    ]
    assert found == [
        ("A17", "new", "CT abdomen", "cirrhosis"),
        ("B2", "new", "CT chest", ""),
        ("A17-2", "new", "CT neck", ""),
        ("C3", "cancel", "", ""),
        ("D4", "new", "MR knee", "locking"),
    ]


def egfr(value, day="20270101", status="F"):
    return f"OBX|1|NM|62238-1^Filtration^LN||{value}||||||{status}|||{day}"


@pytest.mark.parametrize(
    ("segments", "facts"),
    [
        ([], {}),
        (["AL1|1|DA|^Iodinated contrast"], {"contrast_allergy": True}),
        (["AL1|1|DA|^Penicillin"], {"contrast_allergy": False}),
        (["AL1|1|DA|70618"], {}),
        (["AL1|1|DA|^Unable to assess"], {}),
        ([egfr(80, "20261201"), egfr("see note")], {}),
        (["PV1|1|O|||||||||||||A0~B6"], {"pregnant": True}),
        (["PV1|1|O"], {}),
        (["OBX|1|CE|^Pacemaker or implant||Y"], {"implant": True}),
        ([egfr(28), egfr(70, "20261201")], {"egfr": 28, "egfr_at": date(2027, 1, 1)}),
        ([egfr(">^60")], {"egfr": 60, "egfr_at": date(2027, 1, 1)}),
        ([egfr(90, status="W")], {}),
        ([egfr("30-90", "")], {}),
    ],
)
def test_patient_facts_are_read_and_what_is_absent_is_unknown(segments, facts):
    assert order(before=segments).patient.model_dump(exclude_none=True, exclude={"age"}) == facts


def test_a_site_can_remap_fields():
    [found] = received(
        hl7_order(more=["ZRE|1|why^not this"]), reason=["ZRE-2.1"], order_id=["OBR-18"]
    ).orders
    assert (found.order_id, found.reason) == ("ACC9", "why")


def test_confirmations_are_read_only_when_asked_for_and_never_from_our_own_echo():
    chosen = hl7_order(control="XO", procedure="1^CT^L^L2^liver^99RIS")
    assert received(chosen).confirmations == []
    assert [
        (c.protocol, c.relayed) for c in received(chosen, confirmations=True).confirmations
    ] == [("liver", True)]
    assert received(chosen.replace("99RIS", "99PROTOCALL"), confirmations=True).confirmations == []


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("SECRET", "MSH segment"),
        (hl7_order(kind="ADT^A01"), "MSH-9"),
        (hl7_order(control="SECRET"), "ORC-1"),
        (hl7_order(order_id=""), "no order number"),
        (hl7_order(reason="", procedure=""), "no text"),
        (hl7_order(reason="^é", charset="SECRET"), "character set"),
        (hl7_order(reason="SECRET " * 10_000), "50000 characters"),
        (hl7_order(more=["NTE|1"] * 20_000), "20000 segments"),
        (hl7_order(before=["DG1|1"] * 201), "200 segments"),
        (hl7_order(more=["PID|2||other"]), "more than one PID"),
    ],
    ids=lambda value: value[:20],
)
def test_a_message_that_cannot_be_used_gets_its_cause_without_its_text(message, cause):
    with pytest.raises(InputError, match=cause) as raised:
        received(message)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("modes", "accepted", "faulty"),
    [
        ("|", ["AA"], ["AE"]),
        ("AL|NE", ["CA"], ["CE"]),
        ("AL|AL", ["CA", "AA"], ["CE"]),
        ("NE|AL", ["AA"], ["AE"]),
        ("ER|SU", ["AA"], ["CE"]),
        ("NE|NE", [], []),
    ],
)
def test_acknowledgements_follow_the_mode_that_the_sender_asks_for(modes, accepted, faulty):
    header = read_header(hl7_order(modes=modes, number="77").encode())
    for result, codes in [("accepted", accepted), ("faulty", faulty)]:
        acks = [hl7.parse(each.decode()) for each in acknowledgements(header, result, "a|b")]
        assert [(each["MSA.F1"], each["MSA.F2"], each["MSH.F5"]) for each in acks] == [
            (code, "77", "EHR") for code in codes
        ]


TEXT = st.text(
    st.sampled_from('|^~\\&"\r\n\x0b\x1cXFT.br09AD ') | st.characters(codec="utf-8"), max_size=30
)


@settings(max_examples=300)
@given(TEXT)
def test_any_text_survives_a_field(text):
    assert "".join(Segment(segment("NTE", {3: text}), Syntax()).texts(3)) == text


@settings(max_examples=150)
@given(TEXT.filter(str.split), TEXT, TEXT.filter(str.split), st.sampled_from(["ORM", "OMI"]))
def test_any_text_survives_our_writer_and_reader(reason, procedure, protocol, kind):
    sent = Order(order_id="A|1", reason=reason, procedure=procedure)
    assignment = Assignment(order=sent, revision=1, status="auto", protocol=protocol)
    message = Message(assignment_message(assignment, GatewaySettings(ris_message=kind))[1])
    [back] = read_message(message, Hl7Settings()).orders
    assert (back.order_id, back.reason, back.procedure) == (
        "A|1",
        sent.reason.strip(),
        sent.procedure.strip(),
    )
    assert message.segments[-1].part(*((4, 5) if kind == "ORM" else (6, 2))) == protocol.strip()


@settings(max_examples=300)
@given(st.integers(0, len(MESSAGE)), st.integers(0, 20), TEXT)
def test_a_damaged_message_is_read_or_refused_and_never_crashes(place, cut, text):
    try:
        orders = received(
            MESSAGE[:place] + text + MESSAGE[place + cut :], confirmations=True
        ).orders
    except InputError as error:
        assert str(error)
    else:
        assert all(each.order_id for each in orders)
