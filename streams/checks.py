"""What `status` asks of Kafka and Redis. Each finding that is wrong names its remedy."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from protocall.domain.errors import ProtocallError
from protocall.domain.settings import Settings
from protocall.streams import topics
from protocall.streams.cluster import Cluster, connect
from protocall.streams.progress import MOST_LAG
from protocall.streams.published import Published
from protocall.streams.redis_clients import blocking_redis
from protocall.streams.topics import Group, Topic

Configs = dict[Topic, dict[str, str]]


class Finding(NamedTuple):
    subject: str
    detail: str
    is_wrong: bool = False


async def check_services(settings: Settings) -> AsyncIterator[Finding]:
    try:
        blocking_redis(settings).close()
        yield Finding("Redis", "answers")
    except ProtocallError as error:
        yield Finding("Redis", str(error), True)
    try:
        async with connect(settings, create=False) as cluster:
            brokers = len((await cluster.admin.describe_cluster())["brokers"])
            tls = "with" if settings.kafka_security.tls else "without"
            yield Finding("Kafka", f"brokers: {brokers}, {tls} TLS")
            configs = await topics.configs(cluster.admin, settings.prefix)
            checks = _topics(cluster, configs), _copies(cluster, configs, brokers), _groups(cluster)
            for check in checks:
                async for finding in check:
                    yield finding
    except ProtocallError as error:
        yield Finding("Kafka", str(error), True)


async def _topics(cluster: Cluster, configs: Configs) -> AsyncIterator[Finding]:
    settings, sound = cluster.settings, True
    for topic, config in configs.items():
        wanted = topic.value.config(settings.retention)
        expires = "delete" in wanted["cleanup.policy"]
        names = ["cleanup.policy", "retention.ms" if expires else "max.compaction.lag.ms"]
        if changes := [f"{name}={wanted[name]}" for name in names if config[name] != wanted[name]]:
            sound = False
            remedy = f"Set {' and '.join(changes)} on it, or change the table `retention`."
            yield Finding(cluster.name(topic), f"is not kept as the settings say. {remedy}", True)
    if sound:
        yield Finding("Topics", "are kept as the settings say")
    parts = cluster.partitions(Topic.REJECTS)
    count = sum((await cluster.ends(parts)).values()) - sum((await cluster.starts(parts)).values())
    yield Finding("Rejects", f"{count}. `protocall rejects` lists them")


async def _copies(cluster: Cluster, configs: Configs, brokers: int) -> AsyncIterator[Finding]:
    risk = "can lose what it has accepted with one disk"
    described = await cluster.admin.describe_topics(list(map(cluster.name, configs)))
    partitions = {each["topic"]: each["partitions"] for each in described}
    for topic, config in configs.items():
        name = cluster.name(topic)
        replicas = min(len(each["replicas"]) for each in partitions[name])
        if replicas == 1 < (cluster.settings.replicas or brokers):
            yield Finding(name, f"{risk}. Add replicas with kafka-reassign-partitions.", True)
        elif replicas > 2 and config["min.insync.replicas"] == "1":
            remedy = f"Set min.insync.replicas={topics.majority(replicas)} on it."
            yield Finding(name, f"{risk}. {remedy}", True)


async def _groups(cluster: Cluster) -> AsyncIterator[Finding]:
    needed = {Group.WORKERS: "worker"}
    if (await Published.read(cluster)).promotions.live:
        needed[Group.CHAINS] = "chain"
    if cluster.settings.gateway.ris:
        needed[Group.RIS] = "gateway"
    for group, command in needed.items():
        name = group.named(cluster.settings.prefix)
        [response] = await cluster.admin.describe_consumer_groups([name])
        members = len(response.groups[0][5])
        places = await cluster.places(name, cluster.partitions(*group.reads))
        lag = sum(end - done for done, end in places.values())
        remedy = ""
        if not members:
            remedy = f". Start `protocall {command}`, and read its log if it stops."
        elif lag > MOST_LAG:
            remedy = ". If that does not fall, look for retries in the logs, or start more."
        yield Finding(name, f"{members} running, {lag} messages behind{remedy}", bool(remedy))
