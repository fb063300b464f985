import json
import signal
import stat
from pathlib import Path

import httpx
import psutil
import pytest
from clients import ehr_client, until
from helpers import protocall

from protocall import Settings

pytestmark = pytest.mark.stack
READY = "Ctrl-C stops it all"


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_stack_is_on_loopback_and_leaves_no_process_behind(services, ending):
    up = services.start("up", "--services-only", ready=READY)
    children = psutil.Process(up.pid).children(recursive=True)
    listeners = [
        c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"
    ]
    assert listeners == ["127.0.0.1"] * 3
    assert stat.S_IMODE(Path(".protocall/stack.json").stat().st_mode) == 0o600
    assert "Another stack" in protocall("up", ok=False).stderr
    up.send_signal(ending)
    assert up.wait() == (0 if ending == signal.SIGINT else -ending)
    until(lambda: all(map(is_gone, children)))


def test_a_restarted_stack_remembers_what_it_learnt(services):
    for run in range(2):
        up = services.start("up", "--data", "my data", ready=READY)
        found = json.loads(Path("my data/stack.json").read_text())
        assert found.keys() == {"kafka", "redis", "http", "mllp", "token"}
        with ehr_client(Settings(kafka=found["kafka"])) as ehr:
            [suggestion] = ehr.ask(f"run{run}", 1, reason="flank pain")
            ehr.send("confirmations", {"order_id": f"run{run}-0", "protocol": "stone"})
            ehr.suggestion(f"run{run}-0", 2)
        bearer = {"Authorization": f"Bearer {found['token']}"}
        assert (
            httpx.get(f"{found['http']}/api/orders/run{run}-0", headers=bearer).json()["revision"]
            == 2
        )
        assert suggestion["protocol"] == [None, "stone"][run]
        up.terminate()
        assert up.wait() == 0
    assert "ERROR" not in services.text()


def test_the_demo_shows_rising_accuracy_and_a_protocol_learnt_mid_stream():
    printed = protocall("demo").stdout
    accuracies = [
        int(line.split("accuracy ")[1].split("%")[0])
        for line in printed.splitlines()
        if line.startswith("Orders")
    ]
    assert accuracies[0] < accuracies[2] < accuracies[-1]
    assert "-> CT colonography" in printed
    assert "synthetic and model-written" in printed
    assert list(Path().iterdir()) == []
