"""The orders in a ServiceRequest or a Bundle, in FHIR R4 or R5."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from protocall.domain.errors import InputError
from protocall.domain.orders import Order
from protocall.domain.records import MOST_IN_BATCH
from protocall.ehr import facts
from protocall.ehr.fhir_patient import clinical_facts
from protocall.ehr.fhir_syntax import Resource, day, every, first, kind, moment, strings

_ACTIONS = {
    "revoked": "cancel",
    "entered-in-error": "cancel",
    "completed": "status",
    "on-hold": "status",
}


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
        self._known = {f"{kind(each)}/{first(each, 'id')}": each for _, each in resources}
        self._known |= {url: each for url, each in resources if url}
        self.requests = [each for _, each in resources if kind(each) == "ServiceRequest"]
        self._contained: dict[int, dict[str, Resource]] = {}
        self._facts: dict[int | str, dict[str, Any]] = {}
        self._about: dict[int | str, list[Resource]] = defaultdict(list)
        for _, each in resources:
            if kind(each) != "ServiceRequest":
                self._about[self._patient_key(each, each)].append(each)

    def resolve(self, reference: Any, within: Resource) -> Resource:
        target = first(reference, "reference")
        if target.startswith("#"):
            if id(within) not in self._contained:
                self._contained[id(within)] = {
                    first(c, "id"): c for c in every(within, "contained")
                }
            return self._contained[id(within)].get(target[1:], {})
        relative = "/".join(target.partition("/_history")[0].split("/")[-2:])
        return self._known.get(target) or self._known.get(relative, {})

    def clinical_facts(self, request: Resource, patient: Resource) -> dict[str, Any]:
        """From the resources on the request's patient, and on no other. Read once a patient."""
        key = self._patient_key(request, request)
        own = [
            c for c in every(request, "contained") if key and self._patient_key(c, request) == key
        ]
        if own or key not in self._facts:
            found = clinical_facts(patient, [*self._about[key], *own] if key else [])
            return found if own else self._facts.setdefault(key, found)
        return self._facts[key]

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
    authored = moment(first(request, "authoredOn"))
    age = facts.age_on(authored and authored.date(), day(first(patient, "birthDate")))
    return Order.parse(
        {
            "order_id": _identifier(request, "PLAC") or first(request, "id", "identifier.value"),
            "action": action or ("new" if version in ("", "1") else "update"),
            "procedure": procedure,
            "reason": facts.joined(reasons),
            "modality": facts.modality([], procedure),
            "priority": first(request, "priority"),
            "ordered_at": authored,
            "patient": age | bundle.clinical_facts(request, patient) or None,
            "references": {name: value for name, value in references.items() if value} or None,
            "message_id": version,
        }
    )


def _referenced(node: Any, path: str, request: Resource, bundle: _Bundle) -> Iterator[str]:
    for reference in every(node, path):
        code = next(every(bundle.resolve(reference, request), "code"), None)
        yield _words(code) or first(reference, "display")


def _words(concept: Any) -> str:
    return first(concept, "text", "coding.display")


def _identifier(resource: Resource, code: str) -> str:
    typed = (
        each for each in every(resource, "identifier") if code in strings(each, "type.coding.code")
    )
    return first(next(typed, None), "value")
