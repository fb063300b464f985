"""A seeded generator of synthetic CT and MR orders: long-tailed, abbreviated and repetitive."""

import random
import re
import tomllib
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.orders import Patient
from protocall.domain.precedents import LabelledOrder

START = datetime(2026, 6, 1, 8, tzinfo=UTC)
REPEATS, SLIPS, VAGUE = 0.1, 0.02, 0.04


@cache
def _book() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("sample.toml").read_text(encoding="utf-8"))


def catalogue() -> Catalogue:
    entries = (
        Entry(
            protocol=name,
            code=f"P{number:02}",
            description=reasons.split("; ")[0],
            modality=name[:2],
            contrast=contrast,
        )
        for number, (name, (contrast, _, reasons)) in enumerate(_book()["protocols"].items(), 1)
    )
    return Catalogue(entries=tuple(entries))


def orders(count: int, seed: int = 0) -> list[LabelledOrder]:
    """Protocols are drawn by rank, so the first is common and the last are rare."""
    dice, protocols = random.Random(seed), _book()["protocols"]
    weights = [rank**-1.15 for rank in range(1, len(protocols) + 1)]
    texts: list[tuple[str, str, str]] = []
    for name in dice.choices(list(protocols), weights, k=count):
        texts.append(dice.choice(texts) if texts and dice.random() < REPEATS else _text(dice, name))
    return [_order(dice, number, *text) for number, text in enumerate(texts, start=1)]


def _text(dice: random.Random, name: str) -> tuple[str, str, str]:
    book = _book()
    _, procedures, reasons = book["protocols"][name]
    phrases = dice.sample(reasons.split("; "), dice.choice([1, 1, 2]))
    phrases = [dice.choice(book["vague"])] if dice.random() < VAGUE else phrases
    phrases += dice.sample(book["asides"], dice.choice([0, 1, 1, 2, 2, 3, 7]))
    dice.shuffle(phrases)
    reason = dice.choice(["; ", "; ", ", ", ". "]).join(phrases)
    for phrase, short in book["abbreviations"].items():
        if dice.random() < 0.5:
            reason = re.sub(rf"\b{phrase}\b", short, reason)
    if dice.random() < 0.15:
        slip = dice.randrange(len(reason))
        reason = reason[:slip] + reason[slip + 1 :]
    if dice.random() < 0.3:
        reason = f"{dice.randint(19, 92)} {dice.choice(['yo', 'y/o', 'yr old'])} {reason}"
    reason = dice.choice([reason.upper(), reason.lower(), reason, reason, reason])
    return name, reason, book["procedures"][dice.choice(procedures.split())]


def _order(
    dice: random.Random, number: int, name: str, reason: str, procedure: str
) -> LabelledOrder:
    protocols, moment = _book()["protocols"], START + timedelta(minutes=11 * number)
    patient = Patient(
        age=dice.randint(19, 92),
        egfr=min(120, max(8, round(dice.gauss(82, 20)))),
        egfr_at=moment.date() - timedelta(days=dice.randint(0, 40)),
        contrast_allergy=dice.random() < 0.02,
        pregnant=False,
        implant=dice.random() < 0.03,
    )
    # As in a real department, some choices rest on what the text does not hold, and some are slips.
    if patient.contrast_allergy or (patient.egfr or 0) < 30:
        name = _book()["without_contrast"].get(name, name)
    elif dice.random() < SLIPS:
        name = dice.choice([other for other in protocols if other[:2] == name[:2]])
    return LabelledOrder(
        order_id=f"S{number:05}",
        reason=reason,
        procedure=procedure,
        modality=name[:2],
        ordered_at=moment,
        patient=patient,
        protocol=name,
        confirmed_at=moment + timedelta(minutes=5),
    )
