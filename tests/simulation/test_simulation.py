from collections import Counter

import pytest

from tests.ledger.checker import Violation
from tests.simulation.workloads import BOOKS_BUGS, BUGS, WORKLOADS
from tests.simulation.world import World
from topology.kafka.integrity import TopicsDamaged

COMMIT_STEPS = ("before the transaction", "among the records", "before the decision", "after the decision")
FAULTS = {
    *(f"{kind} {step}" for kind in ("crash", "error") for step in (*COMMIT_STEPS, "before fencing", "while restoring")),
    *("crash before the store is written", "crash after the store is written", "transaction timeout"),
    *("zombie", "rebalance", "lost disk", "stale disk", "compaction", "outage"),
}


@pytest.mark.parametrize("first", [0, 1, 2], ids=["ledger", "market", "books"])
def test_the_guarantees_hold_under_every_kind_of_fault(first):
    faults = Counter()
    for seed in range(first, 180, 3):
        world = World(seed)
        try:
            world.play()
        except Exception as error:
            error.add_note(f"replay it with: python -m tests.simulation --seed {seed}")
            raise
        faults += world.faults
    assert faults.keys() >= FAULTS


def test_each_occurrence_of_a_changing_schedule_gives_one_tick():
    faults = Counter()
    for seed in range(20):
        world = World(seed, workload=WORKLOADS["schedules"])
        world.play()
        faults += world.faults
    assert faults.keys() >= {"zombie", "rebalance", "lost disk", "stale disk", "outage"}


@pytest.mark.parametrize("seed", [6, 7, 8])
def test_a_seed_replays(seed, capsys):
    traces = []
    for _ in range(2):
        World(seed, trace=True).play()
        traces.append(capsys.readouterr().out)
    assert traces[0] == traces[1] and "commits" in traces[0]


@pytest.mark.parametrize("bug", BUGS)
def test_the_checker_finds_a_planted_bug(bug):
    workload, planted = BUGS[bug]

    def is_found(seed):
        try:
            World(seed, workload=workload).play()
        except Violation:
            return True
        except AssertionError:
            pass  # The code's own assertions may notice first, but this is the checker's test.
        return False

    with planted:
        assert any(map(is_found, range(1000)))


@pytest.mark.parametrize("bug", BOOKS_BUGS)
def test_each_check_of_the_books_finds_its_planted_bugs(bug):
    check, planted = BOOKS_BUGS[bug]

    def is_found(seed):
        try:
            World(seed, workload=WORKLOADS["books"]).play()
        except Violation as violation:
            return violation.guarantee == check
        except (AssertionError, TopicsDamaged):
            pass  # The code's own checks may notice first.
        return False

    with planted:
        assert any(map(is_found, range(1000)))
