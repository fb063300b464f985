"""The Kubernetes manifests, alert rules and Grafana dashboard."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from helpers import ROOT
from prometheus_client import REGISTRY

from protocall import Settings
from protocall.arguments import parser
from protocall.streams import metrics

FOLDER, ALERTS = ROOT / "deploy/kubernetes", ROOT / "deploy/monitoring/alerts.yaml"
RESOURCES = [
    each
    for path in sorted(FOLDER.glob("*.yaml"))
    for each in yaml.safe_load_all(path.read_text())
    if each["kind"] != "Kustomization"
]
WORKLOADS = [each for each in RESOURCES if "template" in each.get("spec", {})]
PANELS = json.loads(ALERTS.with_name("grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def name(resource):
    return f"{resource['kind']}-{resource['metadata']['name']}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("resource", RESOURCES, ids=name)
def test_a_manifest_fits_its_schema(resource):
    kubernetes_validate.validate(resource, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(resource | {"specs": {}}, "1.33", strict=True)


@pytest.mark.parametrize("resource", WORKLOADS, ids=name)
def test_a_pod_has_settings_that_load_limits_and_probes_and_is_not_root(resource, monkeypatch):
    pod = resource["spec"]["template"]["spec"]
    [container], [shared] = pod["containers"], [e["data"] for e in RESOURCES if "data" in e]
    own = {each["name"]: each["value"] for each in container.get("env", [])}
    for variable, value in (shared | own | {"PROTOCALL_KAFKA_SECURITY__PASSWORD": "x"}).items():
        monkeypatch.setenv(variable, value)
    assert Settings.load().monitor_port == 9464
    parser().parse_args(container["args"])
    assert (
        f"USER {pod['securityContext']['runAsUser']}\n" in (ROOT / "deploy/Dockerfile").read_text()
    )
    assert {"cpu", "memory"} <= container["resources"]["limits"].keys()
    assert resource["kind"] == "Job" or {"livenessProbe", "readinessProbe"} <= container.keys()


def test_every_metric_that_is_queried_exists():
    suffixes = ("", "_total", "_info", "_bucket")
    known = {family.name + suffix for family in REGISTRY.collect() for suffix in suffixes}
    text = f"{QUERIES} {ALERTS.read_text()} {(FOLDER / 'scaling.yaml').read_text()}"
    assert metrics.LAG.describe()[0].name in text
    assert set(re.findall(r"protocall_\w+", text)) <= known


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_prometheus_accepts_the_queries_and_alerts_fire():
    rules = [
        {"record": f"panel{n}", "expr": q.replace("$__rate_interval", "5m")}
        for n, q in enumerate(QUERIES)
    ]
    Path("panels.yaml").write_text(yaml.dump({"groups": [{"name": "panels", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", "panels.yaml", ALERTS], check=True)

    def firing(sums, *alerts):
        series = {'protocall_ready{instance="0"}': 1}
        for number, checksum in enumerate(sums):
            series[f'protocall_precedents_checksum{{instance="{number}"}}'] = checksum
            series[f'protocall_model_info{{instance="{number}",fingerprint="a"}}'] = 1
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": f"{v}+0x30"} for s, v in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{a}"}}', "value": 1} for a in alerts],
                }
            ],
        }

    tests = [
        firing([7, 7]),
        firing([7, 8], "ProtocallWorkersDisagree"),
        firing([], "ProtocallNoWorker"),
    ]
    Path("test.yaml").write_text(yaml.dump({"rule_files": [str(ALERTS)], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", "test.yaml"], check=True)
