"""A replica at the moments that random faults seldom hit."""

from random import Random

import pytest
from msgspec import msgpack

from dqlang.tables.schema import Column, ColumnType, TableKind
from tests.simulation.books.workload import Bookkeeping
from tests.simulation.disk import Disk, Rows
from tests.simulation.kafka import Client, Kafka, Transaction
from topology.formats.checkpoints import RowsCommit
from topology.formats.codec import Codec
from topology.formats.deployment import TombstoneLife
from topology.formats.tables import CATALOG, VERSION, TableEntry, TableStatus, Version
from topology.kafka.connection import ClusterError
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.rows import commit_record, row_records
from topology.units import SECOND
from workers.kafka.replica import Replica, TableEnds

ENTRY = TableEntry("T/1", TableKind.CLIENT, (Column("key", ColumnType.STRING),), "", TableStatus.READY)


class Scene:
    """A scene is a rows topic with the one table `T`, and a replica that reads only when it is told to."""

    def __init__(self):
        deployment, _ = Bookkeeping.layout(0)
        self.now = self.steps = self._previous = 0
        self.disk = Rows()
        self._kafka = Kafka(lambda: self.now, {})
        self._codec = Codec(deployment.plan.epoch)
        offsets = Client(self._kafka, None, Random(0), lambda _: None)
        self.replica = Replica(Disk(self.disk, lambda _: None), deployment, None, offsets, lambda: self.now)
        self.log = self._kafka.logs[self.replica.partition]

    def commit(self, add="", remove="", is_decided=True):
        """Each letter is a row."""
        self.steps += 1
        rows = {f"T/1\0{key}": 1 for key in add} | {f"T/1\0{key}": None for key in remove}
        rows |= {f"{CATALOG}\0T": ENTRY, "T/1/private\0row": 1, f"{VERSION}\0": Version(0, self.steps)}
        changes = [(key.encode(), value and msgpack.encode(value)) for key, value in rows.items()]
        topic, transaction = self.replica.partition[0], Transaction()
        commit = commit_record(topic, self._codec, RowsCommit(self._previous, len(rows), 0, 0))
        for record in (*row_records(topic, self._codec, changes), commit):
            self._previous = self._kafka.append(record, transaction)
        if is_decided:
            transaction.is_committed = True
            transaction.settle()

    def read(self, offsets=1000):
        """Gives the rows that the replica shows then."""
        self.replica.take(*self.log.read(self.replica.position, offsets))
        published = self.replica.published
        return published and "".join(key for (key,) in published.snapshot.rows("T"))

    def read_slowly(self):
        """All that it shows while it reads to the end, one offset at a time."""
        return {self.read(1) for _ in range(self.log.end - self.replica.position + 1)}


def test_it_serves_nothing_until_it_has_reached_the_end_but_does_not_wait_for_a_dead_worker():
    scene = Scene()
    scene.commit("ab")
    scene.commit("c", remove="a")
    scene.commit("d", is_decided=False)
    assert scene.read_slowly() == {None, "bc"}
    assert not any(b"private" in key for key in scene.disk)


def test_a_large_transaction_goes_to_the_disk_in_parts_and_shows_as_a_whole():
    scene = Scene()
    scene.commit("a")
    scene.read()
    scene.commit("bcdefgh", remove="a")
    assert scene.read(4) == "a" and any(key.endswith(b"\0e") for key in scene.disk)
    assert scene.read_slowly() == {"a", "bcdefgh"}


def test_compaction_may_drop_a_record_in_favour_of_one_beyond_the_end_that_was_asked_before():
    scene = Scene()
    scene.commit("ab")
    scene.commit("cd")
    assert scene.read(2) is None
    segment_end = scene.log.end + 1
    scene.commit("ce")
    scene.log.compact(scene.now, below=segment_end)
    assert scene.read_slowly() == {None, "abcde"}


def test_a_fresh_read_does_not_end_because_the_replica_has_passed_a_transaction_that_is_compacted_away():
    scene = Scene()
    scene.commit("a")
    scene.read()
    scene.commit("b")
    ends = TableEnds(0, scene.log.end)
    scene.commit("b")
    scene.log.compact(scene.now)
    for _ in range(2):
        assert scene.read(ends.rows - scene.replica.position) == "a" and not scene.replica.published.is_fresh(ends)
    assert scene.read() == "ab" and scene.replica.published.is_fresh(ends)


def test_it_is_rebuilt_if_it_may_have_missed_a_tombstone_and_not_merely_for_its_age():
    scene = Scene()
    scene.commit("ab")
    scene.read()
    scene.now += 2 * TombstoneLife().seconds * SECOND
    scene.commit("c")
    assert scene.read() == "abc"
    scene.commit(remove="a")
    scene.commit("d")
    for _ in range(2):
        scene.log.compact(scene.now)
        scene.now += TombstoneLife().seconds * SECOND
    with pytest.raises(ClusterError, match="is rebuilt"):
        scene.read()
    assert not scene.replica.is_loaded and scene.read_slowly() == {"abc", "bcd"} and scene.replica.is_loaded


def test_it_refuses_to_go_back_with_a_topic_that_has():
    scene = Scene()
    scene.steps = 5
    scene.commit("a")
    scene.read()
    scene.steps = 0
    scene.commit("b")
    with pytest.raises(TopicsDamaged, match="has lost records"):
        scene.read()
