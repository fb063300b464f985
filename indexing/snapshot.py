"""Snapshots: one zip, replaced atomically. A worker's holds only vectors, as Kafka has the rest."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import FormatError
from protocall.domain.files import remove_leftovers, replacing
from protocall.domain.precedents import Precedent
from protocall.domain.records import Stored
from protocall.indexing.embeddings import KEY_BYTES
from protocall.indexing.parameters import Parameters

FILE = "snapshot.zip"
MANIFEST = "manifest.json"
VECTORS = "vectors/"


class Manifest(Stored):
    settings: dict[str, Any] = {}
    catalogue: Catalogue = Catalogue()


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    precedents: Iterable[Precedent]
    parameters: Parameters
    vectors: Mapping[bytes, bytes]

    def write(self, folder: Path) -> None:
        with _writing(folder / FILE, self.manifest, self.vectors) as archive:
            archive.writestr("parameters.json", self.parameters.json_bytes())
            with archive.open("precedents.jsonl", "w", force_zip64=True) as file:
                file.writelines(each.json_bytes() + b"\n" for each in self.precedents)


@contextmanager
def opened(folder: Path) -> Iterator[Snapshot]:
    """Its precedents are read as they are asked for."""
    if not (folder / FILE).is_file():
        raise FormatError(f"{folder} is not a snapshot: it has no {FILE}.")
    with _reading(folder / FILE) as (archive, manifest), archive.open("precedents.jsonl") as lines:
        parameters = Parameters.read(archive.read("parameters.json"))
        yield Snapshot(manifest, map(Precedent.read, lines), parameters, _vectors(archive))


def write_vectors(path: Path, vectors: Mapping[bytes, bytes]) -> None:
    remove_leftovers(path)
    with _writing(path, Manifest(), vectors):
        pass


def read_vectors(path: Path) -> dict[bytes, bytes]:
    with _reading(path) as (archive, _):
        return _vectors(archive)


@contextmanager
def _writing(
    path: Path, manifest: Manifest, vectors: Mapping[bytes, bytes]
) -> Iterator[zipfile.ZipFile]:
    """Vectors of each size share a member, named for that size, each after its key."""
    by_size = defaultdict(list)
    for key, vector in vectors.items():
        by_size[len(vector)].append(key)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, manifest.json_bytes())
        for size, keys in by_size.items():
            with archive.open(f"{VECTORS}{size}", "w", force_zip64=True) as member:
                member.writelines(key + vectors[key] for key in keys)
        yield archive


@contextmanager
def _reading(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive, Manifest.read(archive.read(MANIFEST))
    except (zipfile.BadZipFile, KeyError, EOFError, NotImplementedError, UnicodeError) as error:
        raise FormatError(f"The snapshot {path} is damaged: {error}") from None


def _vectors(archive: zipfile.ZipFile) -> dict[bytes, bytes]:
    vectors = {}
    for name in archive.namelist():
        if (size := name.removeprefix(VECTORS)).isdecimal():
            step = KEY_BYTES + int(size)
            with archive.open(name) as member:
                while block := member.read(1024 * step):
                    for at in range(0, len(block), step):
                        vectors[block[at : at + KEY_BYTES]] = block[at + KEY_BYTES : at + step]
    return vectors
