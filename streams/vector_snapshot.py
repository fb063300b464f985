"""A worker's vectors on disk, so that a restart embeds only what is new. Losing them loses time."""

import asyncio
import logging
from pathlib import Path

from protocall.domain.errors import FormatError
from protocall.domain.settings import Settings
from protocall.indexing import snapshot
from protocall.streams import metrics
from protocall.streams.learning import Learning

log = logging.getLogger(__name__)
WORTH_SAVING = 0.02


def path_of(settings: Settings) -> Path:
    return settings.data / f"{settings.prefix}.vectors.zip"


class VectorSnapshot:
    def __init__(self, settings: Settings, learning: Learning) -> None:
        self._path, self._learning = path_of(settings), learning
        self._saved = self._purges = 0

    async def restore(self) -> None:
        try:
            vectors = await asyncio.to_thread(snapshot.read_vectors, self._path)
        except FileNotFoundError:
            return
        except (FormatError, OSError) as error:
            log.warning("The precedents will be embedded again. %s", error)
            metrics.SNAPSHOT_FAILURES.inc()
            return
        self._learning.live.embeddings.kept = vectors
        # It may hold a vector of text that was forgotten while this worker was down.
        self._purges = -1

    async def save(self) -> None:
        purges, kept = self._learning.purges, self._learning.live.embeddings.kept
        if purges == self._purges and abs(len(kept) - self._saved) <= WORTH_SAVING * self._saved:
            return
        try:
            await asyncio.to_thread(snapshot.write_vectors, self._path, kept.copy())
        except OSError as error:
            log.warning("%s cannot be written: %s", self._path, error.strerror)
            metrics.SNAPSHOT_FAILURES.inc()
            if purges != self._purges:
                self._path.unlink(missing_ok=True)
        else:
            self._saved = len(kept)
        self._purges = purges
