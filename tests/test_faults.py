"""The short form of the fault run."""

import json
import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = [pytest.mark.stack, pytest.mark.skipif(sys.platform != "linux", reason="prlimit")]


def fault_run(options):
    command = [sys.executable, ROOT / "benchmarks", "faults", *options.split()]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.llm
@pytest.mark.timeout(900)
def test_every_kind_of_fault_under_load_loses_nothing():
    # How soon work resumes depends on the machine, so only the benchmark holds it to 30 s.
    done = fault_run("--events 5000 --rate 50 --resume-within 120")
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads(done.stdout)
    assert len(figures["slowest_resumption"]) == 10
    assert figures["by_the_chain"] > 0


def test_the_checker_catches_workers_that_commit_before_they_work():
    done = fault_run("--events 1200 --rate 100 --faults kill_worker --no-chain --early-ack")
    assert done.returncode == 1
    assert "has no suggestion" in done.stdout, done.stdout + done.stderr
