"""Connections to Redis."""

import redis
import redis.asyncio

from protocall.domain.errors import SettingsError, UnreachableError
from protocall.domain.settings import Settings

TIMEOUT_SECONDS = 5


def blocking_redis(settings: Settings) -> redis.Redis:
    try:
        client = redis.Redis.from_url(_url(settings), socket_timeout=TIMEOUT_SECONDS)
        client.ping()
    except SettingsError:
        raise
    except ValueError:
        # Not its message, which may quote a part of the password.
        raise SettingsError("PROTOCALL_REDIS is no URL. Percent-encode its password.") from None
    except redis.RedisError as error:
        raise UnreachableError(
            f"Redis at PROTOCALL_REDIS cannot be used ({error}). Check that it is running, and the "
            "URL's password and certificates."
        ) from None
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
