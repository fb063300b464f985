"""A Hugging Face model and its tokenizer, on a GPU when there is one."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from protocall.models.hub import ModelFiles


def pick_device(name: str | None) -> torch.device:
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


class Pretrained:
    def __init__(
        self, files: ModelFiles, device: torch.device, dtype: str, four_bit: bool = False
    ) -> None:
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        # On an H100, cuDNN's attention gave NaN in bfloat16 training, and recompiled per length.
        torch.backends.cuda.enable_cudnn_sdp(False)
        options: dict[str, Any] = {}
        self._tokenizer = files.load(transformers.AutoTokenizer)
        if four_bit:
            options["device_map"] = {"": device}
            options["quantization_config"] = transformers.BitsAndBytesConfig(  # type: ignore[no-untyped-call]
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
            )
        model = files.load(transformers.AutoModel, dtype=dtype, **options)
        config = model.config
        self.model: Any = (model.get_encoder() if config.is_encoder_decoder else model).eval()
        self.model.config.use_cache = False
        if not four_bit:
            self.model.to(device)
        positions = getattr(config, "max_position_embeddings", 2**20)
        self.most_tokens: int = min(self._tokenizer.model_max_length, positions)
        # BERT and its kin are listed as causal models too, but they are also listed as masked.
        self.causal = (
            config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            and config.model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
            and not config.is_encoder_decoder
        )

    def tokenise(self, texts: Sequence[str], special_tokens: bool) -> list[list[int]]:
        found = self._tokenizer(list(texts), add_special_tokens=special_tokens, verbose=False)
        return list(found["input_ids"])
