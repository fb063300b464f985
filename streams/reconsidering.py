"""After a correction, finds the open orders that would now get another suggestion."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from protocall.domain.orders import Case
from protocall.indexing.classifier import Classifier
from protocall.indexing.wording import by_shared_wording
from protocall.streams.cluster import Cluster
from protocall.streams.events import Event
from protocall.streams.order_state import OrderState
from protocall.streams.owner import Owner
from protocall.streams.replica import Replica

STRIDE = 200


class Reconsiderer:
    def __init__(self, cluster: Cluster, owner: Owner, replica: Replica) -> None:
        self._cluster, self._owner, self._replica = cluster, owner, replica
        self._pending: list[Case] = []

    async def run(self, partitions: Sequence[int]) -> None:
        learning = self._replica.learning
        if learning.corrected and partitions:
            self._pending = await self._replica.call(
                lambda _: learning.take_corrected(self._pending)
            )
        if self._pending and partitions:
            await self._reconsider(self._pending, await self._owner.open_cases(partitions))
            # Only now, so that after a failure they are tried again.
            self._pending = []

    async def _reconsider(self, corrected: list[Case], cases: dict[str, Case]) -> None:
        """Work outwards from the corrections, until a whole stride of orders is unaffected."""
        ranked = await asyncio.to_thread(by_shared_wording, cases, corrected)
        for start in range(0, len(ranked), STRIDE):
            states = await self._owner.states(ranked[start : start + STRIDE])
            if not (affected := await self._replica.call(partial(_affected, states))):
                return
            now = datetime.now(UTC)
            await self._cluster.publish(
                Event(order_id=each, at=now, request="reconsider").outgoing() for each in affected
            )


def _affected(states: list[OrderState], classifier: Classifier) -> list[str]:
    asked = [(state, state.order) for state in states if state.order and state.is_open]
    answers = classifier.suggest([order for _, order in asked])
    pairs = zip(asked, answers, strict=True)
    return [state.order_id for (state, _), answer in pairs if state.is_outdated_by(answer)]
