"""Caching of neural encoders' vectors, so that a text is embedded once."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from cachetools import LRUCache

from protocall.models.encoder import Encoder, Vectors

MEMORY_BYTES = 64 * 2**20


class VectorCache(Protocol):
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, vectors: Mapping[bytes, bytes]) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._vectors: LRUCache[bytes, bytes] = LRUCache(MEMORY_BYTES, getsizeof=len)
        self._lock = threading.Lock()

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._lock:
            return [self._vectors.get(key) for key in keys]

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._lock:
            self._vectors.update(vectors)


class CachedEncoder:
    sparse = False

    def __init__(self, encoder: Encoder, cache: VectorCache) -> None:
        self._encoder, self._cache = encoder, cache
        self.identity, self.dimension = encoder.identity, encoder.dimension

    def encode(self, texts: Sequence[str]) -> Vectors:
        keys = [hashlib.sha256(f"{self.identity}\n{text}".encode()).digest() for text in texts]
        cached = zip(keys, self._cache.get(keys) if keys else [], strict=True)
        found = {key: vector for key, vector in cached if vector}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        if missing:
            vectors = self._encoder.encode(list(missing.values())).astype("<f4")
            fresh = {key: vector.tobytes() for key, vector in zip(missing, vectors, strict=True)}
            self._cache.put(fresh)
            found |= fresh
        joined = b"".join(found[key] for key in keys)
        return np.frombuffer(joined, "<f4").reshape(len(keys), self.dimension)
