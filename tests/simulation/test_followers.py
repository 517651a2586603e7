from unittest.mock import patch

import pytest

from tests.ledger.checker import Violation
from tests.simulation.followers import FollowedWorld, Follower
from tests.simulation.world import World
from topology.units import SECOND
from workers.kafka.changelogged_task import ChangeloggedTask
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.transaction_buffer import TransactionBuffer

DAY = 86_400 * SECOND


def _without_a_horizon(self, positions, take=TransactionBuffer.take_complete):
    self.horizon = 0
    return take(self, positions)


BUGS = {
    "always-intact": patch.object(TransactionBuffer, "_is_intact", lambda *_: True),
    "no-horizon": patch.object(TransactionBuffer, "take_complete", _without_a_horizon),
    "no-tombstone-limit": patch.object(CheckpointedStore, "may_miss_tombstones", False),
}


def test_a_reader_beside_a_running_task_shows_only_states_that_the_task_committed():
    shown_while_behind = 0
    for seed in range(40):
        world = FollowedWorld(seed)
        world.play()
        shown_while_behind += world.states_shown_while_behind
        assert None not in world.kafka.writers, "a follower has fenced or written"
    assert shown_while_behind > 30, "a reader must not depend on moments at which its task is idle"


def test_a_reader_follows_a_release_whose_progress_does_not_say_where_its_records_are():
    with (
        patch.object(ChangeloggedTask, "_note_ends", lambda *_: {}),
        patch.object(ChangeloggedTask, "lacks_ends", False),
    ):
        for seed in range(10):
            FollowedWorld(seed).play()


def test_a_new_reader_follows_a_task_that_stays_idle_for_weeks():
    for seed in range(6):
        world = World(seed)
        world.play()
        world.now += 30 * DAY
        for address in world.context.plan.addresses():
            follower = Follower(world, address)
            follower.catch_up()
            for _ in range(10):
                world.now += DAY
                follower.poll()
            assert follower.errors == 0


@pytest.mark.parametrize("bug", BUGS)
def test_the_followers_find_a_planted_bug(bug):
    with BUGS[bug], pytest.raises(Violation, match="never committed"):
        for seed in range(1000):
            FollowedWorld(seed).play()
