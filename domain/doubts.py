"""Labels that disagree with their neighbours."""

from protocall.domain.records import Record, Stored


class Doubt(Record):
    order_id: str
    protocol: str
    instead: str
    """What its neighbours suggest."""
    probability: float


class Doubts(Stored):
    """The likeliest mistake comes first."""

    doubts: list[Doubt] = []
