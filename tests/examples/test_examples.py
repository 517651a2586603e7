"""Every application under examples/ checks clean, and every scenario there passes."""

import pytest
from lxml import etree
from typer.testing import CliRunner

import demaq
from demaq.cli import demaq_command
from demaq.tools.scenarios import run_scenario
from demaq.tools.scenarios.steps import read_scenario
from planner.planning import write_plan
from tests.support.requirements import ROOT

EXAMPLES = ROOT / "examples"
SCENARIOS = {
    path: read_scenario(path)
    for path in sorted(EXAMPLES.rglob("*.xml"))
    if etree.parse(path).getroot().tag == "scenario"
}


def name_of(path):
    return str(path.relative_to(EXAMPLES))


@pytest.mark.parametrize("app", sorted(EXAMPLES.rglob("*.dq")), ids=name_of)
def test_an_example_has_a_scenario_and_no_warning(app):
    scenarios = [scenario for scenario in SCENARIOS.values() if scenario.app_file.resolve() == app]
    assert scenarios
    assignments = [f"--set={name}={value}" for name, value in scenarios[0].variables.items()]
    result = CliRunner().invoke(demaq_command(), ["check", "--strict", str(app), *assignments], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")


@pytest.mark.parametrize("path", SCENARIOS, ids=name_of)
def test_a_scenario_passes(path):
    assert run_scenario(path) == []


@pytest.mark.parametrize("path", SCENARIOS, ids=name_of)
def test_a_scenario_passes_on_four_hosts(path, tmp_path):
    write_plan(SCENARIOS[path].app_file, tmp_path, hosts=4)
    assert run_scenario(path, tmp_path) == []


def test_the_oasis_invoice_is_disputed_for_the_goods_that_its_despatch_advice_lacks(shared):
    """It bills 100 kg of beeswax, of which 90 kg were despatched."""
    with demaq.open(EXAMPLES / "invoice-matching" / "invoice-matching.dq") as app:
        for queue, document in (("invoices", "Invoice"), ("orders", "Order"), ("despatches", "DespatchAdvice")):
            app.send(queue, (shared / "samples" / "ubl" / f"UBL-{document}-2.0-Example.xml").read_bytes())
        app.drain()
        assert app.messages("decisions") == []
        app.advance(15 * 86_400)
        (decision,) = (etree.fromstring(message.body) for message in app.messages("decisions"))
    assert (decision.tag, decision.get("invoice")) == ("disputed", "A00095678")
    assert [dict(objection.attrib) for objection in decision] == [
        {"what": "goods", "line": "1", "billed": "100", "despatched": "90"}
    ]


def test_open_items_leave_the_matching_partitioned_by_order(tmp_path):
    plan = write_plan(EXAMPLES / "invoice-matching" / "invoice-matching.dq", tmp_path, hosts=4)
    for queue in ("orders", "despatches", "invoices", "decisions", "deadlines"):
        assert plan.placements[queue].spread == "slicing"
    assert plan.group(plan.placements["invoices"].group).partitions > 1
