"""Any Hugging Face encoder or decoder as a view's encoder."""

from collections.abc import Sequence

import numpy as np
import torch

from protocall.domain.views import Pooling
from protocall.models.encoder import Array
from protocall.models.hub import ModelFiles
from protocall.models.neural import DEFAULT_WINDOW, NeuralEncoder
from protocall.models.pooling import pool
from protocall.models.pretrained import Pretrained, pick_device


class TransformerEncoder(NeuralEncoder):
    def __init__(
        self,
        files: ModelFiles,
        pooling: Pooling | None,
        max_tokens: int | None,
        dtype: str,
        device: str | None,
    ) -> None:
        self.device = pick_device(device)
        self._pretrained = pretrained = Pretrained(files, self.device, dtype)
        # Only a decoder's last token has seen the whole text.
        self.pooling = (
            pooling or files.trained_pooling() or ("last" if pretrained.causal else "mean")
        )
        limit = pretrained.most_tokens
        max_tokens = min(max_tokens or files.trained_window() or DEFAULT_WINDOW, limit)
        if self.device.type != "cpu" and limit >= max_tokens + -max_tokens % 16:
            self.pad_to, self.batch_tokens = 16, 16_384
        super().__init__(max_tokens)
        self.identity = f"transformers:{files.version()}:{self.pooling}:{max_tokens}:{dtype}"

    def _tokenise(self, texts: Sequence[str], special_tokens: bool) -> list[list[int]]:
        return self._pretrained.tokenise(texts, special_tokens)

    @torch.inference_mode()
    def _pooled(self, tokens: Array, mask: Array) -> Array:
        ids, attention = (torch.from_numpy(each).to(self.device) for each in (tokens, mask))
        states = self._pretrained.model(input_ids=ids, attention_mask=attention).last_hidden_state
        return np.asarray(pool(states.float(), attention, self.pooling).cpu())
