"""Prometheus metrics. Every label's values are ours, so none can hold a sender's text."""

from collections.abc import Iterable
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge, Histogram, Info

from protocall.domain.records import fold
from protocall.streams.order_state import Step

SUGGESTIONS = Counter("protocall_suggestions", "Revisions published", ["status"])
REVIEWS = Counter("protocall_reviews", "Confirmations of a suggestion", ["agreed", "audited"])
REJECTS = Counter("protocall_rejects", "Messages refused", ["by"])
RETRIES = Counter("protocall_retries", "Batches tried again after a fault of Kafka, Redis or a RIS")
SNAPSHOT_FAILURES = Counter("protocall_snapshot_failures", "Snapshots not read or not written")
LAG = Gauge("protocall_lag_messages", "Not yet handled, in this process's partitions", ["topic"])
OWNED = Gauge("protocall_owned_partitions", "Assigned to this process", ["topic"])
PRECEDENTS = Gauge("protocall_precedents", "Precedents in this worker's classifier")
CHECKSUM = Gauge("protocall_precedents_checksum", "Equal for workers with the same precedents")
UNLEARNT = Gauge("protocall_unlearnt_precedents", "Published, and not yet learnt by this worker")
REBUILDING = Gauge("protocall_rebuilding", "1 while new indices are built beside the live ones")
READY = Gauge("protocall_ready", "1 if this process has caught up")
MODEL = Info("protocall_model", "The settings and parameters in force")
LATENCY = Histogram(
    "protocall_suggestion_seconds",
    "From an order's Kafka timestamp to its suggestion",
    buckets=[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300],
)


def count(steps: Iterable[Step]) -> None:
    now = datetime.now(UTC)
    for step in steps:
        for suggestion in step.suggestions:
            SUGGESTIONS.labels(suggestion.status).inc()
        if step.suggestions and step.event.order:
            LATENCY.observe(max(0, (now - step.event.at).total_seconds()))
        if step.reject:
            REJECTS.labels("owner").inc()
        if (precedent := step.precedent) and precedent.shown and not precedent.checked:
            agreed = fold(precedent.shown.protocol) == fold(precedent.protocol or "")
            REVIEWS.labels(str(agreed).lower(), str(precedent.shown.audited).lower()).inc()
