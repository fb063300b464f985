"""Order text reaches no log, metric or other host, and can be forgotten."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import redis
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from clients import records, until
from helpers import protocall, write_table
from messages import hl7_order, service_request
from serving import local_site

from protocall import Classifier, logs
from protocall.deploy.process import free_ports
from protocall.domain.orders import Case
from protocall.indexing.snapshot import read_vectors
from protocall.streams.cluster import Outgoing, administer, connect
from protocall.streams.topics import Topic

MARKER = "quokka"
TEXT = {"reason": f"{MARKER} bite, {MARKER} fever", "procedure": "CT HAND"}
KEPT = [Topic.STATE, Topic.AUDIT, Topic.PRECEDENTS, Topic.PARAMETERS]


@pytest.mark.stack
def test_a_marker_sent_through_every_door_and_error_path_is_in_no_log_or_metric(
    live, ehr, services, start, monkeypatch
):
    Path("catalogue.csv").write_text("protocol\nhand\n")
    protocall("catalogue", "catalogue.csv")
    *monitors, closed = free_ports(3)
    monkeypatch.setenv("PROTOCALL_MONITOR_PORT", str(monitors[0]))
    worker = services.start("worker")
    monkeypatch.setenv("PROTOCALL_MONITOR_PORT", str(monitors[1]))
    gateway = start(ris=f"127.0.0.1:{closed}")
    sound = {"order_id": MARKER, **TEXT, "modality": MARKER, "references": {MARKER: MARKER}}
    bodies = [
        json.dumps(each).encode()
        for each in [
            sound,
            sound | {"protocol": "hand", "reviewer": MARKER},
            sound | {"protocol": MARKER},
            *(sound | {name: [MARKER]} for name in ("reason", "patient", "action", "revision")),
            sound | {"ordered_at": MARKER, "confirmed_at": MARKER, "protocol": "hand"},
            service_request(MARKER, reasonCode=[{"text": MARKER}]),
            {"resourceType": MARKER, "search": MARKER, "decisions": [MARKER], "token": MARKER},
        ]
    ] + [
        MARKER.encode(),
        f"<{MARKER}>".encode(),
        b"\xff" + MARKER.encode(),
        MARKER.encode() * 50_000,
    ]
    for topic in ("orders", "confirmations"):
        ehr.send(topic, *bodies)
    paths = (
        "api/orders api/confirmations fhir worklist worklist/decisions precedents protocols login"
    )
    for path in [*paths.split(), "precedents/rows", "orders/rows", MARKER]:
        for body in bodies:
            assert gateway.http.post(f"/{path}?{MARKER}=1", content=body).status_code < 500
    for path in ("api/orders/", "trail?order_id=", "dashboard?days=", "login?token=", "static/"):
        assert gateway.http.get(f"/{path}{MARKER}").status_code < 500
    messages = [hl7_order(reason=MARKER), hl7_order(control=MARKER), hl7_order(kind=MARKER), MARKER]
    messages += [hl7_order(charset=MARKER), hl7_order("", reason=MARKER), f"MSH{MARKER}"]
    with socket.create_connection(gateway.mllp) as connection:
        for message in messages:
            connection.sendall(f"\x0b{message}\x1c\r".encode())
            assert connection.recv(10_000)
    for port in (gateway.http.base_url.port, monitors[0]):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"{MARKER} {MARKER}\r\n\r\n".encode())
            assert b"400" in connection.recv(100)
    until(lambda: "Will retry" in services.text())
    shown = "".join(httpx.get(f"http://127.0.0.1:{port}/metrics").text for port in monitors)
    assert 'protocall_rejects_total{by="owner"}' in shown
    assert all(json.loads(line)["level"] for line in services.text().splitlines())

    async def damage():
        async with connect(live) as cluster:
            await cluster.publish([Outgoing(Topic.EVENTS, MARKER, bodies[0])])

    asyncio.run(damage())
    assert worker.wait() == 1
    shown += protocall("rejects").stdout
    assert MARKER not in (services.text() + shown).lower()


def test_a_librarys_log_keeps_its_place_and_loses_its_values(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    logs.configure(as_json=True)
    try:
        int(MARKER)
    except ValueError as error:
        logging.getLogger("library").exception(f"on {MARKER}: %r", error)
    message = json.loads(capsys.readouterr().err)["message"]
    assert message.startswith("ValueError at test_privacy.py")
    assert MARKER not in message


@pytest.mark.stack
def test_a_forgotten_order_leaves_no_trace(live, ehr, services, start, history, monkeypatch):
    monkeypatch.delenv("PROTOCALL_PRESET")
    protocall("import", write_table("history.csv", history[:40]))
    services.start("worker")
    http, like = start().http, {"reason": "bite and fever", "procedure": "CT HAND"}

    def post(path, **fields):
        return http.post(f"/api/{path}?wait=30", json=fields).json()

    post("orders", order_id="A", **TEXT, references={"mrn": MARKER})
    post("confirmations", order_id="A", protocol="hand", **TEXT)
    for order_id in ("open", "settled"):
        assert MARKER in str(post("orders", order_id=order_id, **like))
    post("confirmations", order_id="settled", protocol="hand")
    embeddings = Classifier().embeddings
    embeddings.keep([Case(TEXT["reason"], "")])
    [key], snapshot = embeddings.kept, Path(f".protocall/{live.prefix}.vectors.zip")
    until(lambda: snapshot.exists() and key in read_vectors(snapshot))
    assert snapshot.stat().st_mode & 0o077 == snapshot.parent.stat().st_mode & 0o077 == 0

    assert "No order or precedent" in protocall("forget", "a", ok=False).stderr
    said = protocall("forget", "A").stdout
    assert "suggestions of 2 other orders" in said
    assert said.count("  by 20") == 2
    assert "never" not in said
    until(lambda: key not in read_vectors(snapshot))
    with redis.Redis.from_url(live.redis.get_secret_value()) as client:
        cached = {each[-len(key) :] for each in client.keys(f"{live.prefix}:vector:*")}
        assert cached
        assert key not in cached
        hashes = client.scan_iter(f"{{{live.prefix}:*", _type="hash")
        assert MARKER not in str([client.hgetall(each) for each in hashes])
    pages = [http.post(f"/{name}/rows", json={}) for name in ("orders", "precedents")]
    for order_id in ("A", "open", "settled"):
        pages += [http.get(f"/api/orders/{order_id}"), http.get(f"/trail?order_id={order_id}")]
    assert all(each.is_success and MARKER not in each.text for each in pages)
    assert "chose <b>hand" in pages[3].text
    assert MARKER not in str(post("orders", order_id="later", **like))
    Path("again.csv").write_text(
        f"order_id,reason,protocol,confirmed_at\nA,{MARKER},x,2999-01-01\n"
    )
    assert "Published 0 " in protocall("import", "again.csv").stdout

    async def compact_now():
        hurried = {"cleanup.policy": "compact", "segment.ms": "200", "max.compaction.lag.ms": "200"}
        async with administer(live) as admin:
            await admin.alter_configs(
                [
                    ConfigResource(ConfigResourceType.TOPIC, t.named(live.prefix), hurried)
                    for t in KEPT
                ]
            )

    def is_gone():
        # Kafka compacts a segment only once a later write has closed it.
        post("confirmations", order_id="A", protocol=None)
        for order_id in ("open", "settled"):
            post("confirmations", order_id=order_id, protocol="hand")
        return not any(MARKER.encode() in (r.value or b"") for t in KEPT for r in records(live, t))

    assert not is_gone()
    asyncio.run(compact_now())
    until(is_gone)


@pytest.mark.parametrize(
    "encoder",
    [
        "minilm",
        pytest.param("intfloat/e5-small-v2", marks=pytest.mark.llm),
        pytest.param("distilbert/distilgpt2", marks=pytest.mark.llm),  # It has no pooling file.
    ],
)
def test_once_the_models_are_fetched_no_host_is_asked(encoder, history, monkeypatch):
    monkeypatch.setenv("PROTOCALL_VIEWS", json.dumps([{"name": "v", "encoder": encoder}]))
    protocall("fetch")
    asked, table = [], write_table("history.csv", history[:20])
    with local_site(lambda path, _: asked.append(path) or ("text/plain", "")) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub)
        assert len(protocall("suggest", "--history", table, table).stdout.splitlines()) == 20
    assert asked == []


def test_onnx_runtime_keeps_no_id_of_the_machine_and_queues_no_report(tmp_path):
    # A bare environment, since it also holds back wherever a variable says that this is CI.
    code = "import protocall.models.onnx as m; m.onnxruntime.set_default_logger_severity(3)"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("*onnxruntime*")) == []


@pytest.mark.llm
def test_a_models_own_code_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    classes = dict.fromkeys(("AutoConfig", "AutoModel"), "own.Own")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(Exception, match="could not be loaded"):
        Classifier(views=[{"name": "v", "encoder": str(tmp_path)}])
    assert not Path("ran").exists()
