"""Holds: reasons why a person must look at an order, whatever the confidence."""

from collections.abc import Iterator
from datetime import UTC, datetime

from protocall.domain.catalogue import Catalogue, Entry, modalities
from protocall.domain.orders import Order, Patient
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.domain.settings import HoldSettings
from protocall.domain.suggestions import Hold


class Holds:
    """Where contrast or modality is unknown, the rules assume whichever raises a hold."""

    def __init__(self, settings: HoldSettings, catalogue: Catalogue) -> None:
        self._settings = settings
        self.catalogue = catalogue

    def for_patient(self, order: Order, protocol: str | None) -> list[Hold]:
        """Known facts that may call for another protocol than the usual one."""
        if not order.patient:
            return []
        return [
            Hold(rule=rule, detail=detail)
            for rule, _, applies, detail in self._rules(order, self._entry(protocol))
            if applies
        ]

    def for_automation(self, order: Order, protocol: str) -> list[Hold]:
        """What is missing before an exam could be assigned unseen. Plain text lacks nothing."""
        if not (order.reason or order.procedure or order.modality or order.patient):
            return []
        entry = self._entry(protocol)
        missing = [fact for _, fact, applies, _ in self._rules(order, entry) if applies is None]
        gaps = [
            ("no-catalogue-entry", entry is None, "the catalogue does not list this protocol"),
            ("no-modality", not modalities(order.modality), "the order names no modality"),
            ("missing-facts", bool(missing), f"unknown: {', '.join(missing)}"),
            ("old-egfr", *self._old_egfr(order, entry)),
        ]
        return [Hold(rule=rule, detail=detail) for rule, applies, detail in gaps if applies]

    def precedent(self, row: LabelledOrder, sequence: int = 0) -> Precedent:
        """Drop the patient's facts, keeping only whether they made this choice an exception."""
        shown = row.shown.protocol if row.shown else None
        held = self.for_patient(row, shown) or self.for_patient(row, row.protocol)
        return Precedent(
            **row.wording(),
            protocol=self.catalogue.spelling(row.protocol),
            reviewer=row.reviewer,
            confirmed_at=row.confirmed_at,
            exception=row.exception or bool(held),
            shown=row.shown,
            sequence=0 if row.confirmed_at else sequence,
        )

    def _entry(self, protocol: str | None) -> Entry | None:
        return self.catalogue.find(protocol) if protocol else None

    def _rules(
        self, order: Order, entry: Entry | None
    ) -> Iterator[tuple[str, str, bool | None, str]]:
        """Each rule in force: its name, its fact, whether it holds (None: unknown) and why."""
        patient, limits = order.patient or Patient(), self._settings
        contrast = _may_use_contrast(entry)
        modality = modalities(order.modality) or (entry.modalities if entry else frozenset())
        magnet = not modality or "MR" in modality
        low_egfr = None if patient.egfr is None else patient.egfr < limits.min_egfr
        child = None if patient.age is None else patient.age < limits.adult_age
        for rule, relevant, fact, applies, detail in [
            ("low-egfr", contrast, "egfr", low_egfr, f"eGFR is below {limits.min_egfr:g}"),
            ("contrast-allergy", contrast, "contrast_allergy", patient.contrast_allergy,
             "the patient is allergic to contrast"),
            ("pregnancy", True, "pregnant", patient.pregnant, "the patient is pregnant"),
            ("implant", magnet, "implant", patient.implant, "the patient has an implant"),
            ("child", True, "age", child, f"the patient is under {limits.adult_age:g}"),
        ]:  # fmt: skip
            if relevant and rule not in limits.disabled:
                yield rule, fact, applies, detail

    def _old_egfr(self, order: Order, entry: Entry | None) -> tuple[bool, str]:
        patient, days = order.patient, self._settings.egfr_days
        needed = _may_use_contrast(entry) and "low-egfr" not in self._settings.disabled
        if not needed or patient is None or patient.egfr is None:
            return False, ""
        today = (order.ordered_at or datetime.now(UTC)).date()
        # A day ahead is a time zone. More than that is a mistake.
        recent = patient.egfr_at is not None and -1 <= (today - patient.egfr_at).days <= days
        return not recent, f"the eGFR is not dated within the last {days} days"


def _may_use_contrast(entry: Entry | None) -> bool:
    return entry is None or entry.contrast is not False
