"""Tells a RIS each settled or reopened protocol. Kafka's offsets make the retries last."""

import asyncio
import logging
import ssl
from collections.abc import Sequence
from contextlib import AsyncExitStack

from faust.types import TP, Message

from protocall.domain.assignments import Assignment
from protocall.domain.errors import InputError
from protocall.ehr import hl7_messages
from protocall.ehr.hl7_replies import assignment_message
from protocall.gateway.mllp import Frames, frame
from protocall.streams import metrics
from protocall.streams.batches import BatchAgents
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.events import Source
from protocall.streams.service import Service
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Group, Topic

log = logging.getLogger(__name__)
ANSWER_SECONDS = 30


class RisNotReadyError(ConnectionError):
    """It closed the connection or declined the message for now."""


class RisSender(Service):
    def __init__(self, cluster: Cluster, store: StateStore, exits: AsyncExitStack) -> None:
        exits.callback(self._hang_up)
        super().__init__(cluster, BatchAgents(cluster, Group.RIS), exits)
        self._agents.add("ris", [cluster.name(Topic.ASSIGNMENTS)], self._handle)
        self._settings = settings = cluster.settings.gateway
        self._tls = (
            ssl.create_default_context(cafile=settings.ris_authority)
            if settings.ris_authority
            else None
        )
        self._link: tuple[Frames, asyncio.StreamWriter] | None = None
        self._store = store
        self._told: dict[TP, int] = {}

    async def start(self) -> None:
        # A RIS that is connected today must not be sent last month's assignments.
        await self.cluster.start_group_at_end(self._agents.group, Topic.ASSIGNMENTS)
        await self._join()

    async def _handle(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if message.offset > self._told.get(message.tp, -1):
                assignment = Assignment.read(message.value or b"")
                # A worker that was frozen can publish an assignment after a later one.
                state = await self._store.peek(assignment.order.order_id)
                is_stale = state is not None and state.told > assignment.revision
                if not is_stale and not await self._tell(assignment):
                    metrics.REJECTS.labels("ris").inc()
                    source = Source.of(message)
                    log.warning("The RIS refused %s[%d] at offset %d", *dict(source).values())
                    reject = source.reject(
                        "the RIS answered AE: it cannot use this message", message.value or b""
                    )
                    await self.cluster.publish(
                        [Outgoing(Topic.REJECTS, assignment.order.order_id, reject)]
                    )
                self._told[message.tp] = message.offset

    async def _tell(self, assignment: Assignment) -> bool:
        """False if the RIS finds fault with it, which no retry would mend."""
        control, content = assignment_message(assignment, self._settings)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if not self._link:
                    reader, writer = await asyncio.open_connection(
                        *self._settings.ris_address, ssl=self._tls
                    )
                    self._link = Frames(reader), writer
                frames, writer = self._link
                writer.write(frame(content))
                while not (code := _answer_to(control, await frames.next())):
                    pass
            if code not in ("AA", "CA", "AE"):
                raise RisNotReadyError
        except BaseException:
            self._hang_up()
            raise
        return code != "AE"

    def _hang_up(self) -> None:
        if self._link:
            self._link[1].close()
            self._link = None


def _answer_to(control: str, reply: bytes | None) -> str:
    """The acknowledgement code, or "" if the reply is to another message."""
    try:
        segments = hl7_messages.Message(reply or b"").segments
    except InputError:
        raise RisNotReadyError from None
    return next(
        (s.part(1).upper() for s in segments if s.name == "MSA" and s.part(2) == control), ""
    )
