"""What Protocall publishes: suggestions and rejects."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from protocall.domain.records import Record

CANDIDATES = CITATIONS = 5
RETRIEVAL = "retrieval"
Status = Literal["auto", "review", "abstain", "confirmed", "withdrawn"]
OPEN = ("review", "abstain")
SETTLED = ("confirmed", "auto")


class Candidate(Record):
    protocol: str
    probability: float


class LearnerAnswer(Record):
    learner: str
    protocol: str
    probability: float
    error: float


class Citation(Record):
    """A precedent, as a suggestion quotes it."""

    order_id: str
    protocol: str
    similarity: float
    reason: str = ""
    procedure: str = ""
    reviewer: str


class Hold(Record):
    rule: str
    detail: str


class Suggestion(Record):
    order_id: str
    revision: int = 1
    status: Status
    protocol: str | None = None
    confidence: float = 0.0
    candidates: list[Candidate] = []
    precedents: list[Citation] = []
    holds: list[Hold] = []
    learners: list[LearnerAnswer] = []
    source: str = RETRIEVAL
    model: str = ""
    audited: SkipJsonSchema[bool] = Field(False, exclude=True, repr=False)
    """It would have been `auto`. Never published, since a reviewer who knew might look less."""


class Reject(Record):
    topic: str
    partition: int
    offset: int
    cause: str
    value_base64: str
    truncated: bool = False
