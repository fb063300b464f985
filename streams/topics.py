"""The topics, and the settings that each needs."""

from dataclasses import dataclass
from enum import Enum

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from protocall.domain.errors import ServiceError
from protocall.domain.settings import Settings

# Keys on the parameters topic. Every other is the fingerprint of some settings.
CATALOGUE, PROMOTIONS = "catalogue", "chains"
LARGEST_RECORD = 32 * 2**20
_MONTH = {"cleanup.policy": "delete", "retention.ms": str(30 * 24 * 3600 * 1000)}
_LARGE = {"max.message.bytes": str(LARGEST_RECORD)}
_COMPACTED = {"cleanup.policy": "compact"} | _LARGE


@dataclass(frozen=True)
class _Spec:
    suffix: str
    config: dict[str, str]
    partitioned: bool = True
    keeps_all: bool = False


class Topic(Enum):
    ORDERS = _Spec("orders", _MONTH)
    CONFIRMATIONS = _Spec("confirmations", _MONTH)
    SUGGESTIONS = _Spec("suggestions", _MONTH)
    REJECTS = _Spec("rejects", _MONTH, partitioned=False)
    EVENTS = _Spec("events", _MONTH)
    ESCALATIONS = _Spec("escalations", _MONTH)
    ASSIGNMENTS = _Spec("assignments", _MONTH)
    STATE = _Spec("state", _COMPACTED, keeps_all=True)
    AUDIT = _Spec("audit", {"cleanup.policy": "delete", "retention.ms": "-1"} | _LARGE)
    PRECEDENTS = _Spec("precedents", _COMPACTED, partitioned=False, keeps_all=True)
    PARAMETERS = _Spec("parameters", _COMPACTED, partitioned=False, keeps_all=True)

    def named(self, prefix: str) -> str:
        return f"{prefix}.{self.value.suffix}"


async def create(admin: AIOKafkaAdminClient, settings: Settings) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    existing = set(await admin.list_topics())
    replicas = settings.replicas or min(3, len((await admin.describe_cluster())["brokers"]))
    missing = [
        NewTopic(
            name,
            settings.partitions if topic.value.partitioned else 1,
            replicas,
            topic_configs=topic.value.config,
        )
        for topic in Topic
        if (name := topic.named(settings.prefix)) not in existing
    ]
    if missing:
        for name, code, message in (await admin.create_topics(missing)).topic_errors:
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
    if counts[Topic.EVENTS] != counts[Topic.STATE]:
        raise ServiceError(
            f"{Topic.EVENTS.named(prefix)} and {Topic.STATE.named(prefix)} must have the same "
            f"number of partitions, not {counts[Topic.EVENTS]} and {counts[Topic.STATE]}."
        )
    kept = [topic.named(prefix) for topic in Topic if topic.value.keeps_all]
    for response in await admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, name) for name in kept]
    ):
        for code, _, _, name, entries in response.resources:
            if code:
                raise for_code(code)(name)
            _refuse_expiry(name, {entry[0]: entry[1] for entry in entries})
    return counts


def _refuse_expiry(name: str, config: dict[str, str]) -> None:
    limits = config["retention.ms"], config["retention.bytes"]
    if "delete" in config["cleanup.policy"] and limits != ("-1", "-1"):
        raise ServiceError(
            f"The topic {name} would expire data that Protocall must keep: it has cleanup.policy="
            f"{config['cleanup.policy']}, retention.ms={limits[0]} and retention.bytes="
            f"{limits[1]}. Set cleanup.policy=compact on it."
        )
