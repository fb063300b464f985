"""Judges a fault run from the public topics and the API alone. It yields what went wrong."""

import base64
from collections.abc import Iterator

from fault_load import Life, Listener


def check_lives(load: list[Life], heard: Listener) -> Iterator[str]:
    rejected = {base64.b64decode(each["value_base64"]) for each in heard.rejects}
    for life in load:
        if life.story == ["bad"]:
            problems = [] if life.messages[0].value in rejected else ["was not rejected"]
        else:
            problems = _check_life(life, heard)
        yield from (f"{life.order_id} ({' '.join(life.story)}) {each}" for each in problems)
    bad = {life.messages[0].value for life in load if life.story == ["bad"]}
    if rejected - bad:
        yield f"{len(rejected - bad)} sound messages were rejected"


def _check_life(life: Life, heard: Listener) -> Iterator[str]:
    if not (history := heard.history(life.order_id)):
        yield "has no suggestion"
        return
    statuses, last = [each["status"] for each in history], history[-1]
    if [each["revision"] for each in history] != list(range(1, len(history) + 1)):
        yield "lacks a revision"
    if any(len(values) > 1 for values in heard.revisions[life.order_id].values()):
        yield "has two suggestions under one revision"
    if "withdrawn" in statuses[:-1] or ("cancel" in life.story) != (statuses[-1] == "withdrawn"):
        yield "was not cancelled for good"
    held = [bool(each["holds"]) for each in history]
    if "update" in life.story and (not held[-1] or held != sorted(held)):
        yield "has a stale revision over its update"
    confirmed = [each["protocol"] for each in history if each["status"] == "confirmed"]
    if len(confirmed) > len(set(confirmed)):
        yield "was confirmed twice by one confirmation"
    standing = last["protocol"] if last["status"] == "confirmed" else None
    if standing != [None, *life.protocols][-1]:
        yield "does not end with its last confirmation"


def check_precedents(load: list[Life], exported: list[dict]) -> Iterator[str]:
    expected = {life.order_id: life.protocols[-1] for life in load if life.protocols}
    found = {each["order_id"]: each["protocol"] for each in exported if not each["imported"]}
    if differing := expected.items() ^ found.items():
        yield f"{len(differing)} precedents are not as confirmed, such as {min(differing, key=str)}"


def check_api(answers: dict[str, dict], heard: Listener) -> Iterator[str]:
    for order_id, answer in answers.items():
        if [answer] != heard.history(order_id)[-1:]:
            yield f"the API's suggestion for {order_id} is not the topic's highest revision"


def check_agreement(answers: list[list[dict]], holdings: list[tuple]) -> Iterator[str]:
    """`answers` holds, for each text, what each partition's owner and the rebuilt worker said."""
    if len(set(holdings)) > 1:
        yield f"workers hold different precedents or parameters: {holdings}"
    differing = sum(
        any(each | {"order_id": ""} != same[0] | {"order_id": ""} for each in same)
        for same in answers
    )
    if differing:
        yield f"workers differ on {differing} of {len(answers)} texts"
