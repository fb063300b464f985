"""Every view's vectors, as its encoder gives them. Precedents' are kept, so a refit encodes none.

A vector's key is a hash of its text and its encoder's identity, so two models' never mix.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from protocall.domain.orders import Case
from protocall.domain.views import View
from protocall.models.cache import VectorCache
from protocall.models.encoder import Encoder, Vectors, unit

KEY_BYTES = 16
BLOCK = 2048
Wanted = dict[Encoder, dict[bytes, str]]


class Embeddings:
    def __init__(self, encoders: Mapping[View, Encoder], caches: Sequence[VectorCache]) -> None:
        self.encoders, self._caches = encoders, caches
        self.kept: dict[bytes, bytes] = {}

    def of(self, encoder: Encoder, texts: Sequence[str]) -> Vectors:
        """An order that lacks a view's fields has the empty text, and a zero vector."""
        if not encoder.stored_as:
            return encoder.encode(texts)
        keys = keys_of(encoder, texts)
        found = self._fetch(encoder, {k: text for k, text in zip(keys, texts, strict=True) if text})
        blank = np.zeros(encoder.dimension, encoder.stored_as).tobytes()
        stored = np.frombuffer(b"".join([found.get(k, blank) for k in keys]), encoder.stored_as)
        return unit(stored.reshape(len(keys), encoder.dimension).astype(np.float32))

    def warm(self, cases: Iterable[Case]) -> None:
        """Encode for all views at once, which makes larger batches."""
        for encoder, texts in self._wanted(cases):
            self._fetch(encoder, texts)

    def keep(self, cases: Iterable[Case]) -> None:
        for encoder, texts in self._wanted(cases):
            self.kept |= self._fetch(encoder, texts)

    def keep_only(self, cases: Iterable[Case]) -> None:
        kept: dict[bytes, bytes] = {}
        for encoder, texts in self._wanted(cases):
            kept |= self._fetch(encoder, texts)
        self.kept = kept

    def uncache(self, cases: Iterable[Case]) -> None:
        for _, texts in self._wanted(cases):
            for cache in self._caches:
                cache.drop(list(texts))

    def _wanted(self, cases: Iterable[Case]) -> Iterator[tuple[Encoder, dict[bytes, str]]]:
        remaining = iter(cases)
        while block := list(islice(remaining, BLOCK)):
            wanted: Wanted = defaultdict(dict)
            for view, encoder in self.encoders.items():
                if encoder.stored_as:
                    texts = [text for text in dict.fromkeys(view.render(block)) if text]
                    wanted[encoder].update(zip(keys_of(encoder, texts), texts, strict=True))
            yield from wanted.items()

    def _fetch(self, encoder: Encoder, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        found = {key: vector for key in texts if (vector := self.kept.get(key))}
        missed: list[tuple[VectorCache, list[bytes]]] = []
        for cache in self._caches:
            if keys := [key for key in texts if key not in found]:
                found |= {k: v for k, v in zip(keys, cache.get(keys), strict=True) if v}
                missed.append((cache, [key for key in keys if key not in found]))
        if keys := [key for key in texts if key not in found]:
            vectors = np.asarray(encoder.encode([texts[key] for key in keys]))
            if encoder.stored_as == "i1":
                vectors = np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True))
            found |= zip(keys, map(bytes, vectors.astype(encoder.stored_as)), strict=True)
        for cache, keys in missed:
            if keys:
                cache.put({key: found[key] for key in keys})
        return found


def keys_of(encoder: Encoder, texts: Iterable[str]) -> list[bytes]:
    return [
        hashlib.sha256(f"{encoder.identity}\n{text}".encode()).digest()[:KEY_BYTES]
        for text in texts
    ]
