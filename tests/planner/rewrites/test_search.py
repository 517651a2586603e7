"""`--rewrite all`, and the ranking for `planner explain`."""

import itertools

import pytest

from demaq.tools.load.workload import read_workload
from demaq.tools.scenarios import run_scenario
from planner.allocation.estimate import estimate
from planner.planning import plan_application, write_plan
from planner.rewrites import advise, rewrite
from tests.planner.rewrites.comparing import FIXTURES, histories
from tests.support.requirements import ROOT
from topology.model.checking import load_application

BOOKSHOP = ROOT / "examples" / "bookshop"
CASES = ["baskets", "catalog", "deadlines", "faults", "invoices", "loyalty", "stock"]
BOOKSHOP_SITES = (
    "replicate:orders/ordersByCustomer,ship:reportOrderStatus,"
    "broadcast:items,broadcast:authors,broadcast:customers,broadcast:countries,broadcast:shippingRates"
)


@pytest.mark.parametrize("case", CASES)
def test_the_shared_cases_pass_with_all_rewrites_at_four_hosts(case, shared, tmp_path):
    write_plan(shared / "cases" / f"{case}.dq", tmp_path, hosts=4, rewrites="all")
    assert run_scenario(shared / "cases" / f"{case}.xml", tmp_path) == []


@pytest.mark.parametrize("sites", ["ship", "broadcast"])
def test_the_catalog_passes_with_either_way_to_reach_its_books(sites, shared, tmp_path):
    write_plan(shared / "cases" / "catalog.dq", tmp_path, hosts=4, rewrites=sites)
    assert run_scenario(shared / "cases" / "catalog.xml", tmp_path) == []


def without_ids(queues):
    """The message that completes a join gives its result the id, and between tasks either side may come last."""
    return {
        name: sorted((time, body, *(sorted(labels.items()) for labels in rest)) for time, _, body, *rest in held)
        for name, held in queues.items()
    }


def test_the_rewritten_bookshop_does_what_the_original_does(tmp_path):
    workload, variables = read_workload(BOOKSHOP / "workload.xml", scale=0.0003), {"restockDelay": "P1D"}
    inputs = [*workload.setup(seed=1), *itertools.islice(workload.mix(seed=1), 150)]
    write_plan(workload.app_file, tmp_path, hosts=4, rewrites=BOOKSHOP_SITES)
    expected = without_ids(histories(workload.app_file, inputs, variables=variables))
    assert len(expected["replies"]) == 150
    assert without_ids(histories(workload.app_file, inputs, tmp_path, variables)) == expected


def test_nothing_is_rewritten_unasked():
    planned = plan_application(FIXTURES / "broadcast.dq", hosts=4)
    assert planned.application.program == load_application(FIXTURES / "broadcast.dq").program


def test_no_rewrite_pays_on_one_host():
    application = load_application(FIXTURES / "ship.dq")
    assert rewrite(application, estimate(application), 1, ["all"]).applied == ()


def read_mostly(application):
    """A profile in which the rules for lookups are nearly all the work."""
    profile = estimate(application)
    profile.queues["lookups"].seconds *= 100
    for rule in application.queues["lookups"].rules:
        profile.rules[rule.name].seconds *= 100
    return profile


def test_the_search_finds_rewrites_that_pay_only_together():
    application = load_application(FIXTURES / "ship.dq")
    best, *advice = advise(application, read_mostly(application), 4)
    chosen = [found for found in advice if found.is_chosen]
    assert (best.name, best.speedup > 3.5) == ("all", True)
    assert {"broadcast:books", "broadcast:writers"} <= {found.name for found in chosen}
    assert "ship:describe" in {found.name for found in advice} - {found.name for found in chosen}
    assert advice[: len(chosen)] == sorted(chosen, key=lambda found: -found.gain)
    assert all(found.speedup < 1.2 and found.gain > 0 and found.rewrite.relaxes for found in chosen)


def test_refused_rewrites_come_last_with_their_reasons():
    application = load_application(FIXTURES / "broadcast.dq")
    advice = advise(application, read_mostly(application), 4)
    refused = {found.name: found.refusal for found in advice if found.speedup is None}
    assert refused["replicate:books/bookById"] == "reshelve may delete from books"
    assert [found.name for found in advice[-len(refused) :]] == list(refused)


@pytest.mark.parametrize(("require", "asks"), [("", 5), ("require count(qs:history()) eq 30", 30)])
def test_a_loop_over_a_slice_is_forecast_by_the_length_that_the_slice_keeps(tmp_path, require, asks):
    (file := tmp_path / "app.dq").write_text(f"""
        create queue loans kind incoming mode persistent;
        create queue books kind incoming mode persistent;
        create queue questions kind incoming mode transient;
        create queue answers kind outgoing mode transient;
        create slicing byReader queue loans value /loan/@reader {require};
        create slicing byIsbn queue books value /book/@isbn;
        create rule list for questions
          enqueue message <books>{{
            for $loan in qs:slice(/question/@reader, "byReader")/loan return qs:slice($loan/@isbn, "byIsbn")
          }}</books> into answers;
    """)
    application = load_application(file)
    queues = rewrite(application, estimate(application), 4, ["ship:list"]).profile.queues
    assert queues["list-ask-byIsbn"].count == asks * queues["questions"].count
