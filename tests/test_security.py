"""TLS and passwords, against real Kafka and Redis."""

import json
import shutil
from pathlib import Path

import psutil
import pytest
import trustme
from cryptography.hazmat.primitives import serialization as forms
from helpers import protocall

from protocall import Settings, SettingsError
from protocall.deploy import kafka, valkey
from protocall.deploy.process import free_ports, serve

REDIS = shutil.which("redis-server")  # The one in the wheel has no TLS.
pytestmark = [pytest.mark.stack, pytest.mark.skipif(not REDIS, reason="needs redis-server")]
PASSWORD = "SECRET-password"
LOGIN = "org.apache.kafka.common.security.{}.{}LoginModule required {};"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    sasl, mutual, inner, controller, redis = free_ports(5)
    authority.cert_pem.write_to_path(trust := folder / "authority.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    own = authority.issue_cert("127.0.0.1")
    own.private_key_and_cert_chain_pem.write_to_path(both := folder / "own.pem")
    # Java reads only PKCS #8.
    key = forms.load_pem_private_key(own.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    both.write_bytes(pkcs8 + own.cert_chain_pems[0].bytes())
    ports = {"SASL_SSL": sasl, "SSL": mutual, "PLAINTEXT": inner, "CONTROLLER": controller}
    secured = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": "SASL_SSL:SASL_SSL,SSL:SSL,PLAINTEXT:PLAINTEXT,"
        "CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN.format(
            "plain", "Plain", f'user_protocall="{PASSWORD}"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": LOGIN.format("scram", "Scram", ""),
        "listener.name.ssl.ssl.client.auth": "required",
        **{"ssl.keystore.type": "PEM", "ssl.keystore.location": both},
        **{"ssl.truststore.type": "PEM", "ssl.truststore.location": trust},
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=protocall,password={PASSWORD}]"]
    broker = kafka.command(folder / "kafka", inner, controller, secured, user)
    cache = [REDIS, *valkey.command(folder / "redis", 0, PASSWORD)[1:]]
    cache += ["--tls-port", str(redis), "--tls-auth-clients", "no"]
    cache += ["--tls-cert-file", both, "--tls-key-file", both]
    with (
        serve("Redis", cache, folder / "r.log") as a,
        serve("Kafka", broker, folder / "k.log") as b,
    ):
        a.wait_for(valkey.READY)
        b.wait_for(kafka.READY)
        yield folder, sasl, mutual, f"rediss://:{PASSWORD}@127.0.0.1:{redis}?ssl_ca_certs={trust}"


@pytest.fixture
def live(servers, monkeypatch):
    folder, sasl, mutual, redis = servers

    def use(kind, redis=redis, **changes):
        chosen = {"tls": True, "authority": str(folder / "authority.pem")}
        if kind == "mutual":
            chosen["certificate"] = str(folder / "own.pem")
        else:
            chosen |= {"mechanism": kind, "username": "protocall", "password": PASSWORD}
        for name, value in {
            "KAFKA": f"127.0.0.1:{mutual if kind == 'mutual' else sasl}",
            "KAFKA_SECURITY": json.dumps(chosen | changes),
            **{"REDIS": redis, "PREFIX": kind, "PRESET": "lexical"},
        }.items():
            monkeypatch.setenv(f"PROTOCALL_{name}", value)

    return use


@pytest.mark.parametrize("kind", ["SCRAM-SHA-512", "PLAIN", "mutual"])
def test_an_order_goes_through_secured_servers_and_no_secret_shows(kind, live, services, start):
    live(kind)
    worker, gateway = services.start("worker"), start()
    answer = gateway.http.post("/api/orders?wait=30", json={"order_id": "A", "reason": "pain"})
    assert answer.json()["status"] == "abstain"
    shown = services.text() + str(
        [psutil.Process(e.pid).cmdline() for e in (worker, gateway.process)]
    )
    assert PASSWORD not in shown
    assert Path(".protocall/token").read_text() not in shown


def test_a_wrong_password_or_certificate_is_named_and_not_quoted(servers, live):
    folder, _, _, redis = servers
    for kafka_flaw, flawed_redis in [
        ({"password": "SECRET-wrong"}, redis.replace(PASSWORD, "SECRET-wrong")),
        ({"authority": str(folder / "other.pem")}, redis.replace("authority", "other")),
    ]:
        live("SCRAM-SHA-512", flawed_redis, **kafka_flaw)
        done = protocall("status", ok=False)
        assert "WRONG Kafka" in done.stdout
        assert "WRONG Redis" in done.stdout
        assert "SECRET" not in done.stdout + done.stderr
    live("SCRAM-SHA-512", "redis://:SECRET/x@127.0.0.1:1")
    assert "SECRET" not in protocall("status", ok=False).stdout


def test_a_password_is_never_sent_in_the_clear():
    with pytest.raises(SettingsError, match="needs tls"):
        Settings.load(kafka_security={"mechanism": "PLAIN", "username": "u", "password": "p"})
