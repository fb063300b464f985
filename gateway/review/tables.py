"""The ledger's tables, and how a record of each topic changes them."""

from sqlite3 import Connection

import orjson
from aiokafka import ConsumerRecord

from protocall.domain.catalogue import modalities
from protocall.domain.precedents import Precedent
from protocall.domain.records import fold
from protocall.streams.audit import order_of
from protocall.streams.order_state import Standing
from protocall.streams.state_store import is_void
from protocall.streams.topics import Topic

SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -32000;
CREATE TABLE orders (
    id TEXT PRIMARY KEY, opened REAL, abstained, first, chosen, audited, automated, words, item);
CREATE INDEX orders_by_time ON orders (opened);
CREATE TABLE open (
    urgency, opened, id TEXT UNIQUE, modality, status, held, words, number,
    PRIMARY KEY (urgency, opened, id)) WITHOUT ROWID;
CREATE VIRTUAL TABLE open_words USING fts5(words, id UNINDEXED, tokenize = trigram);
CREATE TABLE tally (urgency, modality, status, held, orders,
    PRIMARY KEY (urgency, modality, status, held));
CREATE TRIGGER opened AFTER INSERT ON open BEGIN
    INSERT INTO open_words (rowid, words, id) VALUES (new.number, new.words, new.id);
    INSERT INTO tally VALUES (new.urgency, new.modality, new.status, new.held, 1)
    ON CONFLICT (urgency, modality, status, held) DO UPDATE SET orders = orders + 1;
END;
CREATE TRIGGER closed AFTER DELETE ON open BEGIN
    DELETE FROM open_words WHERE rowid = old.number;
    UPDATE tally SET orders = orders - 1
    WHERE (urgency, modality, status, held) = (old.urgency, old.modality, old.status, old.held);
END;
CREATE TABLE precedents (id TEXT PRIMARY KEY, at REAL, protocol, words, record);
CREATE INDEX precedents_by_time ON precedents (at);
CREATE INDEX precedents_by_protocol ON precedents (protocol);
CREATE TABLE audit (id TEXT, offset INTEGER, record, PRIMARY KEY (id, offset));
"""
ROUTINE = 3
_URGENCIES = {"stat": 0, "s": 0, "emergency": 0, "emergent": 0, "asap": 1, "a": 1, "urgent": 2}


def _state(database: Connection, record: ConsumerRecord) -> None:
    if is_void(record):
        return
    order_id = record.key.decode()
    database.execute("DELETE FROM open WHERE id = ?", [order_id])
    database.execute("DELETE FROM orders WHERE id = ?", [order_id])
    state = record.value and Standing.read(record.value)
    if not state or not (suggestion := state.suggestion):
        return
    order, outcome = state.order, state.outcome if state.status == "confirmed" else None
    references = order.references or {} if order else {}
    words = fold(" ".join([order_id, *(order.case if order else ()), *references.values()]))
    opened = state.opened_at and state.opened_at.timestamp()
    urgency = _URGENCIES.get(fold(order.priority), ROUTINE) if order else ROUTINE
    confirmation = state.confirmed and state.confirmed.confirmation
    item = {
        "order": order and order.model_dump(mode="json", exclude_defaults=True),
        "suggestion": suggestion.model_dump(),
        "opened": opened,
        "urgency": urgency,
        "reviewer": confirmation and confirmation.reviewer,
    }
    database.execute(
        "INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            *(order_id, opened, state.abstained, outcome and outcome.protocol),
            suggestion.protocol if state.status == "confirmed" else None,
            *(bool(outcome and outcome.audited), state.automated, words, orjson.dumps(item)),
        ],
    )
    if order and state.is_open:
        modality = "/".join(sorted(modalities(order.modality)))
        database.execute(
            "INSERT INTO open VALUES (?, ?, ?, ?, ?, ?, ?, last_insert_rowid())",
            [urgency, opened or 0, order_id, modality, state.status, bool(suggestion.holds), words],
        )


def _precedent(database: Connection, record: ConsumerRecord) -> None:
    order_id = record.key.decode()
    if record.value is None:
        database.execute("DELETE FROM precedents WHERE id = ?", [order_id])
        return
    new = Precedent.read(record.value)
    old = database.execute("SELECT record FROM precedents WHERE id = ?", [order_id]).fetchone()
    if new.outranks(old and Precedent.read(old["record"])):
        words = fold(" ".join([order_id, *new.case, new.protocol or "", new.reviewer]))
        database.execute(
            "REPLACE INTO precedents VALUES (?, ?, ?, ?, ?)",
            [order_id, new.when.timestamp(), new.protocol, words, record.value],
        )


def _audit(database: Connection, record: ConsumerRecord) -> None:
    offset = int(record.key.rpartition(b"/")[2])
    database.execute(
        "REPLACE INTO audit VALUES (?, ?, ?)", [order_of(record.key), offset, record.value]
    )


WRITERS = {Topic.STATE: _state, Topic.PRECEDENTS: _precedent, Topic.AUDIT: _audit}
