"""A classifier on disk: one zip of JSON and safetensors, in a folder, replaced atomically."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from protocall.domain.catalogue import Catalogue
from protocall.domain.errors import FormatError
from protocall.domain.files import replacing
from protocall.domain.orders import Case
from protocall.domain.precedents import Precedent
from protocall.domain.records import Stored
from protocall.indexing.embeddings import Embeddings
from protocall.indexing.parameters import Parameters
from protocall.models.encoder import Array

FILE = "snapshot.zip"


class Manifest(Stored):
    settings: dict[str, Any]
    catalogue: Catalogue
    encoders: dict[str, str]
    """Each neural view's encoder. Vectors from another version of it are not reused."""
    cases: list[Case]


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    precedents: list[Precedent]
    parameters: Parameters
    vectors: dict[str, Array]

    def restore(self, embeddings: Embeddings) -> None:
        name = embeddings.view.name
        if self.manifest.encoders.get(name) == embeddings.encoder.identity:
            embeddings.restore(_texts(embeddings, self.manifest.cases), self.vectors[name])


def write(
    folder: Path,
    settings: dict[str, Any],
    catalogue: Catalogue,
    precedents: list[Precedent],
    parameters: Parameters,
    embeddings: Iterable[Embeddings],
    cases: list[Case],
) -> None:
    neural = {each.view.name: each for each in embeddings if not each.encoder.sparse}
    encoders = {name: each.encoder.identity for name, each in neural.items()}
    manifest = Manifest(settings=settings, catalogue=catalogue, encoders=encoders, cases=cases)
    vectors = {name: np.asarray(each.of(_texts(each, cases))) for name, each in neural.items()}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(folder / FILE) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("manifest.json", manifest.json_bytes())
        archive.writestr("parameters.json", parameters.json_bytes())
        archive.writestr("precedents.jsonl", b"\n".join(each.json_bytes() for each in precedents))
        archive.writestr("vectors.safetensors", safetensors.numpy.save(vectors))


def read(folder: Path) -> Snapshot:
    try:
        with zipfile.ZipFile(folder / FILE) as archive:
            return Snapshot(
                Manifest.read(archive.read("manifest.json")),
                list(map(Precedent.read, archive.read("precedents.jsonl").splitlines())),
                Parameters.read(archive.read("parameters.json")),
                safetensors.numpy.load(archive.read("vectors.safetensors")),
            )
    except (FileNotFoundError, NotADirectoryError):
        raise FormatError(f"{folder} is not a snapshot: it has no {FILE}.") from None
    except (zipfile.BadZipFile, KeyError, EOFError, NotImplementedError) as error:
        raise FormatError(f"The snapshot in {folder} is damaged: {error}") from None


def _texts(embeddings: Embeddings, cases: list[Case]) -> list[str]:
    return [text for text in dict.fromkeys(embeddings.view.render(cases)) if text]
