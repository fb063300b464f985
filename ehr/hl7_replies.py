"""The HL7 messages that Protocall writes: acknowledgements, and protocols for a RIS."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from protocall.domain.assignments import Assignment
from protocall.domain.gateway import GatewaySettings
from protocall.domain.orders import Origin
from protocall.domain.records import digest
from protocall.ehr.hl7_orders import OUR_SYSTEM, TYPES
from protocall.ehr.hl7_segments import Segment, Syntax

Result = Literal["accepted", "faulty", "unsupported", "unavailable"]
# The application code, the commit code of enhanced mode, and the error of HL7 table 0357.
_CODES: dict[Result, tuple[str, str, str]] = {
    "accepted": ("AA", "CA", ""),
    "faulty": ("AE", "CE", "102"),
    "unsupported": ("AR", "CR", "200"),
    "unavailable": ("AR", "CE", "207"),
}
_SYNTAX = Syntax()
Value = str | tuple[str | None, ...]
"""Text, or components. None is HL7's null, which erases what the receiver holds."""


def segment(name: str, fields: Mapping[int, Value]) -> str:
    def written(value: Value) -> str:
        parts = (value,) if isinstance(value, str) else value
        return "^".join('""' if part is None else _SYNTAX.escape(part) for part in parts).rstrip(
            "^"
        )

    first, opening = (3, "MSH|^~\\&") if name == "MSH" else (1, name)
    return "|".join([opening, *(written(fields.get(n, "")) for n in range(first, max(fields) + 1))])


def acknowledgements(header: Segment | None, result: Result, cause: str = "") -> list[bytes]:
    """In original mode, one. In enhanced mode, those that MSH-15 and MSH-16 ask for."""
    application, commit, error = _CODES[result]
    accept_when, application_when = (header.part(n).upper() if header else "" for n in (15, 16))
    codes = [application]
    if accept_when or application_when:
        wanted = ("AL", "SU" if result == "accepted" else "ER")
        codes = [commit] * ((accept_when or "AL") in wanted)
        # After a failed commit, there is nothing for the application to answer.
        codes += [application] * (application_when in wanted and not (codes and error))

    def theirs(field: int) -> Value:
        return tuple(header.part(field, n) for n in (1, 2, 3)) if header else ""

    routing = {
        3: theirs(5),
        4: theirs(6),
        5: theirs(3),
        6: theirs(4),
        11: theirs(11),
        12: theirs(12),
    }
    routing = {field: value for field, value in routing.items() if any(value)}
    kind = ("ACK", header.part(9, 2) if header else "", "ACK")
    return [
        _message(
            routing | {9: kind, 10: secrets.token_hex(10)},
            segment(
                "MSA",
                {1: code, 2: header.part(10) if header else ""}
                | ({3: cause[:80]} if error else {}),
            ),
            *[segment("ERR", {3: (error, "", "HL70357"), 4: "E", 8: cause})] * bool(error),
        )
        for code in codes
    ]


def assignment_message(assignment: Assignment, settings: GatewaySettings) -> tuple[str, bytes]:
    """The control id, which is the same each time that it is sent, and the message."""
    order, kind = assignment.order, settings.ris_message
    origin, references = order.origin or Origin(placer=order.order_id), order.references or {}
    control = digest(f"{order.order_id}\n{assignment.revision}".encode())
    protocol: tuple[str | None, ...] = (None, None, None)
    why = "Protocol withdrawn for review"
    if assignment.protocol:
        protocol = (assignment.code or assignment.protocol, assignment.protocol, OUR_SYSTEM)
        why = (
            "Protocol assigned automatically"
            if assignment.status == "auto"
            else "Protocol confirmed"
        )
    procedure = origin.code, order.procedure, origin.system
    accession = references.get("accession", "")
    request: dict[int, Value] = {
        1: "1",
        2: origin.placer,
        4: procedure + (protocol if kind == "ORM" else ()),
    }
    return control, _message(
        {
            5: settings.ris_application,
            6: settings.ris_facility,
            9: (kind, TYPES[kind], f"{kind}_{TYPES[kind]}"),
            10: control,
        },
        *[segment("PID", {1: "1", 3: references.get("mrn", "")})] * ("mrn" in references),
        segment("ORC", {1: "XO", 2: origin.placer, 16: ("", why)}),
        segment(
            "OBR",
            request | {18: accession, 24: order.modality, 31: ("", order.reason or order.text)},
        ),
        *[segment("IPC", {1: accession, 5: order.modality, 6: protocol})] * (kind == "OMI"),
    )


def _message(header: Mapping[int, Value], *segments: str) -> bytes:
    now = datetime.now(UTC).strftime("%Y%m%d%H%M%S+0000")
    usual: dict[int, Value] = {3: "PROTOCALL", 7: now, 11: "P", 12: "2.5.1", 18: "UNICODE UTF-8"}
    return "".join(
        f"{each}\r" for each in (segment("MSH", usual | dict(header)), *segments)
    ).encode()
