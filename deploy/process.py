"""A server process that logs to a file and never outlives its starter."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from protocall.domain.errors import ServiceError

LOOPBACK = "127.0.0.1"
START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    name: str
    log: Path
    process: subprocess.Popen[bytes]

    def check(self) -> None:
        """Raise if the server has stopped."""
        if self.process.poll() is not None:
            raise self._failure("stopped")

    def wait_for(self, line: str) -> None:
        """Return once the server has logged this text."""
        deadline = time.monotonic() + START_SECONDS
        while line.encode() not in self.log.read_bytes():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {START_SECONDS} s")
            time.sleep(0.05)

    def _failure(self, what: str) -> ServiceError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
        return ServiceError(f"{self.name} {what}. The end of {self.log}:\n{tail}")


@contextmanager
def serve(name: str, command: Sequence[str | Path], log: Path) -> Iterator[Server]:
    tether = Path(__file__).with_name("tether.py")
    with log.open("wb") as output:
        # A session of its own keeps Ctrl-C from the servers, so that they stop in our order.
        process = subprocess.Popen(
            [sys.executable, "-I", tether, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            umask=0o077,
        )
    try:
        yield Server(name, log, process)
    finally:
        process.communicate()


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
