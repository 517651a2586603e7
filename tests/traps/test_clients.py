"""The client library's defaults, and the gaps that a reader meets."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaException, Producer, TopicPartition

from demaq.tools.broker import Broker
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.support import plain_clients
from tests.support.clusters import bootstrap_of, three_nodes
from tests.support.waiting import eventually
from topology.formats.records import Record
from topology.kafka import connection
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.reading import Reader
from topology.kafka.writing import Sender, TransactionalWriter
from topology.messages.routing import partition_of
from topology.model.limits import Limits

KEYS = [f"key {number}".encode() for number in range(30)]


def is_placed_as_by_java(cluster, topic):
    records = plain_clients.consume(cluster.bootstrap, topic)
    assert len(records) == len(KEYS)
    return all(record.partition() == partition_of(record.key().decode(), 5) for record in records)


def test_keys_are_placed_as_by_java_clients_which_is_not_the_default(cluster, new_topic):
    ours, theirs = new_topic(5), new_topic(5)
    Sender(cluster, Limits()).send(Record(ours, -1, key, b"") for key in KEYS)
    plain = Producer({"bootstrap.servers": cluster.bootstrap})
    for key in KEYS:
        plain.produce(theirs, b"", key)
    plain.flush()
    assert is_placed_as_by_java(cluster, ours)
    assert not is_placed_as_by_java(cluster, theirs)


def test_records_may_pass_the_default_of_one_megabyte(cluster, new_topic):
    topic, value = new_topic(settings={"max.message.bytes": "20000000"}), b"x" * 12_000_000
    with pytest.raises(KafkaException, match="too large"):
        Producer({"bootstrap.servers": cluster.bootstrap}).produce(topic, value)
    Sender(cluster, Limits()).send([Record(topic, 0, None, value)])
    with Reader(cluster, "traps") as reader:
        assert [record.value for record in reader.everything([(topic, 0)])] == [value]


def test_consume_waits_to_fill_its_batch_and_a_reader_does_not(cluster, new_topic):
    topic = new_topic()
    plain_clients.produce(cluster.bootstrap, topic, [b"one", b"two"])
    with closing(Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": topic})) as plain:
        plain.assign([TopicPartition(topic, 0, 0)])
        assert plain.poll(60).value() == b"one"
        started = time.monotonic()
        assert len(plain.consume(10, 0.15)) == 1
        assert time.monotonic() - started > 0.14
    with Reader(cluster, topic, follows=True) as reader:
        reader.assign({(topic, 0): 1})
        assert [record.value for record in reader.poll(3600)] == [b"two"]


def test_a_reader_commits_no_offset(cluster, new_topic):
    topic = new_topic()
    plain_clients.produce(cluster.bootstrap, topic, [b"read"])
    with Reader(cluster, topic) as reader:
        assert len(list(reader.everything([(topic, 0)]))) == 1
    with closing(cluster.consumer(topic)) as consumer:
        assert consumer.committed([TopicPartition(topic, 0)], 60)[0].offset == OFFSET_INVALID


def test_a_follower_does_not_skip_dropped_records(cluster, new_topic):
    topic = new_topic()
    plain_clients.produce(cluster.bootstrap, topic, [b"dropped", b"kept"])
    for deletion in cluster.admin.delete_records([TopicPartition(topic, 0, 1)]).values():
        deletion.result()
    with Reader(cluster, topic, follows=True) as reader, pytest.raises(ClusterError, match="out of range"):
        reader.assign({(topic, 0): 0})
        eventually(lambda: reader.poll(1))


def test_a_reader_crosses_the_gaps_of_compaction_where_tombstones_have_gone_too(cluster, new_topic):
    eager = {"segment.ms": "10", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    topic = new_topic(settings={"cleanup.policy": "compact", **eager})
    writer = TransactionalWriter(cluster, Limits(), topic)
    writer.fence()
    writer.commit([Record(topic, 0, b"kept", b"old"), Record(topic, 0, b"deleted", b"value")])
    writer.commit([Record(topic, 0, b"kept", b"new"), Record(topic, 0, b"deleted", None)])

    def is_compacted():
        writer.commit([Record(topic, 0, b"filler", b"")])  # The newest segment is never compacted.
        left = [(record.key, record.value) for record in reader.everything([(topic, 0)]) if record.key != b"filler"]
        return left == [(b"kept", b"new")]

    with Reader(cluster, "traps") as reader:
        eventually(is_compacted, 120)
    assert cluster.starts([(topic, 0)]) == {(topic, 0): 0}  # So a later start shows that records were lost.


def test_a_tombstone_s_time_runs_from_its_first_cleaning_however_old_it_is(cluster, new_topic):
    hour = 3_600_000
    eager = {"segment.ms": "10", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": str(hour)}
    topic, producer = new_topic(settings={"cleanup.policy": "compact", **eager}), cluster.producer(Limits())
    long_ago = int(time.time() * 1000) - 100 * hour

    def values_of(key):
        producer.produce(topic, b"", b"filler")
        producer.flush()
        return [record.value for record in reader.everything([(topic, 0)]) if record.key == key]

    with Reader(cluster, "traps") as reader:
        for key in (b"first", b"second"):
            producer.produce(topic, b"value", key, timestamp=long_ago)
            producer.produce(topic, None, key, timestamp=long_ago)
            eventually(lambda key=key: b"value" not in values_of(key), 120)
        assert values_of(b"first") == values_of(b"second") == [None]


def test_ends_are_never_a_guess_while_a_leader_is_dead_and_trimming_finds_its_successor(can_run_kafka, tmp_path):
    with three_nodes(tmp_path, {"broker.session.timeout.ms": 2000}) as nodes:
        cluster, partitions = Cluster(bootstrap_of(nodes)), [("spread", number) for number in range(3)]
        create_topics(cluster, [TopicSpec("spread", 3, {})])
        Sender(cluster, Limits()).send(Record(*partition, None, b"") for partition in partitions)
        assert cluster.ends(partitions) == dict.fromkeys(partitions, 1)
        cluster.trim([TopicPartition(*partition, 0) for partition in partitions])
        nodes[1].kill()

        def ends():
            with suppress(ClusterError):
                return cluster.ends(partitions)

        def trim():
            with suppress(ClusterError):
                cluster.trim([TopicPartition(*partition, 1) for partition in partitions])
                return True

        assert eventually(ends) == dict.fromkeys(partitions, 1)
        eventually(trim)
        assert cluster.starts(partitions) == dict.fromkeys(partitions, 1)


def test_ends_are_found_after_a_leader_has_come_back_with_a_new_epoch(can_run_kafka, tmp_path):
    with Broker(tmp_path) as broker:
        cluster, partition = Cluster(broker.bootstrap), ("kept", 0)
        create_topics(cluster, [TopicSpec("kept", 1, {})])
        Sender(cluster, Limits()).send([Record(*partition, None, b"")])
        assert cluster.ends([partition]) == {partition: 1}
        broker.stop()
        broker.start()
        assert cluster.ends([partition]) == {partition: 1}


def test_no_client_makes_a_topic_by_asking_for_it_though_a_broker_by_default_would(can_run_kafka, tmp_path):
    with Broker(tmp_path, settings={"auto.create.topics.enable": "true"}) as broker:
        cluster = Cluster(broker.bootstrap, {"allow.auto.create.topics": "true"})
        with pytest.raises(ClusterError):
            cluster.trim([TopicPartition("trimmed", 0, 0)])
        with pytest.raises(ClusterError):
            cluster.ends([("measured", 0)], anew=True)
        with Reader(cluster, "traps") as reader:
            reader.assign({("read", 0): 0})
        cluster.producer(Limits()).list_topics("written", 60)
        Producer({"bootstrap.servers": broker.bootstrap}).list_topics("plain", 60)
        eventually(lambda: "plain" in cluster.partition_counts())
        assert cluster.partition_counts().keys().isdisjoint({"trimmed", "measured", "read", "written"})


def test_offsets_are_found_by_many_threads_at_once(cluster, new_topic):
    topics, cold = [new_topic() for _ in range(3)], Cluster(cluster.bootstrap)
    Sender(cluster, Limits()).send(Record(topic, 0, None, b"") for n, topic in enumerate(topics) for _ in range(n))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda topic: cold.ends([(topic, 0)])[topic, 0], topics * 100))
    assert found == [0, 1, 2] * 100


@pytest.mark.parametrize("lacks", ["topic", "partition"])
def test_what_does_not_exist_has_no_offsets_even_beside_what_does(cluster, new_topic, lacks):
    topic = new_topic()
    with pytest.raises(ClusterError, match=r"cannot read offsets .* Unknown"):
        cluster.ends([(topic, 0), (f"{topic}-gone", 0) if lacks == "topic" else (topic, 1)])


def test_a_broker_that_is_not_there_is_logged_once_and_named_as_the_cause(caplog, monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT", 2.0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed.getsockname())
        with pytest.raises(ClusterError, match="Connection refused"):
            Cluster(address).ends([("any", 0)])
    assert 1 <= sum(address in message for message in caplog.messages) <= 2  # The quiet time may begin anew.


def test_a_reader_ends_when_what_it_was_about_to_read_is_trimmed(cluster, new_topic):
    partition = (new_topic(), 0)
    Sender(cluster, Limits()).send([Record(*partition, None, b"")] * 3)

    class TrimmedMeanwhile(Cluster):
        def starts(self, partitions):
            found = super().starts(partitions)
            cluster.trim([TopicPartition(*partition, 3)])
            return found

    with Reader(TrimmedMeanwhile(cluster.bootstrap), "traps") as reader:
        assert list(reader.everything([partition])) == []
