"""The gateway as a real process. The `hl7` package plays the EHR and the RIS."""

import re
import signal
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager

import hl7
import psutil
import pytest
import trustme
from clients import until
from helpers import protocall
from hl7.client import MLLPClient
from messages import hl7_order, service_request

from protocall.deploy.process import free_ports

pytestmark = pytest.mark.stack


def send(gateway, message):
    with MLLPClient(*gateway.mllp) as client:
        return hl7.parse(client.send_message(message).decode().strip("\x0b\x1c\r"))


def replies(connection, count):
    content = b""
    while content.count(b"\x1c\r") < count:
        more = connection.recv(65536)
        assert more, "the connection was closed"
        content += more
    return [hl7.parse(each.decode().lstrip("\x0b")) for each in content.split(b"\x1c\r")[:-1]]


@contextmanager
def ris(port, heard, answers=()):
    answers = list(answers)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while self.request.recv(1, socket.MSG_PEEK):
                [message] = replies(self.request, 1)
                heard.append(message)
                ack = message.create_ack(answers.pop(0) if answers else "AA")
                self.request.sendall(f"\x0b{ack}\x1c\r".encode())

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


# The `hl7` package stamps its acknowledgements with datetime.utcnow.
@pytest.mark.filterwarnings("ignore:.*utcnow:DeprecationWarning")
def test_an_order_sent_over_mllp_gets_its_protocol_back_at_the_ris_across_a_restart(
    start, services, ehr
):
    services.start("worker")
    [port], heard = free_ports(1), []
    first = start()
    first.http.post("/api/orders?wait=30", json={"order_id": "old", "reason": "headache"})
    first.http.post("/api/confirmations?wait=30", json={"order_id": "old", "protocol": "head"})
    ehr.suggestion("old", 2)

    gateway = start(ris=f"127.0.0.1:{port}")
    for message in (hl7_order(), hl7_order(), hl7_order(control="SC", reason="", number="2")):
        assert send(gateway, message)["MSA.F1"] == "AA"
    ehr.suggestion("A17")
    confirmed = gateway.http.post(
        "/api/confirmations?wait=30", json={"order_id": "A17", "protocol": "liver|3"}
    )
    assert confirmed.json()["revision"] == 2
    until(lambda: "Will retry" in services.text())
    gateway.process.kill()

    with ris(port, heard, answers=["AR"]):
        gateway = start(ris=f"127.0.0.1:{port}")
        until(lambda: len(heard) == 2)
        assert len({each["MSH.F10"] for each in heard}) == 1
        assert [heard[1][key] for key in ("ORC.F2", "PID.F3", "OBR.F4.R1.C1", "OBR.F4.R1.C5")] == [
            "A17",
            "0042",
            "74160",
            "liver|3",
        ]
        send(gateway, str(heard[1]))
        send(gateway, hl7_order(control="XO", before=["AL1|1|DA|^contrast dye"], number="3"))
        reopened = ehr.suggestion("A17", 3)
        assert (reopened["revision"], reopened["status"], reopened["holds"][0]["rule"]) == (
            3,
            "review",
            "contrast-allergy",
        )
        until(lambda: len(heard) == 3)
        assert heard[2]["OBR.F4.R1.C5"] == '""'
        gateway.process.terminate()
        assert gateway.process.wait() == 0


def test_in_shadow_mode_a_ris_message_confirms_its_order(start, services, ehr, monkeypatch):
    monkeypatch.setenv("PROTOCALL_HL7__CONFIRMATIONS", "true")
    services.start("worker")
    gateway = start()
    send(
        gateway, hl7_order(control="XO", procedure="74160^CT abdomen^CPT^L2^liver triphasic^99RIS")
    )
    assert ehr.suggestion("A17", 2)["status"] == "confirmed"
    send(gateway, hl7_order("B2"))
    assert ehr.suggestion("B2")["protocol"] == "liver triphasic"


def test_frames_may_be_split_or_joined_and_a_bad_one_does_not_end_the_connection(start, services):
    gateway = start()
    messages = [
        hl7_order(reason="^é" + "x" * 40_000),
        "SECRET",
        hl7_order(kind="ADT^A01"),
        hl7_order("", reason="SECRET"),
        hl7_order(more=["NTE|||" + "x" * 2**24]),
        hl7_order(modes="AL|AL"),
    ]
    content = b"".join(f"\x0b{each}\x1c\r".encode() for each in messages)
    with socket.create_connection(gateway.mllp) as connection:
        for part in (content[:1], content[1:90], content[90:-1], content[-1:]):
            connection.sendall(part)
        acks = replies(connection, 7)
    assert [each["MSA.F1"] for each in acks] == ["AA", "AE", "AR", "AE", "AE", "CA", "AA"]
    assert "no order number" in acks[3]["ERR.F8"]
    assert "over the limit" in acks[4]["ERR.F8"]
    assert "SECRET" not in services.text()


def test_a_browsers_post_to_the_mllp_port_is_not_read(start):
    with socket.create_connection(start().mllp) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\n\r\n\x0b{hl7_order()}\x1c\r".encode())
        assert connection.recv(100) == b""


def test_nothing_is_acknowledged_until_kafka_has_it(start, stack):
    gateway = start()
    [broker] = psutil.Process(stack.servers[1].process.pid).children()
    with socket.create_connection(gateway.mllp, timeout=2) as connection:
        broker.send_signal(signal.SIGSTOP)
        try:
            connection.sendall(f"\x0b{hl7_order()}\x1c\r".encode())
            with pytest.raises(TimeoutError):
                connection.recv(1)
        finally:
            broker.send_signal(signal.SIGCONT)
        connection.settimeout(60)
        assert replies(connection, 1)[0]["MSA.F1"] == "AA"


def test_the_json_and_fhir_endpoints_lead_to_the_same_orders(start, services):
    http = start().http
    assert (
        http.post(
            "/api/orders?wait=0.2", json={"order_id": "a/b", "reason": "cirrhosis"}
        ).status_code
        == 202
    )
    assert http.get("/api/orders/a/b").status_code == 404
    services.start("worker")
    batch = http.post(
        "/api/confirmations?wait=30",
        json=[{"order_id": "a/b", "protocol": "liver", "reason": "cirrhosis"}, {"order_id": 7}],
    )
    assert (batch.status_code, [each["status"] for each in batch.json()]) == (
        207,
        ["confirmed", "rejected"],
    )
    assert http.get("/fhir/ServiceRequest/a%2Fb").json()["orderDetail"] == [{"text": "liver"}]

    waited = http.post("/fhir/ServiceRequest?wait=30", json=service_request(code=None)).json()
    assert {"url": "protocol", "valueString": "liver"} in waited["extension"][0]["extension"]
    assert "orderDetail" not in waited
    assert http.get("/api/orders/A17").json()["protocol"] == "liver"
    revoked = http.put(
        "/fhir/ServiceRequest/server-id?wait=30&_format=xml", json=service_request(status="revoked")
    )
    assert '<status value="revoked"' in revoked.text
    late = http.post(
        "/api/orders?wait=30", json={"order_id": "A17", "action": "update", "reason": "other"}
    )
    assert (late.status_code, "cancelled" in late.json()["cause"]) == (422, True)

    many = http.post(
        "/api/orders?wait=60", json=[{"order_id": str(n), "text": "cirrhosis"} for n in range(300)]
    )
    assert [(each["order_id"], each["protocol"]) for each in many.json()] == [
        (str(n), "liver") for n in range(300)
    ]


def test_bad_requests_get_their_cause(start, services):
    http = start().http
    for path, content, status in [
        ("/api/orders", b"SECRET", 400),
        ("/api/orders", b"[" * 5000, 400),
        ("/api/orders", b'{"reason": "SECRET"}', 422),
        ("/api/orders?wait=999", b"{}", 400),
        ("/api/orders", b"[" + b"1," * 1000 + b"1]", 413),
        ("/api/orders", b" " * (2**24 + 1), 413),
        ("/fhir", b'{"resourceType": "SECRET"}', 400),
        ("/fhir/Nothing", b"", 404),
    ]:
        response = http.post(path, content=content)
        assert response.status_code == status
        assert (
            response.json()["issue"][0]["diagnostics"]
            if "fhir" in path
            else response.json()["cause"]
        )
        assert "SECRET" not in response.text + services.text()


def test_a_stranger_is_refused_and_the_openapi_page_needs_no_other_host(start):
    http = start().http
    del http.headers["Authorization"]
    assert http.get("/api/orders/a").status_code == 401
    assert http.post("/fhir", headers={"Authorization": "Bearer wrong"}).status_code == 401
    links = re.findall(r'(?:src|href)="([^"]*)', http.get("/docs").text)
    assert len(links) == 3
    assert all(link.startswith("/") and http.get(link).is_success for link in links)
    schema = http.get("/openapi.json")
    assert set(re.findall(r"#/components/schemas/(\w+)", schema.text)) <= set(
        schema.json()["components"]["schemas"]
    )


def test_both_doors_speak_tls_and_keep_to_the_allow_list(start):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    authority.configure_trust(trusting)
    for allowed, status in [("127.0.0.0/8", 404), ("127.9.9.9/32", 403)]:
        gateway = start(verify=trusting, certificate="server.pem", allow=[allowed])
        assert gateway.http.get("/api/orders/a").status_code == status
        with trusting.wrap_socket(
            socket.create_connection(gateway.mllp), server_hostname="127.0.0.1"
        ) as connection:
            if status == 404:
                connection.sendall(f"\x0b{hl7_order()}\x1c\r".encode())
            assert (b"MSA|AA" in connection.recv(1000)) == (status == 404)


def test_listening_beyond_loopback_is_refused_without_safeguards(monkeypatch):
    monkeypatch.setenv("PROTOCALL_GATEWAY__HOST", "0.0.0.0")
    assert "needs `allow`" in protocall("gateway", ok=False).stderr
    monkeypatch.setenv("PROTOCALL_GATEWAY__ALLOW", '["127.0.0.1"]')
    assert "needs `certificate`" in protocall("gateway", ok=False).stderr
