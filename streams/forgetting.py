"""Removes an order's text from all that Protocall holds, through the owners of the orders."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import orjson

from protocall.domain.errors import ServiceError
from protocall.streams import topics
from protocall.streams.audit import AuditRecord, order_of
from protocall.streams.cluster import Cluster
from protocall.streams.events import Event
from protocall.streams.order_state import OrderState
from protocall.streams.state_store import is_void
from protocall.streams.topics import Group, Topic

PATIENCE_SECONDS = 60
FOR_EVER = 100 * 365 * topics.DAY_MS


@dataclass(frozen=True)
class Forgotten:
    quotes: int
    audit_records: int
    was_open: bool


async def is_known(cluster: Cluster, order_id: str) -> bool:
    async for record in cluster.everything(Topic.PRECEDENTS):
        if record.key == order_id.encode():
            return True
    return bool(await _audit_records(cluster, order_id))


async def forget(cluster: Cluster, order_id: str) -> Forgotten:
    """Safe to run again, and that finishes a run that was cut short."""
    now = datetime.now(UTC)
    await cluster.publish([Event(order_id=order_id, at=now, request="forget").outgoing()])
    # Twice: a batch that began before the first wait ended may still have quoted it.
    await _handled(cluster)
    await _handled(cluster)
    quoting: set[str] = set()
    while holders := await _holders(cluster, order_id):
        quoting |= holders
        await cluster.publish(
            Event(order_id=each, at=now, request="unquote", forgotten=order_id).outgoing()
            for each in holders
        )
        await _handled(cluster)
    records = await _audit_records(cluster, order_id)
    partition = cluster.partition_of(Topic.AUDIT, order_id).partition
    await cluster.publish(each.erased().outgoing(partition) for each in records)
    was_open = any(each.outcome == "forgotten" and each.suggestions for each in records)
    return Forgotten(len(quoting - {order_id}), len(records), was_open)


async def last_copies(cluster: Cluster) -> dict[Topic, datetime | None]:
    """When each topic will have dropped what it holds now, by its real settings. None is never."""
    found: dict[Topic, datetime | None] = {}
    for topic, config in (await topics.configs(cluster.admin, cluster.settings.prefix)).items():
        policy, waits = config["cleanup.policy"], []
        if "delete" in policy and int(config["retention.ms"]) >= 0:
            waits.append(int(config["retention.ms"]))
        if "compact" in policy and topic.value.keeps != "recent":
            waits.append(int(config["max.compaction.lag.ms"]))
        wait = min(waits, default=FOR_EVER) + int(config["segment.ms"])
        if topic is not Topic.PARAMETERS:
            found[topic] = (
                datetime.now(UTC) + timedelta(0, wait / 1000) if wait < FOR_EVER else None
            )
    return found


async def _handled(cluster: Cluster) -> None:
    """Return once the workers have committed every event that there is now."""
    partitions = cluster.partitions(Topic.EVENTS)
    group = Group.WORKERS.named(cluster.settings.prefix)
    ends, least, since = await cluster.ends(partitions), float("inf"), time.monotonic()
    while True:
        places = await cluster.places(group, partitions)
        if not (left := sum(max(0, ends[part] - done) for part, (done, _) in places.items())):
            return
        if left < least:
            least, since = left, time.monotonic()
        if time.monotonic() - since > PATIENCE_SECONDS:
            raise ServiceError("No worker is taking events. Start one, and run this again.")
        await asyncio.sleep(0.1)


async def _holders(cluster: Cluster, order_id: str) -> set[str]:
    """The orders whose state still holds its text: in a quote, or in the last batch's steps."""
    needle, holders = orjson.dumps(order_id), set()
    async for record in cluster.everything(Topic.STATE):
        if not is_void(record):
            holders.discard(key := record.key.decode())
            if needle in (record.value or b"") and _holds(OrderState.read(record.value), order_id):
                holders.add(key)
    return holders


def _holds(state: OrderState, order_id: str) -> bool:
    if state.order_id == order_id and any(step.event.request != "unquote" for step in state.outbox):
        return True
    suggestions = [state.suggestion, *(each for step in state.outbox for each in step.suggestions)]
    return any(cited.order_id == order_id for s in suggestions if s for cited in s.precedents)


async def _audit_records(cluster: Cluster, order_id: str) -> list[AuditRecord]:
    part, latest = cluster.partition_of(Topic.AUDIT, order_id), dict[bytes, bytes]()
    async for records, _ in cluster.read({part: 0}, await cluster.ends([part])):
        latest |= {each.key: each.value for each in records if order_of(each.key) == order_id}
    return list(map(AuditRecord.read, latest.values()))
