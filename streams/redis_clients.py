"""Connections to Redis."""

import redis
import redis.asyncio

from protocall.domain.errors import ServiceError, SettingsError
from protocall.domain.settings import Settings

TIMEOUT_SECONDS = 5


def blocking_redis(settings: Settings) -> redis.Redis:
    try:
        client = redis.Redis.from_url(_url(settings), socket_timeout=TIMEOUT_SECONDS)
        client.ping()
    except SettingsError:
        raise
    except (redis.RedisError, ValueError) as error:
        raise ServiceError(f"Redis at PROTOCALL_REDIS cannot be used: {error}") from None
    return client


def async_redis(settings: Settings) -> redis.asyncio.Redis:
    blocking_redis(settings).close()  # for its clear error
    # Many requests may be waiting at once. They queue for a connection, and do not fail.
    pool = redis.asyncio.BlockingConnectionPool.from_url(
        _url(settings), socket_timeout=TIMEOUT_SECONDS
    )
    return redis.asyncio.Redis.from_pool(pool)


def _url(settings: Settings) -> str:
    if not settings.redis:
        raise SettingsError("Set PROTOCALL_REDIS to a redis:// URL. `protocall up` starts one.")
    return settings.redis.get_secret_value()
