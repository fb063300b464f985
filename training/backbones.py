"""Pins each backbone to a version, and chooses its precision."""

from pathlib import Path

import torch
import transformers

from protocall.domain.training import TrainingSettings
from protocall.models.chain_format import BackboneSpec
from protocall.models.hub import ModelFiles

LARGE = 3e9


def pinned(model: str, settings: TrainingSettings, device: torch.device) -> BackboneSpec:
    model = str(Path(model).resolve()) if Path(model).is_dir() else model
    files = ModelFiles(model, None)
    with files.loading():
        four_bit = settings.four_bit
        if four_bit is None:
            four_bit = device.type == "cuda" and _size(files) > LARGE
        return BackboneSpec(model=model, version=files.version(), four_bit=four_bit)


def _size(files: ModelFiles) -> int:
    config = files.load(transformers.AutoConfig)
    with torch.device("meta"):
        return int(transformers.AutoModel.from_config(config).num_parameters())  # type: ignore[no-untyped-call]
