"""Publishes a site's own history, and reads the precedents back."""

from collections.abc import Iterable
from datetime import datetime

from tqdm import tqdm, trange

from protocall.domain.precedents import UNDATED, Precedent
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.topics import Topic

BATCH = 1000
BULK = ("bulk", b"1")
"""A header that lets workers learn a record in the background."""


async def published_precedents(cluster: Cluster) -> dict[str, Precedent]:
    """The standing record of each order, retractions included."""
    standing: dict[str, Precedent] = {}
    async for record in cluster.everything(Topic.PRECEDENTS):
        if record.value is None:
            standing.pop(record.key.decode(), None)
        elif (found := Precedent.read(record.value)).outranks(standing.get(found.order_id)):
            standing[found.order_id] = found
    return standing


async def publish_history(cluster: Cluster, history: Iterable[Precedent]) -> int:
    imported = (each.model_copy(update={"imported": True}) for each in history)
    return await publish_precedents(cluster, imported)


async def publish_precedents(cluster: Cluster, history: Iterable[Precedent]) -> int:
    """Return how many were news. Compaction keeps the last record, so only winners are sent."""
    # Bytes, not records, so that a million rows fit in memory.
    winners: dict[str, tuple[datetime, bytes]] = {}
    for row in tqdm(history, "Reading", unit=" rows", leave=False, delay=1):
        if row.when >= winners.get(row.order_id, (UNDATED,))[0]:
            winners[row.order_id] = row.when, row.json_bytes()
    known: set[str] = set()
    async for record in cluster.everything(Topic.PRECEDENTS):
        order_id = record.key.decode()
        known.discard(order_id)
        if record.value and (ours := winners.get(order_id)):
            theirs = None if ours[1] == record.value else Precedent.read(record.value)
            # No file brings back what was forgotten, whatever date it gives.
            if not theirs or theirs.when > ours[0] or theirs.forgotten:
                known.add(order_id)
    fresh = [order_id for order_id in winners if order_id not in known]
    for start in trange(
        0, len(fresh), BATCH, desc="Publishing", unit=" batches", leave=False, delay=1
    ):
        await cluster.publish(
            Outgoing(Topic.PRECEDENTS, each, winners[each][1], headers=[BULK])
            for each in fresh[start : start + BATCH]
        )
    return len(fresh)
