"""Learners: a LoRA adapter and a head each, over a backbone that they share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peft
import safetensors.torch
import torch
from transformers.pytorch_utils import Conv1D

from protocall.domain.errors import ModelError
from protocall.domain.training import TrainingSettings
from protocall.models.chain_format import BackboneSpec
from protocall.models.encoder import Array
from protocall.models.hub import ModelFiles
from protocall.models.pooling import pool
from protocall.models.pretrained import Pretrained
from protocall.models.prompts import Prompt, Prompter


class Backbone:
    def __init__(
        self, spec: BackboneSpec, settings: TrainingSettings, instruction: str, device: torch.device
    ) -> None:
        files = ModelFiles(spec.model, None if Path(spec.model).is_dir() else spec.version)
        with files.loading():
            pretrained = Pretrained(
                files, device, "bfloat16" if spec.four_bit else "float32", spec.four_bit
            )
            if files.version() != spec.version:
                raise ModelError(
                    f"The backbone in {spec.model} has changed since the chain was trained."
                )
        self.spec, self.device, self.causal = spec, device, pretrained.causal
        self.model, self.width = pretrained.model, pretrained.model.config.hidden_size
        self.prompter = Prompter(
            pretrained.tokenise, instruction, min(settings.max_tokens, pretrained.most_tokens)
        )
        layers = {
            name: layer
            for name, layer in self.model.named_modules()
            if isinstance(layer, torch.nn.Linear | Conv1D) and "pooler" not in name
        }
        self._lora: dict[str, Any] = {
            "r": settings.lora_rank,
            "lora_alpha": settings.lora_rank,
            "target_modules": list(layers),
            "fan_in_fan_out": any(isinstance(layer, Conv1D) for layer in layers.values()),
        }
        self._adapters = 0

    def new_adapter(self) -> str:
        name, config = f"adapter{self._adapters}", peft.LoraConfig(**self._lora)
        if self._adapters:
            self.model.add_adapter(name, config)
        else:
            self.model = peft.get_peft_model(self.model, config, name)
        self._adapters += 1
        return name


class Learner(torch.nn.Module):
    """Its head has one output per known label, so it can give no other answer."""

    def __init__(self, backbone: Backbone, labels: int) -> None:
        super().__init__()
        self.backbone, self.adapter = backbone, backbone.new_adapter()
        self.body = backbone.model
        self.head = torch.nn.Linear(backbone.width, labels, device=backbone.device)
        torch.nn.init.zeros_(self.head.weight)
        self.activate()

    def activate(self) -> None:
        if self.body.active_adapter != self.adapter:
            self.body.set_adapter(self.adapter)

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        states = self.body(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
        pooled = pool(states, mask, "last") if self.backbone.causal else pool(states, text, "mean")
        # Backbones differ a hundredfold in scale, and one learning rate has to suit them all.
        return torch.as_tensor(self.head(torch.nn.functional.layer_norm(pooled, pooled.shape[1:])))

    def tensors(self, prompts: Sequence[Prompt]) -> list[torch.Tensor]:
        arrays = np.zeros((3, len(prompts), max(len(each.tokens) for each in prompts)), np.int64)
        for row, (tokens, text) in enumerate(prompts):
            arrays[0, row, : len(tokens)], arrays[1, row, : len(tokens)] = tokens, 1
            arrays[2, row, text.start : max(text.stop, text.start + 1)] = 1
        return list(torch.from_numpy(arrays).to(self.backbone.device))

    def answer(self, prompts: Sequence[Prompt]) -> Array:
        """Each label's log probability."""
        self.activate()
        if self.training or self.body.training:
            self.eval()
        logs = np.zeros((len(prompts), self.head.out_features))
        with torch.no_grad():
            for rows in _by_length(prompts, 1024 if self.backbone.device.type == "cpu" else 16_384):
                scores = self(*self.tensors([prompts[row] for row in rows]))
                logs[rows] = scores.float().log_softmax(1).cpu().numpy()
        return logs

    def dump(self) -> bytes:
        state = peft.get_peft_model_state_dict(
            self.body, adapter_name=self.adapter, save_embedding_layers=False
        )
        return safetensors.torch.save(state | self.head.state_dict(prefix="head."))

    def restore(self, content: bytes) -> None:
        state = safetensors.torch.load(content)
        self.head.load_state_dict({name: state.pop(f"head.{name}") for name in ("weight", "bias")})
        peft.set_peft_model_state_dict(self.body, state, self.adapter)


def _by_length(prompts: Sequence[Prompt], tokens: int) -> Iterator[list[int]]:
    rows = sorted(range(len(prompts)), key=lambda row: len(prompts[row].tokens))
    while rows:
        count = max(1, tokens // len(prompts[rows[-1]].tokens))
        yield rows[-count:]
        del rows[-count:]
