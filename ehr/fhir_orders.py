"""The orders in a ServiceRequest or a Bundle, in FHIR R4 or R5."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from dateutil.parser import isoparse

from protocall.domain.errors import InputError
from protocall.domain.orders import Order
from protocall.domain.records import MOST_IN_BATCH
from protocall.ehr import facts
from protocall.ehr.fhir_syntax import Resource, every, first, strings

_ACTIONS = {
    "revoked": "cancel",
    "entered-in-error": "cancel",
    "completed": "status",
    "on-hold": "status",
}
_VOID = {"entered-in-error", "refuted", "cancelled"}


def read_resource(resource: Resource) -> list[Order]:
    """All of its orders or, if one cannot be used, an error."""
    bundle = _Bundle(resource)
    if not 0 < len(bundle.requests) <= MOST_IN_BATCH:
        raise InputError(
            f"expected a ServiceRequest, or a Bundle with 1 to {MOST_IN_BATCH} of them"
        )
    orders = []
    for number, request in enumerate(bundle.requests, start=1):
        try:
            orders.append(_order(request, bundle))
        except InputError as error:
            raise InputError(f"ServiceRequest {number}: {error}") from None
    return orders


class _Bundle:
    """References are resolved only within it. Nothing is ever fetched."""

    def __init__(self, root: Resource) -> None:
        entries = (
            list(every(root, "entry")) if root["resourceType"] == "Bundle" else [{"resource": root}]
        )
        resources = [
            (first(e, "fullUrl"), r)
            for e in entries
            for r in every(e, "resource")
            if isinstance(r, dict)
        ]
        self._known = {f"{_kind(each)}/{first(each, 'id')}": each for _, each in resources}
        self._known |= {url: each for url, each in resources if url}
        self.requests = [each for _, each in resources if _kind(each) == "ServiceRequest"]
        self._about: dict[int | str, list[Resource]] = defaultdict(list)
        for _, each in resources:
            if _kind(each) != "ServiceRequest":
                self._about[self._patient_key(each, each)].append(each)

    def resolve(self, reference: Any, within: Resource) -> Resource:
        target = first(reference, "reference")
        if target.startswith("#"):
            return next((c for c in every(within, "contained") if first(c, "id") == target[1:]), {})
        relative = "/".join(target.partition("/_history")[0].split("/")[-2:])
        return self._known.get(target) or self._known.get(relative, {})

    def about(self, request: Resource) -> list[Resource]:
        """The resources on the request's patient, and on no other."""
        patient = self._patient_key(request, request)
        contained = [
            c for c in every(request, "contained") if self._patient_key(c, request) == patient
        ]
        return [*self._about.get(patient, []), *contained] if patient else []

    def _patient_key(self, resource: Resource, within: Resource) -> int | str:
        reference = next(every(resource, "subject"), None) or next(every(resource, "patient"), None)
        found = self.resolve(reference, within)
        return id(found) if found else first(reference, "reference")


def _order(request: Resource, bundle: _Bundle) -> Order:
    patient = bundle.resolve(next(every(request, "subject"), None), request)
    code = next(every(request, "code"), None)
    concept = next(every(code, "concept"), code)
    procedure = (
        _words(concept)
        or next(_referenced(code, "reference", request, bundle), "")
        or first(concept, "coding.code")
    )
    reasons = [
        *(
            _words(each) or first(each, "coding.code")
            for path in ("reasonCode", "reason.concept")
            for each in every(request, path)
        ),
        *_referenced(request, "reasonReference", request, bundle),
        *_referenced(request, "reason.reference", request, bundle),
        *strings(request, "note.text"),
    ]
    status, version = first(request, "status").lower(), first(request, "meta.versionId")
    action = "cancel" if first(request, "doNotPerform") == "true" else _ACTIONS.get(status)
    references = {"accession": _identifier(request, "ACSN"), "mrn": _identifier(patient, "MR")}
    authored = _moment(first(request, "authoredOn"))
    return Order.parse(
        {
            "order_id": _identifier(request, "PLAC") or first(request, "id", "identifier.value"),
            "action": action or ("new" if version in ("", "1") else "update"),
            "procedure": procedure,
            "reason": facts.joined(reasons),
            "modality": facts.modality([], procedure),
            "priority": first(request, "priority"),
            "ordered_at": authored,
            "patient": _facts(patient, bundle.about(request), authored and authored.date()) or None,
            "references": {name: value for name, value in references.items() if value} or None,
            "message_id": version,
        }
    )


def _referenced(node: Any, path: str, request: Resource, bundle: _Bundle) -> Iterator[str]:
    for reference in every(node, path):
        code = next(every(bundle.resolve(reference, request), "code"), None)
        yield _words(code) or first(reference, "display")


def _facts(patient: Resource, about: list[Resource], today: date | None) -> dict[str, Any]:
    valid = [
        each
        for each in about
        if not _VOID & {*strings(each, "status", "verificationStatus.coding.code")}
    ]
    allergies = [
        " ".join(
            strings(
                each,
                "code.text",
                "code.coding.display",
                "reaction.substance.text",
                "reaction.substance.coding.display",
            )
        )
        for each in valid
        if _kind(each) == "AllergyIntolerance"
    ]
    observations = [
        facts.Observation(
            codes={*strings(each, "code.coding.code")},
            name=" ".join(strings(each, "code.text", "code.coding.display")),
            values=list(
                filter(
                    None,
                    [
                        first(each, "valueQuantity.comparator")
                        + first(each, "valueQuantity.value"),
                        *strings(
                            each,
                            "valueString",
                            "valueInteger",
                            "valueBoolean",
                            "valueCodeableConcept.coding.code",
                            "valueCodeableConcept.text",
                        ),
                    ],
                )
            ),
            day=_day(
                first(
                    each, "effectiveDateTime", "effectiveInstant", "effectivePeriod.start", "issued"
                )
            ),
        )
        for each in valid
        if _kind(each) == "Observation"
    ]
    found = facts.patient_facts(
        _day(first(patient, "birthDate")),
        today,
        first(patient, "gender") == "male",
        allergies,
        observations,
    )
    for each in valid:
        current = first(each, "clinicalStatus.coding.code") not in ("inactive", "resolved")
        if (
            _kind(each) == "Condition"
            and current
            and "77386006" in strings(each, "code.coding.code")
        ):
            found["pregnant"] = True
        if _kind(each) in ("Device", "DeviceUseStatement", "DeviceUsage", "DeviceAssociation"):
            found["implant"] = True
    return found


def _kind(resource: Resource) -> str:
    return first(resource, "resourceType")


def _words(concept: Any) -> str:
    return first(concept, "text", "coding.display")


def _identifier(resource: Resource, kind: str) -> str:
    typed = (
        each for each in every(resource, "identifier") if kind in strings(each, "type.coding.code")
    )
    return first(next(typed, None), "value")


def _moment(text: str) -> datetime | None:
    try:
        moment = isoparse(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _day(text: str) -> date | None:
    moment = _moment(text)
    return moment.date() if moment else None
