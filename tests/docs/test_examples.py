"""Holds the manual against the product."""

import re

import pytest
import typer
from typer.testing import CliRunner

import demaq.cli.planner
from demaq.cli import demaq_command
from tests.docs.blocks import blocks_of
from tests.support.requirements import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def is_application(block):
    is_excerpt = block.title == "excerpt" or re.search(r"\.\.\.|…", block.text)
    return block.language in ("xquery", "dq") and re.search(r"^create queue", block.text, re.M) and not is_excerpt


APPLICATIONS = [
    pytest.param(page, block, id=f"{page.name}:{block.line}")
    for page in PAGES
    for block in filter(is_application, blocks_of(page))
]


@pytest.mark.parametrize(("page", "application"), APPLICATIONS)
def test_an_application_passes_the_check(page, application, tmp_path):
    for block in blocks_of(page):
        if "." in block.title and block.language != "diff":
            (tmp_path / block.title).write_text(block.text, encoding="utf-8")
    (tmp_path / "app.dq").write_text(application.text, encoding="utf-8")
    result = CliRunner().invoke(demaq_command(), ["check", str(tmp_path / "app.dq")], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    sections = re.findall(r"\]\((?!\w+:)([^)#]*)#([^)]+)\)", prose)
    assert [(file, name) for file, name in sections if name not in anchors(page.parent / (file or page.name))] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_of_the_source_exist(page):
    paths = re.findall(
        r"`((?:demaq|dqlang|planner|topology|workers|tests)/[\w/.-]+)`", page.read_text(encoding="utf-8")
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize(("program", "commands"), [("demaq", demaq_command()), ("planner", demaq.cli.planner.command)])
def test_the_reference_has_every_command_with_exactly_its_options(program, commands):
    reference = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    shorthands = dict(re.findall(r"^\| `([A-Z]+)` \| (.*)$", reference, re.M))
    for name, command in typer.main.get_command(commands).commands.items():
        (usage,) = re.findall(rf"^{program} {name} (.*(?:\n .*)*)", reference, re.M)
        usage = re.sub(r"\[([A-Z]+)\]", lambda found: shorthands.get(found[1], ""), usage)
        options = {word for given in command.params for word in given.opts + given.secondary_opts if word[:2] == "--"}
        assert set(re.findall(r"--[a-z-]+", usage)) == options, f"{program} {name}"


def test_the_manual_lists_the_metrics_and_alerts_that_exist():
    page = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
    files = [*(ROOT / "workers" / "metrics").glob("*.py"), *(ROOT / "demaq" / "gateways").rglob("*.py")]
    source = "".join(file.read_text() for file in files)
    listed = {name.removesuffix("_total") for name in re.findall(r"^\| `(demaq_\w+)`", page, re.M)}
    assert listed == set(re.findall(r'"(demaq_\w+)"', source))
    alerts = (ROOT / "helm" / "demaq" / "files" / "alerts.yaml").read_text()
    assert re.findall(r"^\| `(Demaq\w+)`", page, re.M) == re.findall(r"alert: (\w+)", alerts)
