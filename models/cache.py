"""Caches of neural encoders' vectors, so that a text is embedded once."""

import threading
from collections.abc import Mapping, Sequence
from typing import Protocol

from cachetools import LRUCache

MEMORY_BYTES = 8 * 2**20


class VectorCache(Protocol):
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, vectors: Mapping[bytes, bytes]) -> None: ...

    def drop(self, keys: Sequence[bytes]) -> None: ...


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

    def drop(self, keys: Sequence[bytes]) -> None:
        with self._lock:
            for key in keys:
                self._vectors.pop(key, None)


PROCESS_CACHE = MemoryCache()
