"""What passes between the retrieval classifier and a chain."""

from protocall.domain.orders import Case
from protocall.domain.precedents import Precedent
from protocall.domain.records import Record, Stored, digest, fold
from protocall.domain.suggestions import Candidate, LearnerAnswer


def mark(precedent: Precedent) -> str:
    """Tells, without its text, whether a chain was trained on this very decision."""
    return digest("\n".join([precedent.order_id, fold(precedent.protocol or "")]).encode())


class Offer(Record):
    """What a worker needs to know of a chain."""

    version: str
    labels: list[str]
    unsure_below: float

    def knows(self, candidates: list[Candidate]) -> bool:
        return bool(candidates) and fold(candidates[0].protocol) in map(fold, self.labels)

    def takes(self, candidates: list[Candidate], escalate: str) -> bool:
        """Whether the chain should be asked about an order that retrieval answered so."""
        return self.knows(candidates) and (
            escalate == "all" or candidates[0].probability < self.unsure_below
        )


class Promoted(Record):
    folder: str
    offer: Offer


class Promotions(Stored):
    """The last is live. A rollback drops it."""

    chains: list[Promoted] = []
    rolled_back: list[Promoted] = []

    @property
    def live(self) -> Promoted | None:
        return self.chains[-1] if self.chains else None


class Escalation(Stored):
    order_id: str
    revision: int = 1
    case: Case
    candidates: list[Candidate]
    corrections: list[str] = []
    """Marks of precedents with this very text, and of corrections behind the first candidate."""


class Verdict(Record):
    revision: int
    """Of the suggestion that was escalated."""
    instead_of: str
    """That suggestion's protocol."""
    chain: str
    candidates: list[Candidate]
    learners: list[LearnerAnswer]
