"""Protocall's services as processes, for benchmarks that go through Kafka."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from protocall import Settings
from protocall.deploy.process import free_ports

PROTOCALL = [sys.executable, "-m", "protocall"]


class Site:
    """One prefix on a stack, and the processes that were started for it."""

    def __init__(self, kafka: str, redis: str, folder: Path, exits: ExitStack, **more: object):
        self.folder, self._exits = folder, exits
        self.chosen = {"kafka": kafka, "redis": redis, "token": secrets.token_hex(16), **more}
        self.chosen.setdefault("prefix", f"benchmark-{secrets.token_hex(4)}")
        self.settings = Settings(**self.chosen)
        self.logs: dict[subprocess.Popen, Path] = {}

    def environment(self, **more: object) -> dict[str, str]:
        return os.environ | {
            f"PROTOCALL_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in (self.chosen | more).items()
        }

    def run(self, *arguments: object) -> str:
        command = [*PROTOCALL, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment(), cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def start(self, name: str, program: list[str] = PROTOCALL, **more: object) -> subprocess.Popen:
        log = self.folder / f"{len(self.logs):02}-{name}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*program, name],
                env=self.environment(**more),
                cwd=self.folder,
                stdout=file,
                stderr=file,
            )
        self.logs[process] = log
        self._exits.callback(process.wait)
        self._exits.callback(process.kill)
        return process

    def ready(self, process: subprocess.Popen) -> subprocess.Popen:
        while " ready" not in (text := self.logs[process].read_text()):
            if process.poll() is not None:
                raise RuntimeError(text)
            time.sleep(0.02)
        return process

    def gateway(self) -> tuple[httpx.Client, int]:
        """A client of a new gateway, and its MLLP port."""
        http, mllp = free_ports(2)
        self.ready(self.start("gateway", gateway={"http_port": http, "mllp_port": mllp}))
        return self.client(http), mllp

    def client(self, port: int) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.chosen['token']}"}
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=90)
        return self._exits.enter_context(client)


@contextmanager
def site(stack, **settings: object) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as exits:
        yield Site(stack.kafka, stack.redis, Path(folder), exits, **settings)
