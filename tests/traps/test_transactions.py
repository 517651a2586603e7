"""What Kafka's transactions really do, and that Demaq's writer copes. The simulation's model follows these tests."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest
from confluent_kafka import KafkaException, Producer

from demaq.tools.broker import Broker
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.support import plain_clients
from tests.support.waiting import eventually
from topology.formats.records import Record
from topology.kafka import writing
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.reading import Reader
from topology.kafka.writing import Fenced, TransactionalWriter
from topology.model.limits import Limits


@pytest.fixture(scope="module")
def own_broker(can_run_kafka, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("stalling")) as broker:
        yield broker


@contextmanager
def stalled(broker):
    broker.pause()
    try:
        yield
    finally:
        broker.resume()


def with_topic(broker, topic):
    cluster = Cluster(broker.bootstrap)
    create_topics(cluster, [TopicSpec(topic, 1, {})])
    return cluster, topic


def begun(cluster, id, settings=None):
    """The library's own producer, inside a transaction."""
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": id, **(settings or {})})
    producer.init_transactions(60)
    producer.begin_transaction()
    return producer


def fenced_writer(cluster, id, settings=None, limits=None):
    writer = TransactionalWriter(cluster, limits or Limits(), id, settings)
    writer.fence()
    return writer


def committed(cluster, topic):
    with Reader(cluster, "traps") as reader:
        return [record.value for record in reader.everything([(topic, 0)])]


def records(topic, *values):
    return [Record(topic, 0, None, value) for value in values]


def write_aborted(cluster, topic):
    producer = begun(cluster, topic)
    producer.produce(topic, b"aborted", partition=0)
    producer.flush()
    producer.abort_transaction(60)


def test_a_reader_gets_past_aborted_records_and_markers(cluster, new_topic):
    topic = new_topic()
    write_aborted(cluster, topic)
    ends = fenced_writer(cluster, topic).commit(records(topic, b"kept"), [topic])
    assert ends == {topic: 3}
    eventually(lambda: cluster.ends([(topic, 0)]) == {(topic, 0): 4})
    assert committed(cluster, topic) == [b"kept"]


def test_the_librarys_mock_cluster_shows_aborted_records_and_so_proves_nothing():
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    (broker,) = owner.list_topics("mocked", timeout=30).brokers.values()
    mock = Cluster(f"{broker.host}:{broker.port}")
    write_aborted(mock, "mocked")
    assert b"aborted" in [record.value() for record in plain_clients.consume(mock.bootstrap, "mocked")]


def test_the_library_commits_without_records_that_it_refused_locally(cluster, new_topic):
    topic = new_topic()
    producer = begun(cluster, topic, {"queue.buffering.max.messages": 1, "message.max.bytes": 1000})
    with pytest.raises(KafkaException):
        producer.produce(topic, b"x" * 2000)
    producer.produce(topic, b"first")
    with pytest.raises(BufferError):
        producer.produce(topic, b"second")
    producer.commit_transaction(60)
    assert committed(cluster, topic) == [b"first"]


def test_a_full_local_queue_only_delays_the_writer(cluster, new_topic):
    topic, values = new_topic(), [b"%d" % number for number in range(20)]
    fenced_writer(cluster, topic, {"queue.buffering.max.messages": 2}).commit(records(topic, *values))
    assert committed(cluster, topic) == values


@pytest.mark.parametrize("size", [5000, 8_000_000], ids=["refused by the broker", "refused by the client"])
def test_a_refused_record_fails_the_whole_transaction(cluster, new_topic, size):
    topic, small = new_topic(), new_topic(settings={"max.message.bytes": "1000"})
    writer = fenced_writer(cluster, topic, limits=Limits(max_message_bytes=1000))
    with pytest.raises(ClusterError, match="too large"):
        writer.commit([*records(topic, b"lost"), *records(small, b"x" * size)])
    fenced_writer(cluster, topic).commit(records(topic, b"next"))
    assert committed(cluster, topic) == [b"next"]


def test_a_commit_that_timed_out_may_have_succeeded(own_broker):
    cluster, topic = with_topic(own_broker, "unknown")
    producer = begun(cluster, topic)
    producer.produce(topic, b"unknown")
    producer.flush()
    with stalled(own_broker), pytest.raises(KafkaException, match="_TIMED_OUT"):
        producer.commit_transaction(2)
    assert committed(cluster, topic) == [b"unknown"]


def test_a_stalled_broker_only_delays_the_writer(own_broker):
    cluster, topic = with_topic(own_broker, "delayed")
    writer = fenced_writer(cluster, topic)
    with ThreadPoolExecutor() as pool, stalled(own_broker):
        commit = pool.submit(writer.commit, records(topic, b"once"), [topic])
        assert not wait([commit], 2).done
    assert commit.result() == {topic: 1}
    assert committed(cluster, topic) == [b"once"]


def test_the_writer_leaves_a_commit_that_timed_out_to_its_successor(own_broker, monkeypatch):
    cluster, topic = with_topic(own_broker, "abandoned")
    writer = fenced_writer(cluster, topic)
    with monkeypatch.context() as patch, stalled(own_broker), pytest.raises(ClusterError, match="cannot commit"):
        patch.setattr(writing, "_CALL_TIMEOUT_SECONDS", 1)
        writer.commit(records(topic, b"lost"))
    fenced_writer(cluster, topic).commit(records(topic, b"next"))
    assert committed(cluster, topic) == [b"next"]


def test_a_successor_shuts_out_a_writer_that_commits_no_offsets(cluster, new_topic):
    """As in a transaction that only fires a timer, where no consumer group could stop a zombie."""
    topic = new_topic()
    zombie = fenced_writer(cluster, topic)
    zombie.commit(records(topic, b"before"))
    fenced_writer(cluster, topic)
    with pytest.raises(Fenced):
        zombie.commit(records(topic, b"after"))
    assert committed(cluster, topic) == [b"before"]


def test_an_open_transaction_hides_later_commits_until_it_is_fenced(cluster, new_topic):
    topic = new_topic()
    predecessor = begun(cluster, topic)
    predecessor.produce(topic, b"open")
    predecessor.flush()
    plain_clients.produce(cluster.bootstrap, topic, [b"behind"])
    assert (cluster.stable_ends([(topic, 0)]), cluster.ends([(topic, 0)])) == ({(topic, 0): 0}, {(topic, 0): 2})
    fenced_writer(cluster, topic)
    assert cluster.stable_ends([(topic, 0)]) == {(topic, 0): 3}
    assert committed(cluster, topic) == [b"behind"]
