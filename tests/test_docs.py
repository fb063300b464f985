import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
from helpers import ROOT, protocall

from protocall import Settings, View
from protocall.arguments import parser
from protocall.domain.gateway import GatewaySettings, Hl7Settings, OidcSettings
from protocall.domain.orders import Confirmation, Order
from protocall.domain.settings import HoldSettings, KafkaSecurity, RetentionSettings
from protocall.domain.suggestions import Reject, Suggestion
from protocall.domain.training import TrainingSettings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [
        b for page in pages for b in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    exec(code, {})


@pytest.mark.parametrize("settings", blocks("toml"))
def test_settings_examples_load(settings):
    Path("protocall.toml").write_text(settings)
    assert Settings.load() != Settings()


def test_event_examples_are_valid():
    examples = blocks("json", [ROOT / "docs/events.md"])
    for kind, example in zip([Order, Confirmation, Suggestion, Reject], examples, strict=True):
        kind.model_validate_json(example, extra="forbid")
        path = ROOT / f"docs/schemas/{kind.__name__.lower()}.json"
        stored = json.loads(path.read_text())
        assert stored.pop("$schema")
        assert stored == kind.model_json_schema(), f"Write {path} again from model_json_schema()"
        jsonschema.validate(json.loads(example), stored)


@pytest.mark.stack
def test_the_examples_of_going_live_and_operating_run(live, services):
    protocall("sample", ".", "--rows", 150)
    Path("history.csv").rename("past.csv")
    Path("orders.csv").rename("recent.csv")
    services.start("worker")
    pages = [ROOT / f"docs/{name}.md" for name in ("going-live", "operations", "patient-data")]
    lines = re.findall(r"^protocall (?!up|worker|gateway)(.*)", "".join(blocks("sh", pages)), re.M)
    assert len(lines) > 8
    for line in lines:
        protocall(*shlex.split(line))


def test_every_command_in_the_docs_is_one_that_exists():
    lines = re.findall(
        r"^(?:\./run|protocall) (?!test|lint|benchmark)(.*)", "".join(blocks("sh")), re.M
    )
    assert len(lines) > 8
    for line in lines:
        parser().parse_args(shlex.split(line, comments=True))


def test_the_readmes_commands_on_a_history_run():
    [block] = [each for each in blocks("sh", PAGES[:1]) if "./run sample" in each]
    for line in block.splitlines():
        protocall(*shlex.split(line, comments=True)[1:])
    assert Path("report.html").exists()


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("settings", [Settings, HoldSettings, View]),
        ("chain", [TrainingSettings]),
        ("ehr", [GatewaySettings, Hl7Settings]),
        ("worklist", [OidcSettings]),
        ("patient-data", [KafkaSecurity, RetentionSettings]),
    ],
)
def test_every_setting_is_documented(page, kinds):
    text, names = (
        (ROOT / f"docs/{page}.md").read_text(),
        [name for kind in kinds for name in kind.model_fields],
    )
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}`", text)] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), (page.name, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [each.replace(" ", "-") for each in headings], (page.name, anchor)
