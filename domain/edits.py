"""Changes that people make to the catalogue. They are kept apart, so they outlast a file."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.errors import InputError
from protocall.domain.records import ProtocolName, Stored, Word, fold


class Edit(Stored):
    action: Literal["add", "rename", "merge", "retire", "restore"]
    protocol: ProtocolName
    to: ProtocolName | None = None
    by: Word = ""

    def applied(self, catalogue: Catalogue) -> Catalogue:
        """Raise InputError if it makes no sense for this catalogue."""
        entries = {fold(entry.protocol): entry for entry in catalogue.entries}
        changed = self._changed(catalogue)
        entries |= {fold(entry.protocol): entry for entry in changed}
        return Catalogue.parse(
            {"entries": list(entries.values()), "allows_unlisted": not catalogue.is_closed}
        )

    def _changed(self, catalogue: Catalogue) -> list[Entry]:
        if self.action == "add":
            return [] if catalogue.find(self.protocol) else [Entry(protocol=self.protocol)]
        entry = _standing(catalogue, self.protocol)
        if self.action in ("retire", "restore"):
            return [_with(entry, retired=self.action == "retire")]
        if not self.to:
            raise InputError(f"to: name the protocol to {self.action} it to")
        if self.action == "merge":
            if (target := _standing(catalogue, self.to)).protocol == entry.protocol:
                raise InputError("a protocol cannot be merged into itself")
            return [_with(entry, replaced_by=target.protocol), target]
        if (taken := catalogue.current(self.to)) and taken is not entry:
            raise InputError("another protocol has that name: merge them instead")
        # The old name stays, so that its precedents count for the new. If only the letter case
        # differs, the second entry takes the place of the first.
        return [_with(entry, replaced_by=self.to, code=""), _with(entry, protocol=self.to)]


def edited(catalogue: Catalogue, edits: Iterable[Edit]) -> Catalogue:
    """An edit that a later file has made senseless is passed over."""
    for edit in edits:
        with suppress(InputError):
            catalogue = edit.applied(catalogue)
    return catalogue


def _standing(catalogue: Catalogue, name: str) -> Entry:
    return catalogue.current(name) or Entry(protocol=catalogue.spelling(name))


def _with(entry: Entry, **changes: Any) -> Entry:
    return Entry(**entry.model_dump() | changes)
