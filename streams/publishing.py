"""Publishes a site's own history, catalogue and chains, and reads them back."""

from collections.abc import Sequence

from tqdm import tqdm

from protocall.domain.catalogue import Catalogue
from protocall.domain.chain import Promotions
from protocall.domain.precedents import Precedent
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.topics import CATALOGUE, PROMOTIONS, Topic

BATCH = 1000


async def _latest(cluster: Cluster, key: str) -> bytes:
    records = cluster.everything(Topic.PARAMETERS)
    versions = [record.value async for record in records if record.key == key.encode()]
    return bytes(versions[-1]) if versions and versions[-1] else b"{}"


async def published_promotions(cluster: Cluster) -> Promotions:
    return Promotions.read(await _latest(cluster, PROMOTIONS))


async def publish_promotions(cluster: Cluster, promotions: Promotions) -> None:
    await cluster.publish([Outgoing(Topic.PARAMETERS, PROMOTIONS, promotions)])


async def published_catalogue(cluster: Cluster) -> Catalogue:
    return Catalogue.read(await _latest(cluster, CATALOGUE))


async def publish_catalogue(cluster: Cluster, catalogue: Catalogue) -> None:
    if catalogue != await published_catalogue(cluster):
        await cluster.publish([Outgoing(Topic.PARAMETERS, CATALOGUE, catalogue)])


async def published_precedents(cluster: Cluster) -> dict[str, Precedent]:
    """The standing record of each order, retractions included."""
    standing: dict[str, Precedent] = {}
    async for record in cluster.everything(Topic.PRECEDENTS):
        if record.value is None:
            standing.pop(record.key.decode(), None)
        elif (found := Precedent.read(record.value)).outranks(standing.get(found.order_id)):
            standing[found.order_id] = found
    return standing


async def publish_history(cluster: Cluster, history: Sequence[Precedent]) -> int:
    """Return how many were news. Compaction keeps the last record, so only winners are sent."""
    standing = await published_precedents(cluster)
    news: dict[str, Precedent] = {}
    for row in history:
        precedent = row.model_copy(update={"imported": True})
        rival = news.get(row.order_id) or standing.get(row.order_id)
        if rival is None or precedent.when >= rival.when:
            news[row.order_id] = precedent
    fresh = [each for each in news.values() if each != standing.get(each.order_id)]
    with tqdm(total=len(fresh), desc="Publishing", unit=" rows", leave=False, delay=1) as bar:
        for start in range(0, len(fresh), BATCH):
            batch = fresh[start : start + BATCH]
            await cluster.publish(Outgoing(Topic.PRECEDENTS, each.order_id, each) for each in batch)
            bar.update(len(batch))
    return len(fresh)
