import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import yaml
from helpers import ROOT

FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]


def test_a_wheel_built_from_what_docker_is_sent_holds_every_source_file():
    Path("source").mkdir()
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            copy = shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy
            copy(ROOT / line[1:], Path("source", line[1:]))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "source"], check=True, capture_output=True
    )
    [wheel] = Path("source/dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info" not in name}
    assert packed == {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder)}"
        for package, folder in FOLDERS.items()
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }


def test_compose_publishes_ports_on_loopback_and_runs_the_pinned_kafka():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert {port.split(":")[0] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    version = services["kafka"]["image"].split(":")[1]
    assert f"kafka_2.13-{version}.jar" in (ROOT / "deploy/kafka-jars.sha256").read_text()
