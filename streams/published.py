"""What the parameters topic holds, and how each kind is keyed on it."""

import secrets
from collections.abc import Iterable
from typing import Self

from aiokafka import ConsumerRecord

from protocall.domain.catalogue import Catalogue
from protocall.domain.chain import Promotions
from protocall.domain.doubts import Doubts
from protocall.domain.edits import Edit, edited
from protocall.streams.cluster import Cluster, Outgoing
from protocall.streams.topics import Topic

_KEYS = {Catalogue: "catalogue", Promotions: "chains", Doubts: "doubts"}
_EDIT = "edit/"


class Published:
    def __init__(self) -> None:
        self.listed = self.catalogue = Catalogue()
        """The catalogue as its file had it, and with every edit."""
        self.edits: list[Edit] = []
        self.promotions, self.doubts = Promotions(), Doubts()
        self.parameters: dict[str, ConsumerRecord] = {}
        """By the fingerprint of the settings that they were fitted under."""

    @classmethod
    async def read(cls, cluster: Cluster) -> Self:
        published = cls()
        async for record in cluster.everything(Topic.PARAMETERS):
            published.note(record)
        return published

    async def take(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            self.note(record)

    def note(self, record: ConsumerRecord) -> None:
        key, value = record.key.decode(), record.value
        if not value:
            return
        if key == _KEYS[Catalogue]:
            self.listed = Catalogue.read(value)
            self.catalogue = edited(self.listed, self.edits)
        elif key.startswith(_EDIT):
            self.edits.append(Edit.read(value))
            self.catalogue = edited(self.catalogue, self.edits[-1:])
        elif key == _KEYS[Promotions]:
            self.promotions = Promotions.read(value)
        elif key == _KEYS[Doubts]:
            self.doubts = Doubts.read(value)
        else:
            self.parameters[key] = record


async def publish(cluster: Cluster, record: Catalogue | Promotions | Doubts | Edit) -> None:
    # Each edit has a key of its own, so that two gateways cannot overwrite each other's.
    key = _EDIT + secrets.token_hex(8) if isinstance(record, Edit) else _KEYS[type(record)]
    await cluster.publish([Outgoing(Topic.PARAMETERS, key, record)])


async def publish_catalogue(cluster: Cluster, catalogue: Catalogue) -> None:
    if catalogue != (await Published.read(cluster)).listed:
        await publish(cluster, catalogue)
