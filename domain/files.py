"""Writing a file whole or not at all."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The new file is readable only by its owner, and a failure leaves the old one as it was."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Of writers that were killed. One that is at work has written within the last minute."""
    for each in path.parent.glob(f".{path.name}.*"):
        with suppress(FileNotFoundError):
            if each.stat().st_mtime < time.time() - 60:
                each.unlink()
