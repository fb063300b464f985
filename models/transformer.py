"""Any Hugging Face encoder or decoder, on a GPU when there is one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto import modeling_auto

from protocall.domain.views import Pooling
from protocall.models.encoder import Array
from protocall.models.hub import ModelFiles
from protocall.models.neural import NeuralEncoder
from protocall.models.pooling import pool

DEFAULT_WINDOW = 512


class TransformerEncoder(NeuralEncoder):
    def __init__(
        self,
        files: ModelFiles,
        pooling: Pooling | None,
        max_tokens: int | None,
        dtype: str,
        device: str | None,
    ) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        source: dict[str, Any] = {"revision": files.revision, "trust_remote_code": False}
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(files.model, **source)
        model = transformers.AutoModel.from_pretrained(files.model, dtype=dtype, **source)
        config = model.config
        self._model = (model.get_encoder() if config.is_encoder_decoder else model).eval()
        self._model.to(self.device)
        self._model.config.use_cache = False
        # Only a decoder's last token has seen the whole text.
        self.pooling = pooling or files.trained_pooling() or ("last" if _causal(config) else "mean")
        limit = min(
            self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 1 << 20)
        )
        max_tokens = min(max_tokens or files.trained_window() or DEFAULT_WINDOW, limit)
        if self.device.type != "cpu" and limit >= max_tokens + -max_tokens % 16:
            self.pad_to, self.batch_tokens = 16, 16_384
        super().__init__(max_tokens)
        self.dimension = self._pooled(np.array([self._filler]), np.ones((1, 1), int)).shape[1]
        self.identity = f"transformers:{files.version()}:{self.pooling}:{max_tokens}:{dtype}"

    def _tokenise(self, texts: Sequence[str], special_tokens: bool) -> list[list[int]]:
        found = self._tokenizer(list(texts), add_special_tokens=special_tokens, verbose=False)
        return list(found["input_ids"])

    @torch.inference_mode()
    def _pooled(self, tokens: Array, mask: Array) -> Array:
        ids, attention = (torch.from_numpy(each).to(self.device) for each in (tokens, mask))
        states = self._model(input_ids=ids, attention_mask=attention).last_hidden_state.float()
        return np.asarray(pool(states, attention, self.pooling).cpu())


def _causal(config: Any) -> bool:
    """BERT and its kin are listed as causal models too, but they are also listed as masked."""
    return (
        config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and config.model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and not config.is_encoder_decoder
    )
