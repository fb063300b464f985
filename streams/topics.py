"""The topics, and the settings that each needs."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from protocall.domain.errors import ServiceError
from protocall.domain.settings import RetentionSettings, Settings

LARGEST_RECORD = 32 * 2**20
DAY_MS = 24 * 3600 * 1000
# Kafka removes data a segment at a time, so a day's segments make retention mean what it says.
SEGMENT_DAYS = 1
COMPACTION_DAYS = 7
Keeping = Literal["recent", "latest", "audit"]


@dataclass(frozen=True)
class _Spec:
    suffix: str
    keeps: Keeping = "recent"
    partitioned: bool = True

    def config(self, retention: RetentionSettings) -> dict[str, str]:
        days = {"recent": retention.topic_days, "audit": retention.audit_days}.get(self.keeps)
        config: dict[str, object] = {
            "cleanup.policy": "delete",
            "retention.ms": round(days * DAY_MS) if days else -1,
            "segment.ms": SEGMENT_DAYS * DAY_MS,
            "max.message.bytes": LARGEST_RECORD,
        }
        if self.keeps != "recent":
            config |= {
                "cleanup.policy": "compact,delete" if days else "compact",
                # Time to mend a record that a frozen worker wrote late, before it is preferred.
                "min.compaction.lag.ms": DAY_MS,
                "max.compaction.lag.ms": COMPACTION_DAYS * DAY_MS,
            }
        return {name: str(value) for name, value in config.items()}


class Topic(Enum):
    ORDERS = _Spec("orders")
    CONFIRMATIONS = _Spec("confirmations")
    SUGGESTIONS = _Spec("suggestions")
    REJECTS = _Spec("rejects", partitioned=False)
    EVENTS = _Spec("events")
    ESCALATIONS = _Spec("escalations")
    ASSIGNMENTS = _Spec("assignments")
    STATE = _Spec("state", "latest")
    AUDIT = _Spec("audit", "audit")
    PRECEDENTS = _Spec("precedents", "latest", partitioned=False)
    PARAMETERS = _Spec("parameters", "latest", partitioned=False)

    def named(self, prefix: str) -> str:
        return f"{prefix}.{self.value.suffix}"


class Group(Enum):
    WORKERS, CHAINS, RIS = "workers", "chains", "ris"

    def named(self, prefix: str) -> str:
        return f"{prefix}.{self.value}"

    @property
    def reads(self) -> list[Topic]:
        return {
            Group.WORKERS: [Topic.ORDERS, Topic.CONFIRMATIONS, Topic.EVENTS],
            Group.CHAINS: [Topic.ESCALATIONS],
            Group.RIS: [Topic.ASSIGNMENTS],
        }[self]


def majority(replicas: int) -> int:
    return replicas // 2 + 1


async def missing(admin: AIOKafkaAdminClient, prefix: str) -> list[Topic]:
    existing = set(await admin.list_topics())
    return [topic for topic in Topic if topic.named(prefix) not in existing]


async def create(admin: AIOKafkaAdminClient, settings: Settings) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    replicas = settings.replicas or min(3, len((await admin.describe_cluster())["brokers"]))
    # Kafka's default lets a leader that has lost its followers acknowledge writes alone.
    quorum = {"min.insync.replicas": str(majority(replicas))} if replicas > 2 else {}
    new = [
        NewTopic(
            topic.named(settings.prefix),
            settings.partitions if topic.value.partitioned else 1,
            replicas,
            topic_configs=topic.value.config(settings.retention) | quorum,
        )
        for topic in await missing(admin, settings.prefix)
    ]
    if new:
        for name, code, message in (await admin.create_topics(new)).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise ServiceError(f"Kafka would not create the topic {name}: {message}")


async def partition_counts(admin: AIOKafkaAdminClient, prefix: str) -> dict[Topic, int]:
    """Raise ServiceError if a topic would lose data, and a KafkaError if it is not there yet."""
    described = await admin.describe_topics([topic.named(prefix) for topic in Topic])
    for each in described:
        if each["error_code"]:
            raise for_code(each["error_code"])(each["topic"])
    by_name = {each["topic"]: len(each["partitions"]) for each in described}
    counts = {topic: by_name[topic.named(prefix)] for topic in Topic}
    for topic in (Topic.STATE, Topic.AUDIT):
        if counts[Topic.EVENTS] != counts[topic]:
            raise ServiceError(
                f"{Topic.EVENTS.named(prefix)} and {topic.named(prefix)} must have the same "
                f"number of partitions, not {counts[Topic.EVENTS]} and {counts[topic]}."
            )
    for topic, config in (await configs(admin, prefix)).items():
        if topic.value.keeps == "latest":
            _refuse_expiry(topic.named(prefix), config)
    return counts


async def configs(admin: AIOKafkaAdminClient, prefix: str) -> dict[Topic, dict[str, str]]:
    """As the brokers have them, which may not be as they were created."""
    by_name, found = {topic.named(prefix): topic for topic in Topic}, {}
    for response in await admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, name) for name in by_name]
    ):
        for code, _, _, name, entries in response.resources:
            if code:
                raise for_code(code)(name)
            found[by_name[name]] = {entry[0]: entry[1] for entry in entries}
    return found


def _refuse_expiry(name: str, config: dict[str, str]) -> None:
    limits = config["retention.ms"], config["retention.bytes"]
    if "delete" in config["cleanup.policy"] and limits != ("-1", "-1"):
        raise ServiceError(
            f"The topic {name} would expire data that Protocall must keep: it has cleanup.policy="
            f"{config['cleanup.policy']}, retention.ms={limits[0]} and retention.bytes="
            f"{limits[1]}. Set cleanup.policy=compact on it."
        )
