"""The orders in an HL7 message, and the confirmations that a RIS's own messages hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from protocall.domain.errors import InputError
from protocall.domain.gateway import Hl7Settings
from protocall.domain.orders import Confirmation, Order
from protocall.domain.records import MOST_IN_BATCH, digest, fold
from protocall.ehr import facts
from protocall.ehr.hl7_messages import Message
from protocall.ehr.hl7_segments import Segment

TYPES = {"ORM": "O01", "OMG": "O19", "OMI": "O23"}
MOST_SHARED = 200
OUR_SYSTEM = "99PROTOCALL"
_ACTIONS = {
    **dict.fromkeys(["NW", "SN", "RO", "CH"], "new"),
    **dict.fromkeys(["XO", "XX", "XR"], "update"),
    **dict.fromkeys(["CA", "DC", "OC", "CR", "OD", "DR"], "cancel"),
    **dict.fromkeys(
        ["SC", "SR", "OK", "NA", "HD", "OH", "HR", "RL", "OE", "OR", "PA", "RE"], "status"
    ),
}
_PRIORITIES = {
    "S": "stat",
    "A": "asap",
    "R": "routine",
    "P": "urgent",
    "T": "urgent",
    "C": "urgent",
}
Group = dict[str, list[Segment]]


class UnsupportedError(InputError):
    """The message is of a type that holds no orders."""


@dataclass(frozen=True)
class Received:
    orders: list[Order]
    confirmations: list[Confirmation]


def read_message(message: Message, settings: Hl7Settings) -> Received:
    """All of its orders or, if one cannot be used, an error."""
    header = message.header
    kind, event = header.part(9).upper(), header.part(9, 2).upper()
    if kind not in TYPES or event not in ("", TYPES[kind]):
        raise UnsupportedError("MSH-9 must be ORM^O01, OMG^O19 or OMI^O23")
    shared, groups = _groups(message.segments)
    if not groups or len(groups) > MOST_IN_BATCH:
        raise InputError(
            f"a message must hold 1 to {MOST_IN_BATCH} orders, as ORC and OBR segments"
        )
    if max(len(each) for name, each in shared.items() if name not in ("OBX", "NTE")) > MOST_SHARED:
        raise InputError(f"more than {MOST_SHARED} segments of one kind apply to every order")
    patient = _patient(shared, [each for each in message.segments if each.name == "OBX"])
    received, taken = Received([], []), Counter[str]()
    for number, own in enumerate(groups, start=1):
        # A diagnosis before the first order is the visit's. A note there is not the order's.
        group = defaultdict(list, shared | {"NTE": []} | own)
        try:
            order = _order(group, settings, patient, taken)
            received.orders.append(order)
            if settings.confirmations and order.action != "cancel":
                received.confirmations.extend(_confirmation(group, settings, order))
        except InputError as error:
            raise InputError(f"order {number}: {error}") from None
    return received


def _groups(segments: list[Segment]) -> tuple[Group, list[Group]]:
    """What comes before any order, and each order. Several OBRs share their ORC and its timing."""
    shared: Group = defaultdict(list)
    groups: list[Group] = []
    common: Group = {}
    for segment in segments:
        if segment.name == "ORC" or (segment.name == "OBR" and not groups):
            groups.append(defaultdict(list))
        elif segment.name == "OBR" and "OBR" in groups[-1]:
            groups.append(defaultdict(list, {name: each[:] for name, each in common.items()}))
        if segment.name == "OBR":
            common = {name: each[:1] for name, each in groups[-1].items() if name in ("ORC", "TQ1")}
        if segment.name == "PID" and shared.get("PID"):
            raise InputError("the message has more than one PID segment")
        is_shared = not groups or segment.name in ("PID", "PV1", "AL1", "IAM")
        (shared if is_shared else groups[-1])[segment.name].append(segment)
    return shared, groups


def _values(group: Group, places: Iterable[str]) -> list[str]:
    found: list[str] = []
    for place in places:
        field, _, component = place[4:].partition(".")
        for segment in group[place[:3]]:
            found += (
                segment.parts(int(field), int(component))
                if component
                else segment.texts(int(field))
            )
    return [each.strip() for each in found if each.strip()]


def _first(group: Group, places: Iterable[str]) -> str:
    return next((values[0] for place in places if (values := _values(group, [place]))), "")


def _order(
    group: Group, settings: Hl7Settings, patient: dict[str, Any], taken: Counter[str]
) -> Order:
    control = _first(group, ["ORC-1.1"]).upper() if group["ORC"] else "NW"
    if control not in _ACTIONS:
        raise InputError("ORC-1 is not an order control code for a new, changed or cancelled order")
    ended = control == "SC" and _first(group, ["ORC-5.1"]).upper() in ("CA", "DC")
    placer = _first(group, settings.order_id)
    if placer in taken:  # Several OBRs under one ORC may have numbers of their own.
        placer = _first(group, ["OBR-2.1"]) or placer
    if not placer:
        raise InputError(f"no order number in {' or '.join(settings.order_id)}")
    taken[placer] += 1
    procedure, priority = _first(group, settings.procedure), _first(group, settings.priority)
    references = {name: _first(group, getattr(settings, name)) for name in ("accession", "mrn")}
    moments = (s.moment(field) for name, field in [("ORC", 9), ("OBR", 6)] for s in group[name])
    [header] = group["MSH"][:1]
    return Order.parse(
        {
            "order_id": placer if taken[placer] == 1 else f"{placer}-{taken[placer]}",
            "action": "cancel" if ended else _ACTIONS[control],
            "procedure": procedure,
            "reason": facts.joined(_values(group, settings.reason)),
            "modality": facts.modality(_values(group, settings.modality), procedure),
            "priority": _PRIORITIES.get(priority.upper(), priority.lower()),
            "ordered_at": next(filter(None, moments), None),
            "patient": patient or None,
            "references": {name: value for name, value in references.items() if value} or None,
            "message_id": digest("|".join(map(header.raw, (3, 4, 10))).encode())
            if header.raw(10)
            else "",
            "origin": {
                "placer": placer,
                "code": _first(group, ["OBR-4.1"])[:64],
                "system": _first(group, ["OBR-4.3"])[:64],
            },
        }
    )


def _confirmation(group: Group, settings: Hl7Settings, order: Order) -> list[Confirmation]:
    protocol = _first(group, settings.protocol)
    echo = OUR_SYSTEM in _values(group, ["IPC-6.3", "OBR-4.6"])
    # Many senders put a second code for the same procedure in OBR-4.4 to 6.
    if not protocol or echo or fold(protocol) == fold(order.procedure):
        return []
    chosen = {
        "order_id": order.order_id,
        "protocol": protocol,
        "reviewer": _first(group, settings.reviewer),
    }
    return [
        Confirmation.parse(chosen | {"confirmed_at": group["MSH"][0].moment(7), "relayed": True})
    ]


def _patient(shared: Group, results: list[Segment]) -> dict[str, Any]:
    born = next((each.day(7) for each in shared["PID"]), None)
    allergies = [
        " ".join(
            [
                *each.parts(3, 2),
                *each.parts(3, 5),
                *(c for c in each.parts(3) if c.replace(" ", "").isalpha()),
            ]
        )
        for each in (*shared["AL1"], *shared["IAM"])
    ]
    observations = [
        facts.Observation(
            codes={each.part(3), each.part(3, 4)},
            name=f"{each.part(3)} {each.part(3, 2)}",
            values=[each.syntax.unescape(each.raw(5)), each.part(5), each.part(5, 2)],
            day=each.day(14),
        )
        for each in results
        if each.part(11).upper() not in ("D", "W", "X") and len(each.raw(5)) < 200
    ]
    male = _first(shared, ["PID-8.1"]).upper() == "M"
    found = facts.age_on(shared["MSH"][0].day(7), born) | facts.clinical(
        male, allergies, observations
    )
    return found | ({"pregnant": True} if "B6" in _values(shared, ["PV1-15.1"]) else {})
