"""The protocols that a department offers."""

import re
from difflib import get_close_matches
from functools import cached_property
from typing import Self
from unicodedata import normalize

from pydantic import model_validator

from protocall.domain.errors import InputError
from protocall.domain.records import ProtocolName, Record, Stored, Text, Word, fold

_SYNONYMS = {"MRI": "MR", "MRA": "MR", "NMR": "MR", "CTA": "CT", "CAT": "CT"}


def modalities(text: str) -> frozenset[str]:
    """Read `mri` as {MR} and `CR, DX` as {CR, DX}."""
    return frozenset(
        _SYNONYMS.get(word, word) for word in re.findall(r"\w+", normalize("NFKC", text).upper())
    )


class Entry(Record):
    protocol: ProtocolName
    code: Word = ""
    description: Text = ""
    modality: Word = ""
    contrast: bool | None = None
    retired: bool = False
    replaced_by: Word = ""

    @cached_property
    def modalities(self) -> frozenset[str]:
        return modalities(self.modality)

    def suits(self, ordered: frozenset[str]) -> bool:
        return not ordered or not self.modalities or bool(ordered & self.modalities)


class Catalogue(Stored):
    """An empty catalogue allows any protocol."""

    entries: tuple[Entry, ...] = ()
    allows_unlisted: bool = False
    """So it stays when a department with no catalogue renames or retires a protocol."""

    def __bool__(self) -> bool:
        return bool(self.entries)

    @property
    def is_closed(self) -> bool:
        return bool(self.entries) and not self.allows_unlisted

    @cached_property
    def offered(self) -> set[str]:
        """The folded names of the protocols that nothing has replaced."""
        return {fold(entry.protocol) for entry in self.entries if not entry.replaced_by}

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        by_code = {fold(entry.code): entry for entry in self.entries if entry.code}
        return by_code | {fold(entry.protocol): entry for entry in self.entries}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for entry in self.entries:
            for name in filter(None, (entry.protocol, entry.code)):
                if self.find(name) is not entry:
                    raise ValueError(f"{name!r} names more than one protocol")
            self.current(entry.protocol)
        return self

    def find(self, name: str) -> Entry | None:
        """Look a protocol up by its name or code."""
        return self._by_name.get(fold(name))

    def current(self, name: str) -> Entry | None:
        """The entry that stands for this protocol today, following replacements."""
        entry = self.find(name)
        for _ in range(len(self.entries) + 1):
            if entry is None or not entry.replaced_by:
                return entry
            successor = self.find(entry.replaced_by)
            if successor is None:
                raise ValueError(f"{entry.replaced_by!r} is a replacement, but is not listed")
            entry = successor
        raise ValueError(f"the replacements of {name!r} run in a circle")

    def today(self, name: str) -> str:
        """The name of the protocol that stands for this one, or the same name if it is unlisted."""
        entry = self.current(name)
        return entry.protocol if entry else name

    def spelling(self, name: str) -> str:
        """The catalogue's spelling of a confirmed protocol. An unlisted one is an InputError."""
        if entry := self.find(name):
            return entry.protocol
        if not self.is_closed:
            return name
        # The name is left out: a shifted column would put order text here.
        close = get_close_matches(fold(name), self._by_name, n=1)
        hint = f". Did you mean {self._by_name[close[0]].protocol!r}?" if close else ""
        raise InputError(f"protocol: not in the catalogue{hint}")
