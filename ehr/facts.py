"""Reading patient facts, modality and priority, whichever format they came in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from protocall.domain.catalogue import modalities
from protocall.domain.records import fold

EGFR_CODES = {
    "33914-3",
    "48642-3",
    "48643-1",
    "50044-7",
    "50210-4",
    "62238-1",
    "69405-9",
    "77147-7",
    "88293-6",
    "88294-4",
    "94677-2",
    "98979-8",
    "98980-6",
}
PREGNANCY_CODES = {"82810-3", "11449-6"}
_CONTRAST = re.compile(
    r"contrast|\bdye\b|iodi|\bio(hex|pam|prom|vers|mep|xag|bitr|thal)|diatriz|\bgad|omnipaque|isovue|"
    r"visipaque|optiray|ultravist|dotarem|clariscan|multihance|prohance|magnevist|omniscan|eovist|primovist",
    re.I,
)
_UNNAMED = re.compile(r"^$|\b(unk|unknown|unable|other|not (assessed|asked|on file))\b", re.I)
_MODALITIES = {"CT", "MR", "CR", "DX", "US", "NM", "PT", "MG", "XA", "RF"}
_NUMBER = re.compile(r"([<>≤≥]?)=?[\s^]*(\d+(?:[.,]\d{1,2})?)(?![\d.,])\s*(.*)", re.S)
_YES = {"y", "yes", "true", "positive", "pos", "present", "pregnant", "77386006", "373066001"}
_NO = {
    "n",
    "no",
    "false",
    "none",
    "negative",
    "neg",
    "absent",
    "not pregnant",
    "60001007",
    "373067005",
}
_YEARS = {"": 1, "y": 1, "m": 1 / 12, "w": 1 / 52, "d": 1 / 365}


@dataclass(frozen=True)
class Observation:
    codes: set[str]
    name: str
    values: list[str]
    """Its value, as a code and in words."""
    day: date | None


def age_on(day: date | None, born: date | None) -> dict[str, Any]:
    day = day or datetime.now(UTC).date()
    if not born or born > day:
        return {}
    return {"age": day.year - born.year - ((day.month, day.day) < (born.month, born.day))}


def clinical(
    male: bool, allergies: list[str], observations: Iterable[Observation]
) -> dict[str, Any]:
    """An allergy with no name is blank. Whatever is not stated is left out, as unknown."""
    facts: dict[str, Any] = {"pregnant": False if male else None}
    if any(map(_CONTRAST.search, allergies)):
        facts["contrast_allergy"] = True
    elif allergies and not any(map(_UNNAMED.search, allergies)):
        facts["contrast_allergy"] = False
    # Oldest first, so the latest stands. An undated one may be the latest, so it goes last.
    for each in sorted(observations, key=lambda each: each.day or date.max):
        if each.codes & EGFR_CODES or "gfr" in each.name.lower():
            value = egfr(next(iter(each.values), ""))
            same_day = facts.get("egfr") is not None and facts["egfr_at"] == each.day
            facts |= {
                "egfr": min(value, facts["egfr"]) if same_day and value is not None else value,
                "egfr_at": None if value is None else each.day,
            }
        elif each.codes & PREGNANCY_CODES or re.search("pregnan", each.name, re.I):
            facts["pregnant"] = _stated(each.values)
        elif re.search("implant|pacemaker", each.name, re.I):
            facts["implant"] = facts.get("implant") or _stated(each.values)
    return {name: value for name, value in facts.items() if value is not None}


def egfr(text: str) -> float | None:
    """`>60` is at least 60. `<60` could be anything, so it is unknown; `<15` is low either way."""
    found = _NUMBER.fullmatch(text.strip("^ "))
    if not found or re.match(r"[-^~]\W*\d", found[3]):
        return None
    value = float(found[2].replace(",", "."))
    if found[1] in ("<", "≤"):
        return max(0, value - 1) if value <= 30 else None
    return value


def age(text: str) -> float | None:
    """In years, from the likes of `61`, `061Y`, `>89` and `6 months`."""
    found = _NUMBER.fullmatch(text.strip())
    if not found or found[1] in ("<", "≤") or (unit := found[3][:1].lower()) not in _YEARS:
        return None
    return float(found[2].replace(",", ".")) * _YEARS[unit]


def modality(stated: Iterable[str], procedure: str) -> str:
    """A department code such as RAD is no modality. Failing one, the procedure may name it."""
    named = [modalities(each) & _MODALITIES for each in stated]
    hybrid = "PET" in modalities(procedure)
    named.append(modalities(procedure) & {"CT", "MR"} | ({"PT"} if hybrid else set()))
    return ", ".join(sorted(next(filter(None, named), ())))


def joined(texts: Iterable[str]) -> str:
    """Senders repeat a reason in several fields. Say it once."""
    return "; ".join({fold(text): text for text in texts if text}.values())


def yes_or_no(text: str) -> bool | None:
    word = text.strip().lower()
    return True if word in _YES or word == "1" else False if word in _NO or word == "0" else None


def _stated(values: list[str]) -> bool | None:
    return next((answer for answer in map(yes_or_no, values) if answer is not None), None)
