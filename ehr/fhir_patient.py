"""The facts that holds need, from the FHIR resources on one patient."""

from typing import Any

from protocall.ehr import facts
from protocall.ehr.fhir_syntax import Resource, day, first, kind, strings

_VOID = {"entered-in-error", "refuted", "cancelled"}
_DEVICES = {"Device", "DeviceUseStatement", "DeviceUsage", "DeviceAssociation"}
_PREGNANT = "77386006"
_NAMES = ["code.text", "code.coding.display"]
_ALLERGENS = [*_NAMES, "reaction.substance.text", "reaction.substance.coding.display"]
_DATES = ["effectiveDateTime", "effectiveInstant", "effectivePeriod.start", "issued"]
_VALUES = [
    "valueString",
    "valueInteger",
    "valueBoolean",
    "valueCodeableConcept.coding.code",
    "valueCodeableConcept.text",
]


def clinical_facts(patient: Resource, about: list[Resource]) -> dict[str, Any]:
    valid = [
        r for r in about if not _VOID & {*strings(r, "status", "verificationStatus.coding.code")}
    ]
    found = facts.clinical(
        male=first(patient, "gender") == "male",
        allergies=[
            " ".join(strings(r, *_ALLERGENS)) for r in valid if kind(r) == "AllergyIntolerance"
        ],
        observations=[_observation(each) for each in valid if kind(each) == "Observation"],
    )
    for each in valid:
        current = first(each, "clinicalStatus.coding.code") not in ("inactive", "resolved")
        if kind(each) == "Condition" and current and _PREGNANT in strings(each, "code.coding.code"):
            found["pregnant"] = True
        if kind(each) in _DEVICES:
            found["implant"] = True
    return found


def _observation(resource: Resource) -> facts.Observation:
    quantity = "".join(strings(resource, "valueQuantity.comparator", "valueQuantity.value"))
    return facts.Observation(
        codes={*strings(resource, "code.coding.code")},
        name=" ".join(strings(resource, *_NAMES)),
        values=[quantity] if quantity else strings(resource, *_VALUES),
        day=day(first(resource, *_DATES)),
    )
