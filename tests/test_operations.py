"""What an operator does, on real Kafka and Redis."""

import json
from pathlib import Path

import httpx
import pytest
import redis
from clients import records, until
from helpers import protocall, write_table

from protocall.deploy import sample
from protocall.deploy.process import free_ports
from protocall.streams.topics import Topic

pytestmark = pytest.mark.stack


def test_status_names_each_remedy_until_all_is_well(live, services, monkeypatch):
    assert "start a worker, which creates it" in protocall("status", ok=False).stdout
    worker = services.start("worker")
    assert "WRONG" not in protocall("status").stdout
    worker.terminate()
    worker.wait()
    monkeypatch.setenv("PROTOCALL_RETENTION__TOPIC_DAYS", "1")
    monkeypatch.setenv("PROTOCALL_PRESET", "default")
    monkeypatch.setenv("HF_HUB_CACHE", "empty")
    said = protocall("status", ok=False).stdout
    for remedy in (
        "Start `protocall worker`",
        "Set retention.ms=86400000",
        "Run `protocall fetch`",
    ):
        assert remedy in said


def test_a_reject_can_be_listed_and_sent_again_and_overrides_nothing_later(live, ehr, services):
    Path("catalogue.csv").write_text("protocol\nhead\n")
    protocall("catalogue", "catalogue.csv")
    services.start("worker")
    ehr.ask("order", 2, reason="pain")
    ehr.send("confirmations", *({"order_id": f"order-{n}", "protocol": "hand"} for n in (0, 1)))
    ehr.until(lambda: len(ehr.rejects) == 2)
    ehr.send("confirmations", {"order_id": "order-1", "protocol": "head"})
    ehr.until(lambda: ehr.standing()["order-1"]["status"] == "confirmed")
    listed = list(map(json.loads, protocall("rejects", "--values").stdout.splitlines()))
    assert [(each["number"], json.loads(each["value"])["protocol"]) for each in listed] == [
        (0, "hand"),
        (1, "hand"),
    ]
    assert "no reject 7" in protocall("resend", 0, 7, ok=False).stderr
    Path("catalogue.csv").write_text("protocol\nhead\nhand\n")
    protocall("catalogue", "catalogue.csv")
    protocall("resend", 0, 1)
    ehr.until(lambda: ehr.standing()["order-0"]["status"] == "confirmed")
    ehr.until(lambda: any(b'"outdated"' in each.value for each in records(live, Topic.AUDIT)))
    assert [ehr.standing()[f"order-{n}"]["protocol"] for n in (0, 1)] == ["hand", "head"]


def test_an_export_restores_whole_or_not_at_all(live, services, start, monkeypatch):
    protocall("sample", ".", "--rows", 60)
    protocall("import", "history.csv", "--catalogue", "catalogue.csv")
    services.start("worker")
    http = start().http
    http.post("/protocols", json={"action": "add", "protocol": "hand"})
    chosen = [
        {"order_id": "S00001", "protocol": None},
        {"order_id": "new", "reason": "bite", "protocol": "hand", "exception": True},
    ]
    assert http.post("/api/confirmations?wait=30", json=chosen).is_success
    assert "Wrote 61 " in protocall("export", "first.jsonl").stdout
    first = Path("first.jsonl").read_bytes()
    assert Path("first.jsonl").stat().st_mode & 0o077 == 0

    monkeypatch.setenv("PROTOCALL_PREFIX", f"{live.prefix}-restored")
    Path("cut.jsonl").write_bytes(b"".join(first.splitlines(keepends=True)[:-1]))
    assert "should have 61" in protocall("restore", "cut.jsonl", ok=False).stderr
    assert "Published 61 " in protocall("restore", "first.jsonl").stdout
    assert "Published 0 " in protocall("restore", "first.jsonl").stdout
    protocall("export", "second.jsonl")
    assert Path("second.jsonl").read_bytes() == first


def test_metrics_and_probes_follow_the_work_and_closed_orders_expire(
    live, ehr, services, monkeypatch
):
    [port] = free_ports(1)
    monkeypatch.setenv("PROTOCALL_MONITOR_PORT", str(port))
    monkeypatch.setenv("PROTOCALL_RETENTION__CLOSED_ORDER_DAYS", str(2 / 86400))
    services.start("worker")

    def get(path):
        return httpx.get(f"http://127.0.0.1:{port}/{path}")

    ehr.send("confirmations", {"order_id": "old", "reason": "pain", "protocol": "a"})
    ehr.suggestion("old")
    ehr.ask("order", 2, reason="pain")
    ehr.send("confirmations", {"order_id": "order-0", "protocol": "b", "exception": True}, b"bad")
    expected = [
        'protocall_suggestions_total{status="review"} 2.0',
        'protocall_reviews_total{agreed="false",audited="false"} 1.0',
        'protocall_rejects_total{by="intake"} 1.0',
        "protocall_suggestion_seconds_count 2.0",
        f'protocall_lag_messages{{topic="{live.prefix}.events"}} 0.0',
        "protocall_precedents 2.0",
    ]
    until(lambda: set(expected) <= set(get("metrics").text.splitlines()))
    assert (get("live").status_code, get("ready").status_code) == (200, 200)
    with redis.Redis.from_url(live.redis.get_secret_value()) as client:
        states = client.keys(f"{{{live.prefix}:*orders:1")
        until(lambda: {i for each in states for i in client.hkeys(each)} == {b"", b"order-1"})
    assert {r.key for r in records(live, Topic.STATE) if r.value is None} == {b"old", b"order-0"}


def test_changing_encoders_is_a_rolling_upgrade(live, ehr, services, history, orders, monkeypatch):
    protocall("import", write_table("history.csv", history[:100]))
    asked, expected = write_table("asked.csv", orders[:1]), {}
    text, workers = {"reason": orders[0].reason, "procedure": orders[0].procedure}, []
    monkeypatch.setenv("PROTOCALL_PRESET", "default")
    # The same names and sizes of vector, which share one snapshot and one cache.
    for pooling in ("mean", "cls"):
        view = {"name": "meaning", "encoder": "minilm", "pooling": pooling}
        monkeypatch.setenv("PROTOCALL_VIEWS", json.dumps([view]))
        alone = json.loads(protocall("suggest", "--history", "history.csv", asked).stdout)
        expected[alone["model"]] = alone | {"order_id": ""}
        workers.append(services.start("worker"))
        until(Path(f".protocall/{live.prefix}.vectors.zip").exists)

    def models(name):
        answers = [each | {"order_id": ""} for each in ehr.ask(name, 24, **text)]
        assert all(each == expected[each["model"]] for each in answers)
        return {each["model"] for each in answers}

    assert models("during") == expected.keys()
    workers[0].terminate()
    workers[0].wait()
    assert models("after") == {alone["model"]}


def test_a_large_import_is_learnt_beside_live_orders(live, ehr, services, monkeypatch):
    monkeypatch.setenv("PROTOCALL_EXACT_LIMIT", "1000")
    services.start("worker")
    rows = sample.orders(6000)
    [before] = ehr.ask("waiting", 1, reason=rows[0].reason, procedure=rows[0].procedure)
    protocall("import", write_table("history.csv", rows))
    ehr.send("confirmations", {"order_id": "live", "reason": "quokka bite", "protocol": "hand"})
    ehr.suggestion("live")
    assert ehr.ask("next", 1, reason="quokka bite")[0]["protocol"] == "hand"
    assert before["protocol"] is None
    ehr.until(lambda: ehr.standing()["waiting-0"]["protocol"] == rows[0].protocol)
    assert ehr.ask("last", 1, reason="quokka bite")[0]["protocol"] == "hand"
