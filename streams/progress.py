"""Whether a consumer is keeping up, falling behind, or has stopped without saying so."""

import time
from collections.abc import Mapping

from aiokafka import TopicPartition

STALL_SECONDS = 120
MOST_LAG = 1000
STALE_SECONDS = 15


class Progress:
    def __init__(self) -> None:
        self._moved: dict[TopicPartition, tuple[int, float]] = {}
        self._lag, self._checked = 0, -float("inf")

    def note(self, places: Mapping[TopicPartition, tuple[int, int]], is_retrying: bool) -> None:
        """Takes committed and end offsets. Retrying is no stall, since a restart cannot help."""
        now, before = time.monotonic(), self._moved
        was_blind = now - self._checked > STALE_SECONDS
        self._moved = {}
        for part, (done, end) in places.items():
            last = before.get(part)
            stuck = last and last[0] == done < end and not (is_retrying or was_blind)
            self._moved[part] = last if last and stuck else (done, now)
        self._lag, self._checked = sum(end - done for done, end in places.values()), now

    def stuck(self) -> list[TopicPartition]:
        return [part for part, (_, since) in self._moved.items() if since < self._checked]

    def stall(self) -> str:
        for part, (_, since) in self._moved.items():
            if self._checked - since > STALL_SECONDS:
                return f"{part.topic}[{part.partition}] has not moved for {STALL_SECONDS} s"
        return ""

    def unreadiness(self) -> str:
        if time.monotonic() - self._checked > STALE_SECONDS:
            return "Kafka does not answer"
        return f"{self._lag} messages behind" if self._lag > MOST_LAG else self.stall()
