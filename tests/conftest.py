import json
import os
import re
import uuid
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from clients import Services, ehr_client
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from protocall import Settings
from protocall.deploy import sample
from protocall.deploy.stack import local_stack

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PROTOCALL_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def rows():
    return sample.orders(400)


@pytest.fixture(scope="session")
def history(rows):
    return rows[:300]


@pytest.fixture(scope="session")
def orders(rows):
    return rows[300:]


@pytest.fixture(scope="session")
def stack():
    with local_stack() as started:
        yield started


@pytest.fixture
def live(stack, monkeypatch):
    """Settings for fresh topics on the shared stack. They are in the environment too."""
    chosen = {
        "kafka": stack.kafka,
        "redis": stack.redis,
        "prefix": f"test-{uuid.uuid4().hex[:8]}",
        "partitions": 4,
        "preset": "lexical",
    }
    for name, value in chosen.items():
        monkeypatch.setenv(f"PROTOCALL_{name.upper()}", str(value))
    return Settings.load()


@pytest.fixture
def ehr(live):
    with ehr_client(live) as client:
        yield client


@pytest.fixture
def services():
    with closing(Services()) as started:
        yield started


@pytest.fixture
def start(live, services, monkeypatch):
    """Starts a gateway."""
    clients = []

    def gateway(verify=True, **settings):
        monkeypatch.setenv(
            "PROTOCALL_GATEWAY", json.dumps({"http_port": 0, "mllp_port": 0} | settings)
        )
        process = services.start("gateway", ready="Gateway ready")
        url, port = re.search(
            r"worklist is at (\S+) and MLLP at \S+?:(\d+)", services.logs[process].read_text()
        ).groups()
        bearer = {"Authorization": f"Bearer {Path('.protocall/token').read_text()}"}
        clients.append(httpx.Client(base_url=url, headers=bearer, timeout=60, verify=verify))
        return SimpleNamespace(process=process, http=clients[-1], mllp=("127.0.0.1", int(port)))

    yield gateway
    for client in clients:
        client.close()
