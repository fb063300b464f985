"""A learner's prompt: instruction, examples, the order, and the earlier links' answers."""

from collections.abc import Sequence
from typing import NamedTuple

from protocall.domain.errors import SettingsError
from protocall.domain.orders import Case
from protocall.domain.training import TrainingSettings
from protocall.models.tokens import Tokenise, special_tokens

LEAST_TEXT = 16
SHOT_CHARACTERS = 300
Earlier = tuple[tuple[str, float], ...]
"""Each earlier link's answer and error rate."""


class Prompt(NamedTuple):
    tokens: list[int]
    text: range
    """Where the order's own tokens are."""


def text_of(case: Case) -> str:
    return ". ".join(filter(None, (case.procedure, case.reason)))


def instruction(
    settings: TrainingSettings, labels: list[str], shots: Sequence[tuple[Case, str]]
) -> str:
    """In the paper's words. A long list of labels is left out, since the head knows them."""
    choice = f" from {labels}" if len(labels) <= settings.listed_labels else ""
    lines = [f"Classify the {settings.task} of the INPUT, and assign an accuracy label{choice}."]
    lines += [f"INPUT: {text_of(case)[:SHOT_CHARACTERS]}\nLABEL: {label}" for case, label in shots]
    return "\n".join([*lines, "INPUT:"])


class Prompter:
    """Only the order's text is ever cut, and it loses its middle."""

    def __init__(self, tokenise: Tokenise, instruction: str, max_tokens: int) -> None:
        self._tokenise, self._max_tokens = tokenise, max_tokens
        opening, self._closing = special_tokens(tokenise)
        self._head = opening + tokenise([instruction], False)[0]

    def build(self, cases: Sequence[Case], earlier: Sequence[Earlier]) -> list[Prompt]:
        distinct = list(dict.fromkeys(earlier))
        tails = dict(zip(distinct, self._tokenise(list(map(_tail, distinct)), False), strict=True))
        texts = self._tokenise([f" {text_of(case)}" for case in cases], False)
        return [
            self._fit(text, tails[each] + self._closing)
            for text, each in zip(texts, earlier, strict=True)
        ]

    def _fit(self, text: list[int], tail: list[int]) -> Prompt:
        room = self._max_tokens - len(self._head) - len(tail)
        if room < LEAST_TEXT:
            raise SettingsError(
                f"The instruction and earlier answers take {self._max_tokens - room} of "
                f"{self._max_tokens} tokens. Raise training.max_tokens, or lower shots, "
                "listed_labels or learners."
            )
        if len(text) > room:
            text = text[: room - room // 4] + text[-(room // 4) :]
        return Prompt(self._head + text + tail, range(len(self._head), len(self._head) + len(text)))


def _tail(earlier: Earlier) -> str:
    answers = (f"\nEarlier: {label}, error {error:.2f}" for label, error in earlier)
    return "".join([*answers, "\nLABEL:"])
