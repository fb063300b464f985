"""Kafka's brokers refusing a write, and going silent."""

import asyncio
import importlib
from contextlib import ExitStack, aclosing

import pytest
from aiokafka.admin import NewTopic
from aiokafka.cluster import ClusterMetadata
from aiokafka.errors import MessageSizeTooLargeError
from clients import PATIENCE, records
from helpers import ROOT, protocall

from protocall import Settings
from protocall.domain.errors import UnreachableError
from protocall.streams import producer, topics
from protocall.streams.cluster import Outgoing, administer, connect
from protocall.streams.topics import Topic

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as exits:
        patch.syspath_prepend(ROOT / "benchmarks")
        servers = importlib.import_module("fault_servers").Servers
        yield servers(tmp_path_factory.mktemp("brokers"), exits, 3)


async def create(settings, topic, replicas, **config):
    async with administer(settings) as admin:
        config = topic.value.config(settings.retention) | config
        new = NewTopic(topic.named(settings.prefix), 1, replicas, topic_configs=config)
        await admin.create_topics([new])


def test_a_write_that_a_broker_refuses_spoils_no_later_one(live):
    async def write():
        await create(live, Topic.REJECTS, 1, **{"max.message.bytes": "1000"})
        async with connect(live) as cluster:
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"before")])
            with pytest.raises(MessageSizeTooLargeError):
                await cluster.publish([Outgoing(Topic.REJECTS, "k", bytes(2000))])
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"after")])

    asyncio.run(write())
    assert [each.value for each in records(live, Topic.REJECTS)] == [b"before", b"after"]


def test_status_names_topics_that_one_lost_disk_would_cost_data(three, monkeypatch):
    monkeypatch.setenv("PROTOCALL_KAFKA", three.kafka)
    monkeypatch.setenv("PROTOCALL_REDIS", three.redis)
    settings = Settings.load()

    async def prepare():
        await create(settings, Topic.REJECTS, 1)
        await create(settings, Topic.PRECEDENTS, 3)
        async with connect(settings) as cluster:
            return await topics.configs(cluster.admin, settings.prefix)

    assert asyncio.run(prepare())[Topic.STATE]["min.insync.replicas"] == "2"
    said = protocall("status", ok=False).stdout.splitlines()
    rejects, precedents = [line for line in said if "one disk" in line]
    assert "protocall.rejects" in rejects and "kafka-reassign-partitions" in rejects
    assert "protocall.precedents" in precedents and "min.insync.replicas=2" in precedents


def test_a_large_write_and_the_offsets_outlast_a_silent_broker(three):
    settings = Settings(kafka=three.kafka, prefix="silent")
    values = [b"%2000d" % number for number in range(500)]

    async def write():
        async with connect(settings) as cluster:
            [part] = cluster.partitions(Topic.REJECTS)
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"before")])
            await cluster.ends([part])
            [topic] = await cluster.admin.describe_topics([part.topic])
            three.freeze(silent := f"kafka-{topic['partitions'][0]['leader']}")
            try:
                await asyncio.gather(
                    cluster.publish(Outgoing(Topic.REJECTS, "k", each) for each in values),
                    cluster.ends([part]),
                )
                return [record.value async for record in cluster.everything(Topic.REJECTS)]
            finally:
                three.kill(silent)
                three.start(silent)

    assert asyncio.run(write()) == [b"before", *values]


def test_clients_that_have_heard_of_one_broker_alone_outlive_it(three, monkeypatch):
    settings, update = Settings(kafka=three.kafka, prefix="alone"), ClusterMetadata.update_metadata

    async def write():
        async with connect(settings) as cluster:
            [part] = cluster.partitions(Topic.REJECTS)
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"before")])
            [topic] = await cluster.admin.describe_topics([part.topic])
            leader = topic["partitions"][0]["leader"]

        def as_just_after_a_restart(self, metadata):
            metadata.brokers = [each for each in metadata.brokers if each[0] == leader]
            update(self, metadata)

        monkeypatch.setattr(ClusterMetadata, "update_metadata", as_just_after_a_restart)
        async with connect(settings, False) as cluster, aclosing(cluster.read({part: 0})) as read:
            await anext(read)
            monkeypatch.setattr(ClusterMetadata, "update_metadata", update)
            three.kill(f"kafka-{leader}")
            try:
                async with asyncio.timeout(PATIENCE):
                    await cluster.publish([Outgoing(Topic.REJECTS, "k", b"after")])
                    assert await cluster.ends([part]) == {part: 2}
                    async for found, reached in read:
                        if reached[part] == 2:
                            return found[-1].value
            finally:
                three.start(f"kafka-{leader}")

    assert asyncio.run(write()) == b"after"


def test_a_write_to_a_cluster_that_has_gone_ends_with_a_clear_error(three, monkeypatch):
    monkeypatch.setattr(producer, "ATTEMPTS", 1)

    async def write():
        async with connect(Settings(kafka=three.kafka, prefix="gone")) as cluster:
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"before")])
            three.kill(*three.brokers)
            await cluster.publish([Outgoing(Topic.REJECTS, "k", b"after")])

    try:
        with pytest.raises(UnreachableError, match="Check that it is running"):
            asyncio.run(write())
    finally:
        three.kill(*three.brokers)
        three.start(*three.brokers)
