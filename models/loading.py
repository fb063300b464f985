"""Loads encoders and chains, importing their libraries only then. An encoder is loaded once."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from protocall.domain.views import Pooling, View
from protocall.models.cache import CachedEncoder, MemoryCache, VectorCache
from protocall.models.encoder import Encoder
from protocall.models.extras import needing_llm
from protocall.models.hub import ModelFiles
from protocall.models.lexical import ANALYSERS, LexicalEncoder

if TYPE_CHECKING:
    from protocall.models.chain import Chain

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2.
MINILM = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")


_MEMORY = MemoryCache()


def load_encoder(
    view: View, device: str | None = None, shared: VectorCache | None = None
) -> Encoder:
    """A neural encoder looks in this process's cache, then in the shared one, before it runs."""
    encoder = uncached_encoder(view, device)
    if encoder.sparse:
        return encoder
    return CachedEncoder(CachedEncoder(encoder, shared) if shared else encoder, _MEMORY)


def uncached_encoder(view: View, device: str | None = None) -> Encoder:
    if view.encoder in ANALYSERS:
        return LexicalEncoder(view.encoder)
    if view.encoder == "minilm":
        return _neural(*MINILM, "onnx", view.pooling or "mean", view.max_tokens or 256)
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

            return OnnxEncoder(files, pooling, max_tokens)
        from protocall.models.transformer import TransformerEncoder

        return TransformerEncoder(files, pooling, max_tokens, dtype, device)


def load_chain(folder: Path, device: str | None = None) -> "Chain":
    with needing_llm("A chain"):
        from protocall.models.chain import Chain
    return Chain(folder, device)
