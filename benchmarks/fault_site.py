"""A site whose every process can be killed and started again."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen

import httpx
from fault_servers import Servers
from prometheus_client.parser import text_string_to_metric_families
from running import PROTOCALL, Site

from protocall.deploy.process import free_ports
from protocall.domain.views import PRESETS

# Light enough for three workers on two cores.
LIGHT_VIEWS = [view.model_dump() for view in PRESETS["default"][:5]]
EARLY_ACK = [sys.executable, str(Path(__file__).with_name("early_ack.py"))]


class Breakable(Site):
    def __init__(
        self, folder: Path, exits: ExitStack, sabotaged: bool, brokers: int, **settings: object
    ) -> None:
        self.servers = Servers(folder, exits, brokers)
        super().__init__(self.servers.kafka, self.servers.redis, folder, exits, **settings)
        self.http, self._mllp = free_ports(2)
        self._worker_program = EARLY_ACK if sabotaged else PROTOCALL
        self.running: dict[str, Popen] = {}
        self._monitors: dict[str, int] = {}

    def environment(self, **more: object) -> dict[str, str]:
        return super().environment(**more) | {"OMP_NUM_THREADS": "1"}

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
def breakable(
    folder: Path, sabotaged: bool = False, brokers: int = 1, **settings: object
) -> Iterator[Breakable]:
    with ExitStack() as exits:
        yield Breakable(folder, exits, sabotaged, brokers, **settings)
