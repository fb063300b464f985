"""What a RIS is told."""

from protocall.domain.orders import Order
from protocall.domain.records import Stored
from protocall.domain.suggestions import Status


class Assignment(Stored):
    """An order's protocol is settled or, with no protocol, is open again."""

    order: Order
    revision: int
    status: Status
    protocol: str | None
    code: str = ""
