"""The embedding cache that workers share. Without Redis, they just embed for themselves."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from redis import Redis, RedisError

KEEP_SECONDS = 7 * 24 * 3600


class RedisCache:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self._redis, self._prefix = redis, f"{prefix}:vector:1:".encode()

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        try:
            found = self._redis.mget([self._prefix + key for key in keys])
        except RedisError:
            return [None] * len(keys)
        return [each if isinstance(each, bytes) else None for each in found]

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with suppress(RedisError), self._redis.pipeline(transaction=False) as pipeline:
            for key, vector in vectors.items():
                pipeline.set(self._prefix + key, vector, ex=KEEP_SECONDS)
            pipeline.execute()
