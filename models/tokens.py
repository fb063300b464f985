"""Tokenising, apart from which library does it."""

from collections.abc import Callable, Sequence

Tokenise = Callable[[Sequence[str], bool], list[list[int]]]
"""The flag says whether to add special tokens."""


def special_tokens(tokenise: Tokenise) -> tuple[list[int], list[int]]:
    """Those that open a sequence, and those that close it."""
    [bare], [wrapped] = tokenise(["a"], False), tokenise(["a"], True)
    start = wrapped.index(bare[0])
    return wrapped[:start], wrapped[start + len(bare) :]
