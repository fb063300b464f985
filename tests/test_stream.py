"""Workers as real processes, on real Kafka and Redis."""

import asyncio
import base64
import json
import signal
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import redis
from aiokafka.admin import NewPartitions, NewTopic
from clients import ehr_client, records
from helpers import at, protocall, taught, write_table

from protocall import Settings
from protocall.deploy import kafka
from protocall.deploy.process import free_ports, serve
from protocall.streams.cluster import administer
from protocall.streams.topics import Topic

pytestmark = pytest.mark.stack
ORDER = {"reason": "incomplete colonoscopy, polyp screening", "procedure": "CT ABDOMEN"}


def assignments(settings):
    """The partitions of the events topic that each worker owns."""
    from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment

    async def describe():
        async with administer(settings) as admin:
            [response] = await admin.describe_consumer_groups([f"{settings.prefix}.workers"])
            return [
                dict(Assignment.decode(m[-1]).assignment) for m in response.groups[0][5] if m[-1]
            ]

    return [each.get(f"{settings.prefix}.events", []) for each in asyncio.run(describe())]


def alike(suggestions):
    return len({json.dumps(each | {"order_id": ""}) for each in suggestions}) == 1


def test_a_confirmation_teaches_both_workers_and_killing_one_loses_no_order(
    live, ehr, services, history, rows, monkeypatch
):
    monkeypatch.delenv("PROTOCALL_PRESET")
    protocall("import", write_table("history.csv", history))
    doomed, _ = services.start("worker"), services.start("worker")
    ehr.until(lambda: [len(each) for each in assignments(live)] == [2, 2])

    before = ehr.ask("before", 24, **ORDER)
    assert alike(before)
    assert before[0]["protocol"] != "colonography"
    ehr.send("confirmations", {"order_id": "before-0", "protocol": "colonography"})
    assert ehr.suggestion("before-0", 2)["status"] == "confirmed"
    after = ehr.ask("after", 24, **ORDER)
    assert alike(after)
    assert after[0]["protocol"] == "colonography"
    owners = {r.partition for r in records(live, Topic.EVENTS) if r.key.startswith(b"after")}
    assert owners == {0, 1, 2, 3}

    flood = [
        {"order_id": f"flood-{n}", "reason": f"{rows[n % 400].reason} {n}"} for n in range(1500)
    ]
    ehr.send("orders", *flood)
    ehr.until(lambda: len(ehr.suggestions) > 250)
    doomed.kill()
    ehr.poll()
    assert len(ehr.standing()) < 1500
    ehr.until(lambda: len(ehr.standing()) == 1548)
    published = {
        json.dumps(each) for each in ehr.suggestions if each["order_id"].startswith("flood")
    }
    assert len(published) == 1500, "a repeat differs from its original"


def test_workers_that_join_and_leave_under_load_lose_nothing(live, ehr, services):
    first = services.start("worker")
    ids = [f"order-{number}" for number in range(6000)]
    for action, reason in [("new", "pain"), ("update", "cough")]:
        ehr.send(
            "orders", *({"order_id": each, "reason": reason, "action": action} for each in ids)
        )
    services.start("worker")
    ehr.send("orders", *({"order_id": each, "action": "cancel"} for each in ids))
    first.terminate()
    assert first.wait() == 0
    ehr.until(
        lambda: len({(s["order_id"], s["revision"]) for s in ehr.suggestions}) == 3 * len(ids)
    )
    assert {(each["revision"], each["status"]) for each in ehr.standing().values()} == {
        (3, "withdrawn")
    }


def test_bad_messages_are_rejected_with_their_cause_and_the_stream_goes_on(live, ehr, services):
    services.start("worker")
    bad = [
        (b"SECRET, not JSON", "Invalid JSON"),
        (b"\xff\xfeSECRET", "Invalid JSON"),
        (b"", "Invalid JSON"),
        (None, "null"),
        (b"null", "object"),
        (b'["SECRET"]', "object"),
        (b'{"order_id": 7, "reason": "SECRET"}', "order_id"),
        (b'{"reason": "SECRET"}', "order_id: Field required"),
        (b'{"order_id": "a", "reason": " "}', "no text"),
        (b'{"order_id": "a", "reason": "SECRET", "patient": {"egfr": "low"}}', "patient.egfr"),
        (b'{"order_id": "a", "reason": "SECRET \\ud800"}', "Invalid JSON"),
        (b'{"order_id": "a", "reason": "x", "more": ' + b"[" * 5000, "Invalid JSON"),
        (b'{"order_id": "a", "reason": "' + b"SECRET " * 130_000 + b'"}', "over the limit"),
    ]
    ehr.send(
        "orders", *(value for value, _ in bad), {"order_id": "good", "text": "SECRET", "unknown": 1}
    )
    assert ehr.suggestion("good")["status"] == "abstain"
    ehr.send("confirmations", {"order_id": "good"})
    ehr.until(lambda: len(ehr.rejects) == len(bad) + 1)
    for offset, (reject, (value, cause)) in enumerate(zip(ehr.rejects, bad, strict=False)):
        assert cause in reject["cause"]
        assert (reject["topic"], reject["offset"]) == (f"{live.prefix}.orders", offset)
        assert base64.b64decode(reject["value_base64"]) == (value or b"")[: 256 * 1024]
    assert ehr.rejects[-1]["cause"] == "protocol: Field required"
    assert "SECRET" not in services.text() + str([each["cause"] for each in ehr.rejects])


def test_an_orders_life_survives_the_loss_of_redis_and_of_its_worker(
    live, ehr, services, monkeypatch
):
    monkeypatch.setenv("PROTOCALL_CONFIRMATION_WAIT_SECONDS", "3")
    worker = services.start("worker")
    with redis.Redis.from_url(live.redis.get_secret_value()) as client:
        ehr.send("orders", {"order_id": "A", **ORDER})
        ehr.suggestion("A")
        client.flushall()
        ehr.send("confirmations", {"order_id": "A", "protocol": "colon", "confirmed_at": at(1)})
        assert ehr.suggestion("A", 2)["status"] == "confirmed"
        worker.send_signal(signal.SIGINT)
        assert worker.wait() == 0
        client.flushall()
        ehr.send("orders", {"order_id": "A", **ORDER}, {"order_id": "B", **ORDER})
        services.start("worker")
        assert ehr.suggestion("B")["protocol"] == "colon"
        ehr.send(
            "confirmations",
            {"order_id": "never", "protocol": "colon"},
            {"order_id": "A", "protocol": None},
        )
        assert (ehr.suggestion("A", 3)["status"], ehr.suggestion("A", 3)["precedents"]) == (
            "abstain",
            [],
        )
        client.flushall()
    [reject] = ehr.until(lambda: ehr.rejects)
    assert "no order" in reject["cause"]
    assert [each["revision"] for each in ehr.suggestions if each["order_id"] == "A"] == [1, 2, 3]
    outcomes = [
        json.loads(r.value)["outcome"] for r in records(live, Topic.AUDIT) if r.key[:2] == b"A/"
    ]
    assert outcomes == ["suggested", "confirmed", "repeat", "retracted", "suggested"]


def test_running_workers_follow_one_refit_after_an_import(live, ehr, services, history, orders):
    services.start("worker"), services.start("worker")
    history = history[:250]  # One read's worth, so that no refit can see only a part of it.
    protocall("import", write_table("history.csv", history))
    expected = taught(
        each.model_dump(include={"order_id", "reason", "procedure", "protocol"}) for each in history
    )
    version = expected.parameters.version
    ehr.until(lambda: services.text().count(f"Parameters {version}") == 2)
    asked = {"reason": orders[0].reason, "procedure": orders[0].procedure}
    answers = ehr.ask("order", 16, **asked)
    assert alike(answers)
    assert answers[0] == expected.suggest([{"order_id": "order-0", **asked}])[0].model_dump()


def test_a_published_catalogue_reaches_a_running_worker(live, ehr, services):
    services.start("worker")
    Path("catalogue.csv").write_text(
        "protocol,description\ncolonography,polyp screening\nhead,fall\n"
    )
    protocall("catalogue", "catalogue.csv")
    ehr.until(lambda: services.text().count("Parameters ") == 2)
    assert ehr.ask("order", 1, reason="polyp screening")[0]["protocol"] == "colonography"
    ehr.send("confirmations", {"order_id": "order-0", "protocol": "colonografy"})
    assert "Did you mean 'colonography'" in ehr.until(lambda: ehr.rejects)[0]["cause"]


def test_workers_share_their_embeddings_through_redis(live, ehr, services, monkeypatch):
    monkeypatch.delenv("PROTOCALL_PRESET")
    services.start("worker")
    ehr.ask("order", 3, **ORDER)
    with redis.Redis.from_url(live.redis.get_secret_value()) as client:
        keys = client.keys(f"{live.prefix}:vector:*")
        assert [len(client.get(key)) for key in keys] == [384] * 3
        assert all(client.ttl(key) > 0 for key in keys)


def test_importing_twice_changes_nothing_and_never_undoes_a_later_confirmation(
    live, ehr, services, history
):
    write_table("history.csv", history[:20])
    assert "Published 20 " in protocall("import", "history.csv").stdout
    services.start("worker")
    ehr.send(
        "confirmations",
        {"order_id": history[0].order_id, "protocol": None},
        {"order_id": history[1].order_id, "protocol": "x"},
    )
    ehr.until(lambda: len(records(live, Topic.PRECEDENTS)) == 22)
    assert "Published 0 " in protocall("import", "history.csv").stdout


def test_a_precedents_topic_that_would_expire_data_is_refused(live):
    async def create():
        async with administer(live) as admin:
            await admin.create_topics([NewTopic(f"{live.prefix}.precedents", 1, 1)])

    asyncio.run(create())
    assert "cleanup.policy=compact" in protocall("worker", ok=False).stderr


def test_missing_services_are_named(live, monkeypatch):
    monkeypatch.delenv("PROTOCALL_REDIS")
    assert "Set PROTOCALL_REDIS" in protocall("worker", ok=False).stderr
    monkeypatch.delenv("PROTOCALL_KAFKA")
    assert "Set PROTOCALL_KAFKA" in protocall("worker", ok=False).stderr


@pytest.mark.parametrize("server", ["Kafka", "Redis"])
def test_a_service_gives_up_on_a_server_that_never_answers(live, server, monkeypatch):
    address = {"Kafka": "127.0.0.1:{}", "Redis": "redis://127.0.0.1:{}"}[server]
    monkeypatch.setenv(f"PROTOCALL_{server.upper()}", address.format(*free_ports(1)))
    monkeypatch.setenv("PROTOCALL_START_WAIT_SECONDS", "1")
    *warnings, last = protocall("worker", ok=False).stderr.splitlines()
    assert any("Trying again" in line for line in warnings)
    assert last.startswith(f"protocall: {server} at")


def test_a_worker_outlasts_a_late_broker_and_a_killed_one(live, services, tmp_path, monkeypatch):
    port, controller = free_ports(2)
    command = kafka.command(tmp_path / "kafka", port, controller)
    monkeypatch.setenv("PROTOCALL_KAFKA", f"127.0.0.1:{port}")
    with ExitStack() as exits:
        worker = services.start("worker", ready="Trying again")
        broker = exits.enter_context(serve("Kafka", command, tmp_path / "first.log"))
        broker.wait_for(kafka.READY)
        with ehr_client(Settings.load()) as ehr:
            ehr.send("orders", *({"order_id": str(n), "reason": f"pain {n}"} for n in range(4000)))
            ehr.until(lambda: ehr.suggestions)
            psutil.Process(broker.process.pid).children()[0].kill()
            broker.process.wait()
            exits.enter_context(serve("Kafka", command, tmp_path / "second.log")).wait_for(
                kafka.READY
            )
            ehr.send("confirmations", {"order_id": "3999", "protocol": "learnt after"})
            ehr.until(lambda: len(ehr.standing()) == 4000 or worker.poll() is not None)
            assert worker.poll() is None
            ehr.suggestion("3999", 2)
            assert ehr.ask("later", 1, reason="pain 3999")[0]["protocol"] == "learnt after"


def test_a_partition_that_the_groups_leader_did_not_know_of_is_soon_read(live, ehr, services):
    """As after a broker's restart, when the leader may know of none."""
    services.start("worker")
    topic, count = Topic.ORDERS.named(live.prefix), live.partitions

    async def send_to_a_new_partition():
        async with administer(live) as admin:
            await admin.create_partitions({topic: NewPartitions(count + 1)})
        while count not in await ehr.producer.partitions_for(topic):
            await ehr.producer.client.force_metadata_update()
        order = json.dumps({"order_id": "late", **ORDER}).encode()
        await ehr.producer.send_and_wait(topic, order, partition=count)

    ehr.run(send_to_a_new_partition())
    assert ehr.suggestion("late")["revision"] == 1
