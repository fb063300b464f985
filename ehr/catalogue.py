"""The catalogue file."""

from pathlib import Path

from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.errors import InputError
from protocall.ehr.table import Table

HEADERS = {
    "protocol": ["protocol", "protocol name", "name", "label"],
    "code": ["code", "protocol code"],
    "description": ["description"],
    "modality": ["modality"],
    "contrast": ["contrast", "iv contrast"],
    "retired": ["retired"],
    "replaced_by": ["replaced by"],
}


def read_catalogue(path: Path) -> Catalogue:
    """Any bad row is an error, because holds rest on this file."""
    table = Table(path, HEADERS, lambda field: f"Give one column the header {field!r}.")
    if "protocol" not in table.columns:
        raise table.missing("protocol", "protocol")
    entries = []
    for row in table:
        try:
            entries.append(Entry.parse(row.checked()))
        except InputError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
    if not entries:
        raise InputError(f"{path} lists no protocol.")
    try:
        return Catalogue.parse({"entries": sorted(entries, key=lambda entry: entry.protocol)})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
