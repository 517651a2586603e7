"""A plan changes no result: the shared cases and the bookshop, under each strategy."""

from functools import cache
from itertools import product

import pytest

from demaq.tools.scenarios import run_scenario
from planner.allocation import Strategy
from planner.planning import write_plan
from tests.support.requirements import ROOT
from topology.plans.folder import PlanFolder
from workers.embedded import opening as runtime
from workers.engine.context import TaskContext

BOOKSHOP = ROOT / "examples" / "bookshop"
CASES = ["baskets", "catalog", "deadlines", "faults", "invoices", "loyalty", "stock"]


def distinct_plans(app_file, folder):
    """Strategies often agree, and a plan that has been run need not run again."""
    seen = set()
    for hosts, strategy in product([1, 2, 4, 8], Strategy):
        out = folder / f"{strategy}-{hosts}"
        plan = write_plan(app_file, out, hosts=hosts, strategy=strategy)
        assert sum(group.workers for group in plan.groups) <= hosts
        assert sorted(queue for group in plan.groups for queue in group.queues) == sorted(plan.placements)
        if plan.epoch not in seen:
            seen.add(plan.epoch)
            yield out


@pytest.mark.parametrize("case", CASES)
def test_a_shared_case_passes_in_every_layout(case, shared, tmp_path):
    for plan in distinct_plans(shared / "cases" / f"{case}.dq", tmp_path):
        assert run_scenario(shared / "cases" / f"{case}.xml", plan) == [], plan.name


def compile_once(patch):
    """Compiled programs hold no history, so the scenarios of one plan can share them."""
    hosts = {}

    def host(application, *arguments, **options):
        if id(application) not in hosts:
            hosts[id(application)] = TaskContext(application, *arguments, **options)
        return hosts[id(application)]

    patch.setattr(runtime, "TaskContext", host)
    patch.setattr(runtime, "plan_for", cache(runtime.plan_for))
    patch.setattr(PlanFolder, "host_program", cache(PlanFolder.host_program))


def test_the_bookshop_passes_in_every_layout(tmp_path):
    scenarios = sorted((BOOKSHOP / "scenarios").glob("*.xml"))
    assert scenarios
    for plan in distinct_plans(BOOKSHOP / "bookshop.dq", tmp_path):
        with pytest.MonkeyPatch.context() as patch:
            compile_once(patch)
            for scenario in scenarios:
                assert run_scenario(scenario, plan) == [], f"{plan.name}: {scenario.name}"


def test_the_bookshop_runs_on_kafka_with_four_workers(deploy):
    deployed = deploy(BOOKSHOP / "bookshop.dq", hosts=4)
    workers = [deployed.start_worker(group.name, n) for group in deployed.plan.groups for n in range(group.workers)]
    assert len(workers) == 4
    assert deployed.play(BOOKSHOP / "scenarios" / "orders.xml") == []
