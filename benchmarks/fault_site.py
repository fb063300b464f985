"""A site whose every process can be killed and started again."""

import asyncio
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from running import PROTOCALL, Site

from protocall.deploy import kafka, valkey
from protocall.deploy.process import free_ports, serve
from protocall.domain.views import PRESETS

# Light enough for three workers on two cores.
LIGHT_VIEWS = [view.model_dump() for view in PRESETS["default"][:5]]
EARLY_ACK = [sys.executable, str(Path(__file__).with_name("early_ack.py"))]


class Breakable(Site):
    def __init__(self, folder: Path, exits: ExitStack, sabotaged: bool, **settings: object) -> None:
        broker, controller, redis, self.http, self._mllp = free_ports(5)
        password = secrets.token_hex(8)
        addresses = f"127.0.0.1:{broker}", f"redis://:{password}@127.0.0.1:{redis}"
        super().__init__(*addresses, folder, exits, **settings)
        self._commands = {
            "kafka": (kafka.command(folder / "kafka", broker, controller), kafka.READY),
            "redis": (valkey.command(folder / "redis", redis, password), valkey.READY),
        }
        self._servers = {}
        self._worker_program = EARLY_ACK if sabotaged else PROTOCALL
        self.running: dict[str, Popen] = {}
        self._monitors: dict[str, int] = {}
        for name in self._commands:
            self.start_server(name)

    def environment(self, **more: object) -> dict[str, str]:
        return super().environment(**more) | {"OMP_NUM_THREADS": "1"}

    def start_server(self, name: str) -> None:
        command, ready = self._commands[name]
        log = self.folder / f"{name}-{secrets.token_hex(2)}.txt"
        self._servers[name] = self._exits.enter_context(serve(name, command, log))
        self._servers[name].wait_for(ready)

    def kill_server(self, name: str) -> None:
        tether = self._servers[name].process
        psutil.Process(tether.pid).children()[0].kill()
        tether.wait()

    @property
    def workers(self) -> list[str]:
        return sorted(name for name in self.running if name.startswith("worker"))

    def launch(self, name: str, **more: object) -> Popen:
        command, [self._monitors[name]] = name.partition("-")[0], free_ports(1)
        self.running[name] = self.start(
            command,
            self._worker_program if command == "worker" else PROTOCALL,
            data=name,
            monitor_port=self._monitors[name],
            gateway={"http_port": self.http, "mllp_port": self._mllp},
            **more,
        )
        return self.running[name]

    async def launch_ready(self, name: str) -> None:
        await asyncio.to_thread(self.ready, self.launch(name))

    async def end(self, name: str, signal: int) -> None:
        process = self.running.pop(name)
        process.send_signal(signal)
        await asyncio.to_thread(process.wait)

    async def metrics(self, name: str) -> dict[str, object]:
        """Each sample's value or, for the model, its labels. Empty if the process is too busy."""
        with suppress(httpx.HTTPError):
            async with httpx.AsyncClient(timeout=20) as http:
                text = (await http.get(f"http://127.0.0.1:{self._monitors[name]}/metrics")).text
            return {
                each.name: str(each.labels) if each.name.endswith("_info") else each.value
                for family in text_string_to_metric_families(text)
                for each in family.samples
            }
        return {}

    def async_client(self) -> httpx.AsyncClient:
        known = self.client(self.http)
        return httpx.AsyncClient(base_url=known.base_url, headers=known.headers, timeout=30)


@contextmanager
def breakable(folder: Path, sabotaged: bool = False, **settings: object) -> Iterator[Breakable]:
    with ExitStack() as exits:
        yield Breakable(folder, exits, sabotaged, **settings)
