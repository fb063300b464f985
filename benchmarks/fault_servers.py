"""Kafka's brokers and Redis, each of which can be killed, frozen and started again."""

import secrets
import uuid
from contextlib import ExitStack
from pathlib import Path

import psutil

from protocall.deploy import kafka, valkey
from protocall.deploy.process import LOOPBACK, Server, free_ports, serve


class Servers:
    def __init__(self, folder: Path, exits: ExitStack, brokers: int) -> None:
        self._folder, self._exits = folder, exits
        redis, *ports = free_ports(1 + 2 * brokers)
        nodes = dict(enumerate(zip(ports[::2], ports[1::2], strict=True), 1))
        password, cluster_id = secrets.token_hex(8), uuid.uuid4()
        self.kafka = ",".join(f"{LOOPBACK}:{port}" for port, _ in nodes.values())
        self.redis = f"redis://:{password}@{LOOPBACK}:{redis}"
        self.brokers = {f"kafka-{node}": node for node in nodes}
        self._commands = {
            "redis": (valkey.command(folder / "redis", redis, password), valkey.READY)
        }
        voters = ",".join(f"{node}@{LOOPBACK}:{port}" for node, (_, port) in nodes.items())
        for name, node in self.brokers.items():
            more = {
                "node.id": node,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": brokers,
            }
            command = kafka.command(folder / name, *nodes[node], more, cluster_id=cluster_id)
            self._commands[name] = command, kafka.READY
        self._running: dict[str, Server] = {}
        self.start(*self._commands)

    def start(self, *names: str) -> None:
        """Together, since no broker is ready until most of them run."""
        for name in names:
            log = self._folder / f"{name}-{secrets.token_hex(2)}.txt"
            server = serve(name, self._commands[name][0], log)
            self._running[name] = self._exits.enter_context(server)
        for name in names:
            self._running[name].wait_for(self._commands[name][1])
            # The last of several brokers would wait in vain for the others to let it stop.
            self._exits.callback(self.kill, name)

    def kill(self, *names: str) -> None:
        for name in self._running.keys() & set(names):
            self._process(name).kill()
            self._running.pop(name).process.wait()

    def freeze(self, name: str) -> None:
        """As when its machine loses power: connections stay open, and nothing answers."""
        self._process(name).suspend()

    def thaw(self, name: str) -> None:
        self._process(name).resume()

    def _process(self, name: str) -> psutil.Process:
        return psutil.Process(self._running[name].process.pid).children()[0]
