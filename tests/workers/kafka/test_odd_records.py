"""No record stops a worker or a migration, and keys pass unchanged."""

import time

from confluent_kafka import Producer
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.workers.kafka.topics import configure
from topology.formats.codec import Codec
from topology.formats.commands import Enqueue
from topology.formats.messages import Message
from topology.formats.state import Progress
from workers.kafka.plain_records import key_bytes, key_text

APP = """
create queue in kind incoming mode persistent;
create queue out kind outgoing mode transient;
create rule relay for in
  enqueue message <m n="{count(qs:queue('in'))}"/> into out with key value qs:property("key");
"""
LOOKS_BINARY = key_text(b"\xc8").encode()


def records(deployed):
    return [(r.key(), r.value()) for r in plain_clients.consume(deployed.bootstrap, f"{deployed.name}.out.out")]


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary() | st.text().map(str.encode) | st.binary(min_size=1).map(lambda key: f"\ufdd0{key.hex()}".encode()))
def test_every_key_comes_back_from_its_text(key):
    assert key_bytes(key_text(key)) == key


def test_keys_come_out_as_they_went_in(deploy, working):
    deployed = deploy(APP)
    keys = [b"\xc8", b"\\xc8", LOOKS_BINARY, (200).to_bytes(4, "big"), b"\0\0\0\1", "zoë".encode(), b"", None]
    for key in (*keys, b"\xff" * 15_000_000):
        deployed.produce("in", [b"<m/>"], key=key)
    with working(deployed):
        deployed.app.drain()
    assert [key for key, _ in records(deployed)] == keys
    assert deployed.app.messages("in")[5].properties["key"] == "zoë"
    assert ["DQMS0002" in error.xml for error in deployed.app.messages("errors")] == [True]


def test_a_timestamp_in_another_unit_is_taken_for_the_present(deploy, working):
    deployed = deploy(APP)
    topic = f"{deployed.name}.in.in"
    configure(deployed.cluster, topic, {"message.timestamp.after.max.ms": str(2**63 - 1)})
    producer = Producer({"bootstrap.servers": deployed.bootstrap})
    for timestamp in (time.time_ns(), time.time_ns() // 1000, 2**63 - 1, 1):
        producer.produce(topic, b"<m/>", timestamp=timestamp)
    assert producer.flush(60) == 0
    with working(deployed):
        deployed.app.drain()
    assert deployed.outputs("out") == [b'<m n="%d"/>' % n for n in (1, 2, 3, 4)]


def test_a_message_without_a_key_for_a_compacted_topic_becomes_an_error(deploy, working):
    deployed = deploy(APP)
    configure(deployed.cluster, f"{deployed.name}.out.out", {"cleanup.policy": "compact"})
    for key in (None, b"k"):
        deployed.produce("in", [b"<m/>"], key=key)
    with working(deployed):
        deployed.app.drain()
    assert records(deployed) == [(b"k", b'<m n="2"/>')]
    (error,) = deployed.app.messages("errors")
    assert "DQGW0001" in error.xml and "is compacted" in error.xml


def test_a_message_that_no_segment_of_its_topic_can_hold_becomes_an_error(deploy, working):
    deployed = deploy(APP + "create rule copy for in if (/large) then enqueue message . into out else ();")
    configure(deployed.cluster, f"{deployed.name}.out.out", {"segment.bytes": str(1 << 20)})
    deployed.produce("in", [b"<large>%b</large>" % (b"x" * 2_000_000)])
    with working(deployed):
        deployed.app.drain()
    assert deployed.outputs("out") == [b'<m n="1"/>']
    assert ["takes 1,048,576" in error.xml for error in deployed.app.messages("errors")] == [True]


def test_stray_records_in_its_own_topics_stop_neither_a_worker_nor_a_migration(deploy, working):
    deployed = deploy(APP)
    codec = Codec(deployed.plan.epoch)
    whole = codec.encode(Enqueue(Message("0", "in", b"<m/>", {"correlation": "0"}, {}, "0", 0)))
    strays = [b"<m/>", None, b"\1", b"\2 later", b"\x08", whole[:7], whole[:-3], codec.encode(Progress())]
    strays += [codec.encode(Enqueue(Message("0", "elsewhere", b"<m/>", {"correlation": "0"}, {}, "0", 0)))]

    def scatter():
        topics = changes_of(deployed).current.topics
        plain_clients.produce(deployed.bootstrap, topics.inbox("main"), strays)
        for topic in (topics.history("in"), topics.state("main"), topics.deployment):
            plain_clients.produce(deployed.bootstrap, topic, [b"<m/>", None, b"\1"], key=b"stranger")
        deployed.produce("in", [b"<m/>"])

    scatter()
    with working(deployed):
        deployed.app.drain()
    scatter()
    replan(deployed, APP + "create queue more kind basic mode persistent;")
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    with working(deployed):
        deployed.app.drain()
    assert deployed.outputs("out") == [b'<m n="1"/>', b'<m n="2"/>']
    assert sum("only Demaq may write" in error.xml for error in deployed.app.messages("errors")) == 2 * len(strays)
