"""`demaq run --bootstrap` keeps its positions in its data folder."""

from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

import demaq
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.support import plain_clients
from tests.support.commands import run
from tests.workers.kafka.topics import drop_below, recreate, start_of
from topology.formats.messages import new_id
from topology.kafka.connection import Cluster
from topology.kafka.inputs import NOTE_PREFIX, unread_records
from topology.kafka.reading import Reader
from workers.embedded.opening import open_embedded
from workers.kafka.plain_records import from_record


class Local:
    def __init__(self, folder, bootstrap):
        self.name = f"app-{new_id()[:8]}"
        self.topic, self.group = f"{self.name}.pay.in", f"{self.name}.demaq.run"
        self.cluster = Cluster(bootstrap)
        self.file, self.data = folder / f"{self.name}.dq", folder / "data"
        self.file.write_text("create queue pay kind incoming mode persistent;")

    def run(self, *options):
        options = options or ("--data", self.data)
        return run("demaq", "run", self.file, "--bootstrap", self.cluster.bootstrap, "--exit-when-idle", *options)

    def produce(self, *numbers):
        plain_clients.produce(self.cluster.bootstrap, self.topic, [b"<n>%d</n>" % number for number in numbers])

    def held(self, queue="pay", days_later=0):
        with demaq.open(self.file, self.data) as app:
            app.advance(days_later * 86_400)
            app.drain()
            return [message.xml for message in app.messages(queue)]

    def opened(self):
        return closing(open_embedded(self.file, self.data))


@pytest.fixture
def local(tmp_path, bootstrap):
    return Local(tmp_path, bootstrap)


def payments(*numbers):
    return [f"<n>{number}</n>" for number in numbers]


def test_it_trims_its_own_topic_and_reports_what_vanishes_unread(local):
    assert not local.run("--temporary").stderr
    assert local.cluster.topic_overrides([local.topic])[local.topic]["retention.ms"] == "-1"
    local.produce(0, 1)
    assert local.run("--temporary", "--print", "pay").stdout.split() == payments(0, 1)
    local.run()
    assert start_of(local.cluster, local.topic) == 2
    local.produce(2, 3)
    drop_below(local.cluster, local.topic, 3)
    assert "offsets 2 to 2" in local.run().stderr
    recreate(local.cluster, local.topic)
    local.produce(4, 5, 6, 7, 8)
    with local.opened() as runtime:
        assert unread_records(runtime.notes(NOTE_PREFIX), local.cluster, local.name, local.topic) == 5
    assert "deleted and created again" in local.run().stderr
    local.held(days_later=8)
    local.cluster.admin.delete_consumer_groups([local.group])[local.group].result()
    local.run()
    assert local.held() == payments(0, 1, *range(3, 9))
    assert ["DQTP0001" in error for error in local.held("errors")] == [True, True]
    assert start_of(local.cluster, local.topic) == 0  # Somebody else has created it.


@pytest.mark.parametrize(("committed", "days_later"), [(1, 0), (2, 8), (None, 8)])
def test_a_folder_without_positions_neither_doubles_nor_skips(local, committed, days_later):
    """It has taken two records. Its group's offset lags, is right, or has expired."""
    create_topics(local.cluster, [TopicSpec(local.topic, 1, {})])
    local.produce(0, 1)
    with local.opened() as runtime, Reader(local.cluster, "test") as reader:
        taken = [from_record(record, "pay", runtime.context, "") for record in reader.everything([(local.topic, 0)])]
        runtime.submit(checked.idempotent() for checked in taken)
        runtime.drain()
    if committed:
        with closing(local.cluster.consumer(local.group)) as consumer:
            consumer.commit(offsets=[TopicPartition(local.topic, 0, committed)], asynchronous=False)
    local.held(days_later=days_later)
    local.produce(2)
    local.run()
    assert local.held() == payments(0, 1, 2)


def test_a_renamed_queue_reads_on_in_its_former_topic_while_the_clause_stands(local):
    """The folder has no positions, so it knows the first record by the id that it got under the old name."""
    create_topics(local.cluster, [TopicSpec(local.topic, 1, {})])
    local.produce(0)
    with local.opened() as runtime, Reader(local.cluster, "test") as reader:
        runtime.submit(
            from_record(record, "pay", runtime.context, "") for record in reader.everything([(local.topic, 0)])
        )
        runtime.drain()
    local.produce(1)
    local.file.write_text("create queue settle formerly pay kind incoming mode persistent;")
    local.run()
    assert local.held("settle") == payments(0, 1)
    local.produce(2)
    local.file.write_text("create queue settle kind incoming mode persistent;")
    refused = run("demaq", "run", local.file, "--bootstrap", local.cluster.bootstrap, "--data", local.data, status=1)
    assert f"1 unread record of settle (in the topic {local.topic})" in refused.stderr


def test_a_keyless_message_for_a_compacted_topic_fails_alone_and_a_binary_key_passes(local):
    local.file.write_text("""create queue pay kind incoming mode transient; create queue o kind outgoing mode transient;
        create rule relay for pay enqueue message . into o with key value qs:property("key");""")
    out, bootstrap = f"{local.name}.o.out", local.cluster.bootstrap
    create_topics(local.cluster, [TopicSpec(local.topic, 1, {}), TopicSpec(out, 1, {"cleanup.policy": "compact"})])
    for key in (None, b"\xc8"):
        plain_clients.produce(bootstrap, local.topic, [b"<m/>"], key=key)
    local.run()
    assert [record.key() for record in plain_clients.consume(bootstrap, out)] == [b"\xc8"]
    assert ["DQGW0001" in error for error in local.held("errors")] == [True]
