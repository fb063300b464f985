"""An encoder on ONNX Runtime, which needs no torch."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from protocall.domain.views import Pooling
from protocall.models.encoder import Array
from protocall.models.hub import ModelFiles
from protocall.models.neural import DEFAULT_WINDOW, NeuralEncoder
from protocall.models.pooling import pool
from protocall.models.quantising import quantised
from protocall.models.threads import CORES, THREADS, side_by_side


class OnnxEncoder(NeuralEncoder):
    batch_tokens = 512

    def __init__(
        self, files: ModelFiles, pooling: Pooling | None, max_tokens: int | None, dtype: str
    ) -> None:
        self._tokenizer = Tokenizer.from_file(str(files.path("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        options = onnxruntime.SessionOptions()
        # Batches side by side use cores better than threads within one batch do.
        options.intra_op_num_threads = CORES // THREADS
        # Spinning threads would take cores from the indices between batches.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        path = files.path("onnx/model.onnx")
        self._session = onnxruntime.InferenceSession(
            quantised(path) if dtype == "int8" else path,
            options,
            providers=["CPUExecutionProvider"],
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._pooling = pooling or files.trained_pooling() or "mean"
        max_tokens = max_tokens or files.trained_window() or DEFAULT_WINDOW
        super().__init__(max_tokens)
        self.identity = f"onnx:{files.version()}:{self._pooling}:{max_tokens}:{dtype}"

    def _tokenise(self, texts: Sequence[str], special_tokens: bool) -> list[list[int]]:
        found = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=special_tokens)
        return [encoding.ids for encoding in found]

    def _run_all(self, batches: list[list[list[int]]]) -> list[Array]:
        return side_by_side(self._run, batches)

    def _pooled(self, tokens: Array, mask: Array) -> Array:
        offered = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        states = self._session.run(None, {name: offered[name] for name in self._inputs})[0]
        return np.asarray(pool(states, mask.astype(np.float32), self._pooling))
