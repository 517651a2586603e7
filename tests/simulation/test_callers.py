"""Callers that go ahead change no result, in random applications."""

from random import Random

import pytest

from tests.ledger.checker import Violation
from tests.simulation.callers.bugs import COMMUTING_BUGS
from tests.simulation.callers.runs import compare, requests, run
from tests.simulation.callers.workload import Callers, program
from tests.simulation.world import World


def compare_runs(number, seed):
    _, context = Callers.layout(number)
    sent = list(requests(Random(seed), 0, 12))
    compare(program(number), run(context, sent, goes_ahead=True), run(context, sent))


@pytest.mark.parametrize("number", Callers.layouts)
def test_going_as_far_ahead_as_possible_changes_no_result(number):
    for seed in (number, number + 100):
        compare_runs(number, seed)


def test_going_ahead_changes_no_result_under_faults():
    for seed in range(12):
        World(seed, workload=Callers).play()


@pytest.mark.parametrize("bug", COMMUTING_BUGS)
def test_the_comparison_finds_a_conflict_that_is_overlooked(bug):
    with COMMUTING_BUGS[bug], pytest.raises(Violation):
        for number in Callers.layouts:
            compare_runs(number, number)
