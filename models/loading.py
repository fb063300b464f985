"""Loads encoders and chains, importing their libraries only then. An encoder is loaded once."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from protocall.domain.views import Pooling, View
from protocall.models.encoder import Encoder
from protocall.models.extras import needing_llm
from protocall.models.hub import ModelFiles
from protocall.models.lexical import KINDS, LexicalEncoder
from protocall.models.quantising import is_faster_here

if TYPE_CHECKING:
    from protocall.models.chain import Chain

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2.
MINILM = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")


def load_encoder(view: View, device: str | None = None, quantise: bool = False) -> Encoder:
    if view.encoder in KINDS:
        return LexicalEncoder(view.encoder)
    if view.encoder == "minilm":
        dtype = "int8" if quantise and is_faster_here() else "float32"
        return _neural(*MINILM, "onnx", view.pooling or "mean", view.max_tokens or 256, dtype)
    return _neural(
        view.encoder, view.revision, view.runtime, view.pooling, view.max_tokens, view.dtype, device
    )


@cache
def _neural(
    model: str,
    revision: str | None,
    runtime: str,
    pooling: Pooling | None,
    max_tokens: int | None,
    dtype: str = "float32",
    device: str | None = None,
) -> Encoder:
    files = ModelFiles(model, revision)
    with files.loading():
        if runtime == "onnx":
            from protocall.models.onnx import OnnxEncoder

            encoder = OnnxEncoder(files, pooling, max_tokens, dtype)
            if (model, revision) == MINILM:
                # Its dimensions are all of a size. In other models, a few would drown the rest.
                encoder.stored_as, encoder.identity = "i1", f"{encoder.identity}:bytes"
            return encoder
        from protocall.models.transformer import TransformerEncoder

        return TransformerEncoder(files, pooling, max_tokens, dtype, device)


def load_chain(folder: Path, device: str | None = None) -> "Chain":
    with needing_llm("A chain"):
        from protocall.models.chain import Chain
    return Chain(folder, device)
