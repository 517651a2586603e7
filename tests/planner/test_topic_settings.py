"""The replicas and settings that `planner apply` gives topics, and those that it leaves alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import demaq
from demaq.tools import broker as brokers
from demaq.tools.broker import Broker
from demaq.tools.jars import fetch_jars
from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.clusters import bootstrap_of, three_nodes
from tests.support.commands import run
from tests.support.deployments import Deployed
from tests.support.requirements import unavailable
from tests.workers.kafka.topics import configure, recreate
from topology.formats.deployment import Replication
from topology.kafka.deployment import Deployment, find_deployment
from topology.kafka.writing import Sender
from topology.model.limits import Limits
from topology.units import MEBIBYTE

APP = """
create queue in kind incoming mode persistent;
create queue kept kind basic mode persistent retain "P30D";
create queue out kind outgoing mode transient;
create rule count for in (enqueue message . into kept, enqueue message <n>{count(qs:queue("in"))}</n> into out);
"""


def with_queue(name):
    return f"{APP} create queue {name} kind basic mode persistent;"


def migrate(deployed, source, **options):
    replan(deployed, source)
    changes = changes_of(deployed, **options)
    assert changes.migrates
    apply(changes, deployed.cluster, drain_seconds=0)
    assert not changes_of(deployed).lines()
    return changes.wanted.topics


def overrides(deployed, topic):
    return deployed.cluster.topic_overrides([topic])[topic]


def test_the_operators_settings_and_each_records_age_outlast_apply_and_a_migration(deploy):
    deployed = deploy(APP)
    worker = deployed.start_worker()
    deployed.app.send("in", "<m/>")
    deployed.app.drain()
    worker.stop()
    (message,) = deployed.app.messages("kept")
    chosen = {"flush.messages": "1", "segment.ms": "3600000", "max.message.bytes": "99000000"}
    for name in ("in", "kept", "main.inbox", "main.state"):
        configure(deployed.cluster, f"{deployed.name}.{name}", chosen)
    configure(deployed.cluster, f"{deployed.name}.kept", {"message.timestamp.type": "LogAppendTime"})
    assert not changes_of(deployed).lines()
    configure(deployed.cluster, f"{deployed.name}.main.inbox", {"retention.ms": "999999999"})
    assert changes_of(deployed).lines() == [f"set retention.ms=-1 on {deployed.name}.main.inbox"]
    topics = migrate(deployed, with_queue("more"))
    for topic in (topics.history("in"), topics.history("kept"), topics.inbox("main"), topics.state("main")):
        assert chosen.items() <= overrides(deployed, topic).items()
    assert overrides(deployed, topics.inbox("main"))["retention.ms"] == "-1"
    assert overrides(deployed, topics.history("kept"))["message.timestamp.type"] == "LogAppendTime"
    assert "flush.messages" not in overrides(deployed, topics.history("more"))
    (record,) = plain_clients.consume(deployed.bootstrap, topics.history("kept"))
    assert record.timestamp()[1] == pytest.approx(1000 * message.timestamp.timestamp(), abs=1)


def test_a_history_that_rules_cease_to_read_is_still_compacted(deploy):
    deployed = deploy(APP)
    replan(deployed, APP.replace('count(qs:queue("in"))', "1"))
    apply(changes_of(deployed), deployed.cluster)
    settings = overrides(deployed, f"{deployed.name}.in")
    assert (settings["cleanup.policy"], settings["retention.ms"]) == ("compact,delete", "-1")


def test_a_deployment_without_topic_records_gains_them_and_the_inputs_that_it_created(deploy):
    deployed = deploy(APP + "create queue theirs kind incoming mode transient;")
    cluster, found = deployed.cluster, find_deployment(deployed.cluster, deployed.name)
    ours, theirs = f"{deployed.name}.in.in", f"{deployed.name}.theirs.in"
    recreate(cluster, ours, {"max.message.bytes": str(16 * MEBIBYTE + 4096)})
    recreate(cluster, theirs)
    bare = Deployment(found.version, found.plan, "", found.incarnation, found.fingerprint, found.histories)
    Sender(cluster, Limits()).send([bare.record()])
    apply(changes_of(deployed), cluster)
    recorded = find_deployment(cluster, deployed.name)
    assert (recorded.known_topics, list(recorded.own_inputs)) == (found.known_topics, [ours])
    assert overrides(deployed, ours)["retention.ms"] == "-1" and not overrides(deployed, theirs)


@pytest.mark.parametrize(
    ("option", "refusal"), [("--replication-factor=3", "too few brokers"), ("--min-insync-replicas=2", "is more than")]
)
def test_replication_that_the_cluster_cannot_give_is_refused(deploy, option, refusal):
    deployed = deploy(APP)
    refused = run("planner", "apply", deployed.plan_folder, "--bootstrap", deployed.bootstrap, option, status=1)
    assert refusal in refused.stderr


def test_three_brokers_give_three_replicas_of_which_two_are_in_sync(can_run_kafka, tmp_path):
    def replication(*topics):
        found, settings = deployed.cluster.describe(topics), deployed.cluster.topic_settings(topics)
        return {(found[topic].replicas, int(settings[topic]["min.insync.replicas"])) for topic in topics}

    with (
        three_nodes(tmp_path, {"default.replication.factor": 1, "min.insync.replicas": 1}) as nodes,
        Deployed(APP, tmp_path / "app", bootstrap_of(nodes)) as deployed,
    ):
        assert replication(*(t for t in deployed.cluster.partition_counts() if t.startswith(deployed.name))) == {(3, 2)}
        configure(deployed.cluster, f"{deployed.name}.in", {"min.insync.replicas": "3"})
        topics = migrate(deployed, with_queue("a"))
        assert replication(topics.history("in")) == {(3, 3)} and replication(topics.history("a")) == {(3, 2)}
        topics = migrate(deployed, with_queue("b"), replication=Replication(2, 1))
        assert replication(topics.history("in"), topics.inbox("main")) == {(2, 1)}
        topics = migrate(deployed, with_queue("c"))
        assert replication(topics.history("in"), topics.history("c")) == {(2, 1)}


@pytest.fixture
def managed_service(can_run_kafka, tmp_path, monkeypatch):
    """A broker with the policy in `ManagedService.java`."""
    if not (shutil.which("javac") and shutil.which("jar")):
        unavailable("a broker's policy needs a Java compiler")
    libraries = tmp_path / "libs"
    libraries.mkdir()
    home = os.environ.get("KAFKA_HOME")
    for jar in (Path(home, "libs") if home else fetch_jars(brokers._POM)).glob("*.jar"):
        (libraries / jar.name).symlink_to(jar)
    source = Path(__file__).with_name("ManagedService.java")
    subprocess.run(["javac", "-proc:none", "-cp", libraries / "*", "-d", tmp_path, source], check=True)
    subprocess.run(["jar", "cf", libraries / "policy.jar", "ManagedService.class"], cwd=tmp_path, check=True)
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    policies = {f"{request}.policy.class.name": "ManagedService" for request in ("create.topic", "alter.config")}
    with Broker(tmp_path / "broker", settings=policies) as broker:
        yield broker.bootstrap


def test_a_managed_service_lowers_the_limits_and_nothing_stalls(managed_service, tmp_path):
    doubling = "create rule double for in if (/big) then enqueue message <two>{/*, /*}</two> into kept else ();"
    with Deployed(APP + doubling, tmp_path / "app", managed_service) as deployed:
        shown = run("planner", "apply", deployed.plan_folder, "--bootstrap", managed_service).stdout
        assert "caps records at 8,388,608 bytes (max.message.bytes), so a message has at most 5,242,880" in shown
        assert "forbids segment.ms" in shown and "forbids segment.bytes" in shown
        assert "leaves the brokers within 35 days, and not within the 14 days of qs:erase-within" in shown
        worker = deployed.start_worker()
        largest = b"<big>%b</big>" % (b"x" * (5 * MEBIBYTE - 11))
        with pytest.raises(demaq.InvalidMessage, match="the limit is 5,242,880"):
            deployed.app.send("in", largest + b" ")
        deployed.app.send("in", largest)
        deployed.produce("in", [b"\xff" * 5 * MEBIBYTE, b"<m/>"])
        deployed.app.drain()
        worker.stop()
        topics = migrate(deployed, 'declare option qs:erase-within "PT1H";' + with_queue("more") + doubling)
        for topic in (topics.history("more"), topics.history("in"), topics.deployment):
            found = overrides(deployed, topic)
            assert found["max.compaction.lag.ms"] == found["delete.retention.ms"] == "21600000"
        assert overrides(deployed, topics.requests)["cleanup.policy"] == "compact,delete"
        assert find_deployment(deployed.cluster, deployed.name).tombstones.seconds == 21_600
        assert "within 29 days, and not within the 60 minutes" in changes_of(deployed).notes[-1]
        doubled, malformed = (error.xml for error in deployed.app.messages("errors"))
        assert "DQMS0002" in doubled and largest.decode() in doubled and 'encoding="base64"' in malformed
        assert deployed.outputs("out") == [b"<n>1</n>", b"<n>2</n>"]
    (tmp_path / "local.dq").write_text(APP)
    local = run("demaq", "run", tmp_path / "local.dq", "--exit-when-idle", "--bootstrap", managed_service)
    assert "caps records at 8,388,608 bytes" in local.stderr
