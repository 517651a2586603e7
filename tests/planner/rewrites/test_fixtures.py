"""Each rewrite turns its fixture into the expected text, which does what the original does."""

import pytest

from dqlang.printer import print_module
from planner.allocation.estimate import estimate
from planner.planning import write_plan
from planner.rewrites import rewrite
from tests.planner.rewrites.comparing import FIXTURES, histories, inputs_for
from topology.model.checking import load_application

SITES = {
    "chain": "chain:weigh",
    "pack": "pack:receipt",
    "replicate": "replicate:books/booksBySubject",
    "ship": "ship:describe",
    "broadcast": "broadcast:books",
}


@pytest.mark.parametrize("name", SITES)
def test_a_rewrite_gives_the_expected_program(name):
    application = load_application(FIXTURES / f"{name}.dq")
    [module] = rewrite(application, estimate(application), 4, [SITES[name]]).application.program.modules
    expected = FIXTURES / f"{name}.after.dq"
    assert print_module(module) == expected.read_text()
    assert load_application(expected).program.modules[0] == module


@pytest.mark.parametrize("hosts", [1, 3, 4])
@pytest.mark.parametrize("name", SITES)
def test_the_rewritten_program_does_the_same_when_drained_between_inputs(name, hosts, tmp_path):
    app_file = FIXTURES / f"{name}.dq"
    plan = write_plan(app_file, tmp_path, hosts=hosts, rewrites=SITES[name])
    assert (len(list(plan.addresses())) > 1) == (hosts > 1)
    inputs = inputs_for(app_file, seed=hosts, count=120)
    expected = histories(app_file, inputs)
    assert expected["answers"]
    assert expected.get("failed") or expected["errors"]
    assert histories(app_file, inputs, tmp_path) == expected
