"""A trained chain's folder: chain.json, and a safetensors file per learner."""

from functools import cached_property
from pathlib import Path

from protocall.domain.chain import Offer
from protocall.domain.errors import FormatError
from protocall.domain.records import Record, Stored, digest
from protocall.domain.training import TrainingSettings

MANIFEST = "chain.json"


class BackboneSpec(Record):
    model: str
    version: str
    four_bit: bool


class Link(Record):
    """A learner or, with no backbone, the retrieval classifier."""

    name: str
    backbone: BackboneSpec | None = None
    checksum: str = ""
    error: float = 0
    alpha: float = 0
    coefficients: list[float] = []
    """For the decision of the chain that ends at this link."""

    @property
    def file(self) -> str:
        return f"{self.name}.safetensors"


class Manifest(Stored):
    settings: TrainingSettings
    labels: list[str]
    instruction: str
    links: list[Link]
    unsure_below: float
    marks: list[str]
    """Of the precedents that the job was given."""

    @cached_property
    def offer(self) -> Offer:
        version = digest(self.json_bytes())
        return Offer(version=version, labels=self.labels, unsure_below=self.unsure_below)


def read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.read((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise FormatError(f"{folder} is not a trained chain: it has no {MANIFEST}.") from None
