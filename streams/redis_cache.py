"""The embedding cache that workers share. Without Redis, they just embed for themselves."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from redis import Redis, RedisError

from protocall.domain.settings import Settings


class RedisCache:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis, self._prefix = redis, f"{settings.prefix}:vector:1:".encode()
        self._keep = timedelta(days=settings.retention.vector_days)

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        try:
            found = self._redis.mget([self._prefix + key for key in keys])
        except RedisError:
            return [None] * len(keys)
        return [each if isinstance(each, bytes) else None for each in found]

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with suppress(RedisError), self._redis.pipeline(transaction=False) as pipeline:
            for key, vector in vectors.items():
                pipeline.set(self._prefix + key, vector, px=self._keep)
            pipeline.execute()

    def drop(self, keys: Sequence[bytes]) -> None:
        if keys:
            self._redis.delete(*(self._prefix + key for key in keys))
