import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, protocall

from protocall import Settings, View
from protocall.arguments import parser
from protocall.domain.gateway import GatewaySettings, Hl7Settings
from protocall.domain.orders import Confirmation, Order
from protocall.domain.settings import HoldSettings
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
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)
