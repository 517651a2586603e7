"""The topic settings follow `qs:erase-within`, and no reader outlasts the tombstones unnoticed."""

from planner.deploy.apply import apply
from planner.topics import compaction
from planner.topics.admin import configure_topics, delete_topics
from planner.topics.erasure import ErasureTimes
from planner.topics.specs import TopicSpec
from tests.planner.changing import changes_of, replan
from tests.support.waiting import eventually
from tests.workers.kafka.topics import configure
from topology.formats.deployment import TombstoneLife
from topology.formats.outboxes import OutboxPosition
from topology.formats.records import Record
from topology.kafka.deployment import find_deployment
from topology.kafka.outboxes import position_key
from topology.kafka.writing import Sender
from topology.model.limits import Limits
from topology.plans.topics import Topics
from topology.units import DAY, SECOND

APP = """
create queue in kind incoming mode persistent response replies interface "http";
create queue feed kind incoming mode transient;
create queue replies kind outgoing mode transient;
create queue log kind basic mode persistent;
create queue recent kind basic mode persistent retain "P2D";
create queue post kind outgoing mode transient interface "http" url "http://127.0.0.1:1";
create rule count for in enqueue message <n>{count(qs:queue("in"))}</n> into replies;
"""
SETTINGS = ("cleanup.policy", "segment.ms", "max.compaction.lag.ms", "delete.retention.ms")
HOUR_MS, DAY_MS = 3_600_000, 86_400_000


def settings(deployed, name, names=SETTINGS):
    topic = f"{deployed.name}.{name}"
    found = deployed.cluster.topic_overrides([topic])[topic]
    return tuple(value if "policy" in name else int(value) for name in names if (value := found.get(name)))


def set_time(deployed, duration):
    replan(deployed, f'declare option qs:erase-within "{duration}"; {APP}')
    changes = changes_of(deployed)
    assert not changes.migrates
    apply(changes, deployed.cluster)
    assert not changes_of(deployed).lines()
    return changes.notes


def test_the_topics_follow_the_time_down_and_up_and_only_shorter_settings_of_the_operator_stay(deploy):
    deployed = deploy(APP)
    for name, policy in (("in", "compact"), ("log", "compact,delete"), ("post.outbox", "compact,delete")):
        assert settings(deployed, name) == (policy, DAY_MS, DAY_MS, 7 * DAY_MS)
    for name in ("recent", "demaq.requests", "main.inbox", "feed.in"):
        assert settings(deployed, name) == ("delete", DAY_MS)
    configure(deployed.cluster, f"{deployed.name}.main.inbox", {"segment.ms": "60000"})
    configure(
        deployed.cluster, f"{deployed.name}.log", {"segment.ms": str(9 * DAY_MS), "min.compaction.lag.ms": "9000000"}
    )

    assert not set_time(deployed, "PT14H")
    for name in ("log", "recent", "demaq.requests", "post.outbox"):
        assert settings(deployed, name) == ("compact,delete", HOUR_MS, HOUR_MS, 7 * HOUR_MS)
    assert settings(deployed, "log", ["min.compaction.lag.ms"]) == (HOUR_MS,)
    assert settings(deployed, "demaq.requests", ["retention.ms"]) == (7 * DAY_MS + HOUR_MS,)
    assert settings(deployed, "demaq.replies", ["retention.ms"]) == (7 * HOUR_MS,)
    assert find_deployment(deployed.cluster, deployed.name).tombstones.seconds == 7 * 3600

    assert not set_time(deployed, "P28D")
    assert settings(deployed, "main.state") == ("compact", 2 * DAY_MS, 2 * DAY_MS, 7 * DAY_MS)
    assert settings(deployed, "main.inbox") == ("delete", 60_000)
    assert settings(deployed, "demaq.replies", ["retention.ms"]) == (DAY_MS,)
    life = find_deployment(deployed.cluster, deployed.name).tombstones
    assert life.covers(life.raised_at, life.raised_at + 3 * DAY)
    assert not life.covers(life.raised_at - SECOND, life.raised_at + DAY)


def test_a_store_from_before_several_changes_goes_by_the_shortest_life():
    life = TombstoneLife().changed_to(100, DAY).changed_to(10_000, 2 * DAY).changed_to(20_000, 3 * DAY)
    assert life.covers(3 * DAY - SECOND, 3 * DAY + 49 * SECOND)
    assert not life.covers(3 * DAY - SECOND, 3 * DAY + 50 * SECOND)
    assert life.covers(3 * DAY, 3 * DAY + 10_000 * SECOND) and not life.covers(3 * DAY, 3 * DAY + 10_001 * SECOND)


def test_no_outbox_is_compacted_while_that_would_lose_a_record_without_a_key(deploy, monkeypatch):
    def write_keyless():
        sender.send([Record(outbox, 0, None, b"old")])

    def settle_all():
        (end,) = cluster.ends([(outbox, 0)]).values()
        sender.send([position_key(cluster, topics, "post").record(OutboxPosition(end))])

    def configure_after_a_write(cluster, changed):
        if not policies and before_configuring:
            before_configuring()
        policies.extend(each["cleanup.policy"] for topic, each in changed.items() if topic == outbox)
        configure_topics(cluster, changed)

    deployed = deploy(APP)
    cluster, topics, sender = deployed.cluster, Topics(deployed.name), Sender(deployed.cluster, Limits())
    outbox, policies, before_configuring = topics.outbox("post"), [], write_keyless
    monkeypatch.setattr(compaction, "configure_topics", configure_after_a_write)
    configure(cluster, outbox, {"cleanup.policy": "delete"})
    foreseen = changes_of(deployed)
    apply(foreseen, cluster)
    assert policies == ["compact", "delete"]

    settle_all()
    policies, before_configuring, foreseen = [], None, changes_of(deployed)
    write_keyless()
    apply(foreseen, cluster)
    assert policies == ["delete"]

    delete_topics(cluster, [topics.deployment])
    changes = eventually(lambda: topics.deployment not in cluster.partition_counts() and changes_of(deployed))
    assert changes.current is None and "cleanup.policy" not in changes.misconfigured.get(outbox, {})
    assert [note.split()[0] for note in changes.notes] == [outbox]
    apply(changes, cluster)

    settle_all()
    apply(changes := changes_of(deployed), cluster)
    assert not changes.notes and policies[-2:] == ["compact", "compact,delete"]


def test_a_history_with_tiered_storage_is_left_uncompacted():
    spec = TopicSpec("log", 1, {"cleanup.policy": "compact,delete"}, is_history=True, times=ErasureTimes.within())
    assert spec.settings_over({"remote.storage.enable": "false"})["cleanup.policy"] == "compact,delete"
    assert spec.settings_over({"remote.storage.enable": "true"})["cleanup.policy"] == "delete"
