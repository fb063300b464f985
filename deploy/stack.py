"""The local stack: real Kafka and Redis on free loopback ports."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from protocall.deploy import kafka, valkey
from protocall.deploy.process import LOOPBACK, Server, free_ports, serve
from protocall.domain.errors import ServiceError
from protocall.domain.settings import Settings


@dataclass(frozen=True)
class Stack:
    kafka: str
    redis: str
    servers: tuple[Server, ...]
    data: Path

    def applied_to(self, settings: Settings) -> Settings:
        return settings.changed(kafka=self.kafka, redis=self.redis, replicas=1, data=self.data)

    def check(self) -> None:
        for server in self.servers:
            server.check()


@contextmanager
def local_stack(data: Path | None = None) -> Iterator[Stack]:
    """Start the servers, and stop them on the way out. Without `data`, nothing is kept."""
    with ExitStack() as exits:
        if data is None:
            data = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="protocall-")))
        folder = data.resolve() / "services"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            exits.enter_context(FileLock(folder / "lock", blocking=False))
        except Timeout:
            raise ServiceError(f"Another stack is using {data}. Stop it first.") from None
        broker_port, controller_port, redis_port = free_ports(3)
        password = secrets.token_hex(16)
        redis_command = valkey.command(folder / "redis", redis_port, password)
        redis = exits.enter_context(serve("Redis", redis_command, folder / "redis.log"))
        kafka_command = kafka.command(folder / "kafka", broker_port, controller_port)
        broker = exits.enter_context(serve("Kafka", kafka_command, folder / "kafka.log"))
        redis.wait_for(valkey.READY)
        broker.wait_for(kafka.READY)
        yield Stack(
            kafka=f"{LOOPBACK}:{broker_port}",
            redis=f"redis://:{password}@{LOOPBACK}:{redis_port}/0",
            servers=(redis, broker),
            data=data,
        )


@contextmanager
def services(settings: Settings) -> Iterator[Settings]:
    """The servers that the settings name, with throwaway local ones for any that they do not."""
    if settings.kafka and settings.redis:
        yield settings
        return
    with local_stack() as stack:
        yield settings.changed(redis=stack.redis) if settings.kafka else stack.applied_to(settings)
