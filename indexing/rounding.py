"""Fitted numbers are rounded, so that the last bits of a sum do not make a new version."""

from collections.abc import Iterable


def rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.3g}") for value in values]
