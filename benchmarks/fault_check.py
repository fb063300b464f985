"""Judges a fault run from the public topics and the API alone. Each check lists what is wrong."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterator

from fault_load import Life, Listener

ATTEMPTS = 10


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


async def check_api(
    ask: Callable[[str], Awaitable[dict]], order_ids: list[str], heard: Listener, pause: float = 1
) -> list[str]:
    """Open orders are revised for up to a minute after a correction, and the two doors show a new
    revision a moment apart. So an order that differs is asked again: a stale one stays stale.
    """
    differing: dict[str, dict] = {}
    for attempt in range(ATTEMPTS):
        await asyncio.sleep(pause if attempt else 0)
        differing = {
            each: answer
            for each in order_ids
            if [answer := await ask(each)] != heard.history(each)[-1:]
        }
        if not (order_ids := list(differing)):
            break
    return [
        f"the API's suggestion for {each} (revision {answer.get('revision')}) is not the topic's "
        f"highest ({max(heard.revisions[each], default=None)})"
        for each, answer in differing.items()
    ]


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
