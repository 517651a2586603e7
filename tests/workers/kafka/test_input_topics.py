"""Who keeps the records of an input topic, and what is said when they vanish."""

from contextlib import closing

from confluent_kafka import Producer, TopicPartition
from prometheus_client import CollectorRegistry

from planner.deploy.apply import apply
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.waiting import eventually
from tests.workers.kafka.topics import drop_below, recreate, start_of
from topology.formats.messages import new_id
from topology.kafka.connection import Cluster
from topology.plans.folder import PlanFolder
from topology.units import wall_clock
from workers.metrics.tasks import TaskMetrics

RELAY = """
create queue in kind incoming mode transient {};
create queue out kind outgoing mode transient;
create rule relay for in enqueue message . into out;
"""


def relay(topic=None):
    return RELAY.format(f'interface "kafka" topic "{topic}"' if topic else "")


def numbered(*numbers):
    return [b'<m n="%d"/>' % number for number in numbers]


def losses(deployed):
    return [error.xml for error in deployed.app.messages("errors") if "DQTP0001" in error.xml]


def test_its_own_topic_never_expires_and_is_trimmed_behind_every_reader(deploy, working):
    owner = deploy(relay())
    topic, cluster = f"{owner.name}.in.in", owner.cluster
    guest = deploy(relay(topic))
    settings = cluster.topic_settings([topic])[topic]
    assert (settings["retention.ms"], settings["retention.bytes"]) == ("-1", "-1")
    owner.produce("in", numbered(0, 1, 2))
    with working(owner), closing(cluster.consumer(f"audit-{owner.name}")) as audit:
        audit.commit(offsets=[TopicPartition(topic, 0, 2)], asynchronous=False)
        owner.app.drain()
        with working(guest):
            guest.app.drain()
            eventually(lambda: start_of(cluster, topic) == 2)
        audit.commit(offsets=[TopicPartition(topic, 0, 3)], asynchronous=False)
        eventually(lambda: start_of(cluster, topic) == 3)
    assert owner.outputs("out") == guest.outputs("out") == numbered(0, 1, 2)
    assert not losses(guest)


def test_a_users_topic_is_left_alone_and_its_past_is_not_missed(deploy, working, bootstrap):
    topic, cluster = f"users-{new_id()}", Cluster(bootstrap)
    create_topics(cluster, [TopicSpec(topic, 1, {"retention.ms": "9999999"})])
    plain_clients.produce(bootstrap, topic, numbered(0, 1))
    drop_below(cluster, topic, 1)
    deployed = deploy(relay(topic) + "create queue own kind incoming mode transient;")
    deployed.produce("own", numbered(0))
    with working(deployed):
        deployed.app.drain()
        eventually(lambda: start_of(cluster, f"{deployed.name}.own.in") == 1)
    assert (start_of(cluster, topic), cluster.topic_overrides([topic])[topic]) == (1, {"retention.ms": "9999999"})
    assert deployed.outputs("out") == numbered(1) and not losses(deployed)


def test_records_that_vanish_unread_give_one_error_each_time_and_are_counted(deploy, working):
    deployed = deploy(relay())
    topic = f"{deployed.name}.in.in"
    metrics, registry = TaskMetrics(PlanFolder(deployed.plan_folder).application, wall_clock), CollectorRegistry()
    registry.register(metrics)
    for sent, start in (((0, 1, 2), 2), ((3,), 4), ((), 4)):
        deployed.produce("in", numbered(*sent))
        drop_below(deployed.cluster, topic, start)
        with working(deployed, observers=[metrics]):
            deployed.app.drain()
    assert deployed.outputs("out") == numbered(2)
    first, second = losses(deployed)
    assert "offsets 0 to 1" in first and "offsets 3 to 3" in second
    assert registry.get_sample_value("demaq_input_losses_total", {"queue": "in"}) == 2


def test_the_marker_of_a_partners_transaction_is_no_lost_record(deploy, working):
    deployed = deploy(relay())
    topic = f"{deployed.name}.in.in"
    partner = Producer({"bootstrap.servers": deployed.bootstrap, "transactional.id": topic})
    partner.init_transactions(60)
    partner.begin_transaction()
    partner.produce(topic, *numbered(0))
    partner.commit_transaction(60)
    with working(deployed):
        eventually(lambda: start_of(deployed.cluster, topic) == 2)
    with working(deployed):
        deployed.app.drain()
    assert deployed.outputs("out") == numbered(0) and not losses(deployed)


def test_a_recreated_topic_is_read_whole_though_it_has_grown_past_the_position(deploy, working):
    deployed = deploy(relay())
    topic = f"{deployed.name}.in.in"
    deployed.produce("in", numbered(0, 1))
    with working(deployed):
        deployed.app.drain()
        recreate(deployed.cluster, topic)
        deployed.produce("in", numbered(2, 3, 4))
        deployed.app.drain()
    recreate(deployed.cluster, topic)
    deployed.produce("in", numbered(5, 6, 7, 8))
    with working(deployed):
        deployed.app.drain()
    replan(deployed, relay() + "create queue more kind basic mode persistent;")
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    with working(deployed):
        deployed.app.drain()
    assert deployed.outputs("out") == numbered(*range(9))
    assert ["deleted and created again" in loss for loss in losses(deployed)] == [True, True]
    assert start_of(deployed.cluster, topic) == 0  # Somebody else has created it.
