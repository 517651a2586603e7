"""Relations and views on a real broker: the home's changelog, and the reads of a replica."""

import itertools
import os
import shutil
import tempfile
import threading
from contextlib import closing

import pytest
from confluent_kafka import Producer

import demaq
from demaq.client.kafka.client import KafkaClient
from demaq.client.tables.reader import TablesBehind
from demaq.client.tables.versions import UnknownVersion, parse_version, version_text
from demaq.tools.broker import Broker
from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from tests.workers.kafka.topics import configure, delete, drop_below, recreate
from topology.formats.checkpoints import RowsCommit
from topology.formats.codec import Codec
from topology.formats.commands import ChangeRows
from topology.formats.tables import Version
from topology.kafka import writing
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Superseded, require_deployment
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.rows import commit_record
from topology.kafka.writing import TransactionalWriter
from topology.plans.folder import PlanFolder
from topology.plans.topics import Topics
from workers.kafka.replica import Replica
from workers.tables.snapshot import TableNotReady

APP = """
create queue payments kind incoming mode persistent;
create queue receipts kind outgoing mode transient;
create slicing byAccount queue payments value /p/@account;
create rule confirm for byAccount enqueue message <paid>{count(qs:slice())}</paid> into receipts;

create relation Payments(account as xs:string := /p/@account, amount as xs:integer := /p/@amount) from payments;
create relation Names(account as xs:string, name as xs:string);
create view Totals($name, total := sum($amount)) :- Names($account, $name), Payments($account, $amount);
"""


def names(*accounts):
    return {"Names": [{"account": account, "name": account.upper()} for account in accounts]}


def accounts(app, **options):
    return [row["account"] for row in app.rows("Names", **options)]


def pay(app, account, amount):
    app.send("payments", f'<p account="{account}" amount="{amount}"/>')


def connect(deployed):
    return demaq.connect(deployed.plan_folder, deployed.bootstrap)


def rows_topic(deployed):
    return require_deployment(deployed.cluster, deployed.plan).topics.rows


def test_a_read_sees_each_acknowledged_batch_and_each_message_whose_output_was_seen(deploy, working):
    deployed = deploy(APP, partitions_per_host=3)
    app = deployed.app
    assert [group.partitions for group in deployed.plan.groups] == [3]
    with working(deployed), KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster) as client:
        app.drain()
        with closing(client.subscribe(["receipts"])) as receipts:
            for number, account in enumerate("abcdefgh", 1):
                app.change(add=names(account))
                assert len(accounts(app)) == number
                pay(app, account, number)
                eventually(lambda: receipts.poll(1))
                assert app.rows("Totals", {"name": account.upper()}) == [{"name": account.upper(), "total": number}]
    written = plain_clients.consume(deployed.bootstrap, f"{deployed.name}.payments")
    assert len({record.partition() for record in written}) == 3


def test_a_removal_spares_the_additions_that_it_has_not_observed(deploy, working):
    deployed = deploy(APP)
    app = deployed.app
    acknowledged = app.change(add=names("a", "b"))
    with working(deployed):
        with app.snapshot(at_least=acknowledged) as seen:
            app.change(add=names("a", "c"))
            app.change(remove=names("a", "b", "c"), observed=seen.version)
            assert accounts(app) == ["a", "c"] and len(seen.rows("Names")) == 2
        app.change(remove=names("a"), observed=app.change(add=names("d")))
        assert accounts(app) == ["c", "d"]


def test_without_workers_batches_and_stale_reads_go_on_and_a_worker_without_a_disk_catches_up(deploy, working):
    deployed = deploy(APP)
    app = deployed.app
    with working(deployed):
        app.change(add=names("a"))
        pay(app, "a", 5)
        app.drain()
    waiting = app.change(add=names("b"))
    assert accounts(app, stale=True) == ["a"]
    for options in ({}, {"stale": True, "at_least": waiting}):
        with pytest.raises(TablesBehind):
            app.rows("Names", timeout=0.1, **options)
    eventually(lambda: "is a worker running for the group main?" in _refusal(app))
    shutil.rmtree(deployed.data_folder())
    with working(deployed):
        assert accounts(app, stale=True, at_least=waiting) == ["a", "b"]
        pay(app, "a", 2)
        pay(app, "b", 1)
        app.drain()
        assert app.rows("Totals") == [{"name": "A", "total": 7}, {"name": "B", "total": 1}]


def _refusal(app):
    with pytest.raises(TablesBehind) as refusal:
        app.rows("Names", timeout=0.1)
    return str(refusal.value)


def test_a_read_names_the_fill_for_which_the_home_waits(deploy):
    deployed = deploy(APP + "create queue news kind basic mode persistent changes of Totals;", hosts=3)
    home = deployed.plan.home.group
    assert deployed.plan.placements["payments"].group != home
    deployed.start_worker(home)
    deployed.app.change(add=names("a"))
    eventually(lambda: "waits until Payments, Totals can be read" in _refusal(deployed.app))


def test_a_version_that_the_deployment_has_not_given_out_is_refused_even_without_workers(deploy, working):
    deployed = deploy(APP)
    app = deployed.app
    with working(deployed), app.snapshot(at_least=app.change(add=names("a"))) as seen:
        real = parse_version(seen.version, deployed.name)
    for ahead in (Version(real.position + 1000), Version(real.position, real.steps + 1000), Version(1 << 50)):
        for stale in (False, True):
            with pytest.raises(UnknownVersion, match="ahead"):
                app.rows("Names", at_least=version_text(ahead, deployed.name), stale=stale)
    with pytest.raises(UnknownVersion, match="ahead"):
        app.change(remove=names("a"), observed=version_text(Version(real.position + 1000), deployed.name))
    assert accounts(app) == ["a"]


def test_reads_pass_stray_and_aborted_records_and_write_nothing(deploy, working):
    deployed = deploy(APP)
    app, rows, inbox = deployed.app, rows_topic(deployed), f"{deployed.name}.main.inbox"
    stranger = Producer({"bootstrap.servers": deployed.bootstrap, "transactional.id": deployed.name})
    stranger.init_transactions(60)
    with working(deployed):
        app.change(add=names("a"))
        app.drain()
        key = next(record.key() for record in plain_clients.consume(deployed.bootstrap, rows) if b"\0A" in record.key())
        for stray, value in ((key + b"x", b"junk"), (b"commit", b"junk"), (b"k", None), (b"\0\xff", None)):
            plain_clients.produce(deployed.bootstrap, rows, [value], key=stray)
        stranger.begin_transaction()
        stranger.produce(rows, None, key, 0)
        stranger.produce(inbox, b"aborted", None, 0)
        stranger.flush()
        stranger.abort_transaction(60)
        assert accounts(app) == ["a"]
    ends = deployed.cluster.ends([(inbox, 0)])
    assert accounts(app) == ["a"] and deployed.cluster.ends(ends) == ends
    with working(deployed, replica=1):
        app.change(add=names("b"))
        assert accounts(app) == ["a", "b"]


def test_a_replica_keeps_only_its_tables_builds_indexes_and_leaves_no_folder(deploy, working, monkeypatch, tmp_path):
    deployed = deploy(APP)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (abandoned := tmp_path / "demaq-replica-killed").mkdir()
    os.utime(abandoned, (0, 0))
    with working(deployed), KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster) as client:
        deployed.app.change(add=names(*(f"a{number}" for number in range(2000))))
        deployed.app.drain()
        reader = client.open_tables(["Names"])
        (folder,) = tmp_path.glob("demaq-replica-*")
        os.utime(folder, (0, 0))
        client.open_tables(["Totals"]).close()
        assert list(tmp_path.glob("demaq-replica-*")) == [folder] != [abandoned]
        with reader.snapshot() as seen:
            assert list(seen.catalog()) == ["Names"] and list(seen.rows("Names", {1: "A7"})) == [("a7", "A7")]
        assert reader.is_loaded and client.heartbeat().trouble is None
        eventually(lambda: reader.lag == 0 and reader.snapshot_at_once(stale=True).indexed("Names", {1: "A7"}))
    assert not list(tmp_path.glob("demaq-replica-*"))


def test_the_default_timeout_does_not_count_a_load_that_advances(deploy, working, monkeypatch):
    """Each record takes 40 seconds on the reader's clock, and the reader sees that time pass."""
    deployed, now, has_looked, take = deploy(APP), [0], threading.Event(), Replica.take

    def clock():
        if threading.current_thread() is threading.main_thread():
            has_looked.set()
        return now[0]

    def take_slowly(replica, records, position):
        for record in records[:3]:
            take(replica, [record], record.offset + 1)
            now[0] += 40
            has_looked.clear()
            has_looked.wait(1)
        take(replica, records[3:], position)

    with working(deployed):
        deployed.app.change(add=names("a", "b"))
        deployed.app.drain()
    monkeypatch.setattr("demaq.client.kafka.tables.monotonic", clock)
    monkeypatch.setattr(Replica, "take", take_slowly)
    assert accounts(deployed.app) == ["a", "b"]


def test_a_step_may_have_more_rows_than_the_queue_of_the_producer(deploy, working):
    deployed = deploy("""
        create relation Numbers(n as xs:integer);
        create view Pairs($a, $b) :- Numbers($a), Numbers($b);
    """)
    deployed.cluster = Cluster(deployed.bootstrap, {"queue.buffering.max.messages": 500})
    with working(deployed) as worker:
        deployed.app.drain()
        deployed.app.change(add={"Numbers": [{"n": number} for number in range(100)]})
        assert len(deployed.app.rows("Pairs")) == 100 * 100
        assert [thread.restarts for thread in worker.threads.values()] == [0]


def test_a_transaction_that_has_failed_gets_the_time_that_its_size_needs(deploy, working, monkeypatch):
    deployed, timeouts = deploy(APP), []
    make_producer, commit = deployed.cluster.producer, TransactionalWriter.commit

    def producer(limits, transactional_id, settings, seconds):
        timeouts.append(seconds)
        return make_producer(limits, transactional_id, settings, seconds)

    def lose_the_answer(writer, records, tracked):
        ends = commit(writer, records, tracked)
        if len(records) > 1000:
            raise ClusterError("timed out")
        return ends

    deployed.app.change(add=names(*(f"a{number}" for number in range(1000))))
    monkeypatch.setattr(writing, "_SLOWEST_RECORDS_A_SECOND", 1)
    monkeypatch.setattr(deployed.cluster, "producer", producer)
    monkeypatch.setattr(TransactionalWriter, "commit", lose_the_answer)
    with working(deployed) as worker:
        eventually(lambda: 900 in timeouts and worker.is_ready)
        assert len(accounts(deployed.app)) == 1000
    assert timeouts[0] == 30


def test_a_new_and_a_changed_view_arrive_with_a_rolling_restart(deploy, working):
    feed = "create queue news kind basic mode persistent changes of Totals;"
    deployed = deploy(APP + feed)
    old = deployed.app
    with working(deployed):
        old.change(add=names("a", "b"))
        pay(old, "a", 1)
        pay(old, "b", 20)
        old.drain()
        before = len(old.messages("news"))
        changed = APP.replace("Payments($account, $amount);", "Payments($account, $amount) where $amount gt 5;")
        replan(deployed, changed + feed + "create view Payers($account) :- Payments($account, _);")
        changes = changes_of(deployed)
        assert not changes.migrates
        apply(changes, deployed.cluster)
        assert len(old.rows("Totals")) == 2 and accounts(deployed.app, stale=True) == ["a", "b"]
        with pytest.raises(TableNotReady):
            deployed.app.rows("Totals", stale=True)
        with pytest.raises(TimeoutError, match="has yet to be started with the relations and views of the applied"):
            deployed.app.drain(0)
    with working(deployed, replica=1):
        deployed.app.drain()
        assert deployed.app.rows("Totals") == [{"name": "B", "total": 20}]
        pay(old, "c", 3)
        old.drain()
        assert [row["account"] for row in deployed.app.rows("Payers")] == ["a", "b", "c"]
        assert old.rows("Totals") == [{"name": "B", "total": 20}]
        assert [message.xml for message in old.messages("news")[before:]] == ['<removed name="A" total="1"/>']


def test_a_new_relation_gets_the_messages_that_only_their_topic_has_kept(deploy, working):
    notes = "create queue notes kind incoming mode persistent;"
    deployed = deploy(APP + notes, partitions_per_host=2)
    with working(deployed):
        for kind in "aba":
            deployed.app.send("notes", f'<note kind="{kind}"/>')
        deployed.app.drain()
    tables = """
        create relation Notes(kind as xs:string := /note/@kind) from notes;
        create view Kinds($kind, n := count()) :- Notes($kind);
    """
    replan(deployed, APP + notes + tables, partitions_per_host=2)
    changes = changes_of(deployed)
    assert not changes.migrates
    apply(changes, deployed.cluster)
    with working(deployed):
        deployed.app.drain()
        assert deployed.app.rows("Kinds") == [{"kind": "a", "n": 2}, {"kind": "b", "n": 1}]


def test_a_batch_in_the_inbox_of_another_task_than_the_home_is_a_stray(deploy, working):
    deployed = deploy(APP, partitions_per_host=2)
    batch = Codec(deployed.plan.epoch).encode(ChangeRows({}, {"Names": [("a", "A")]}))
    other = 1 - deployed.plan.home.partition
    plain_clients.produce(deployed.bootstrap, f"{deployed.name}.main.inbox", [batch], partition=other)
    with working(deployed):
        deployed.app.drain()
        (error,) = deployed.app.messages("errors")
        assert "only Demaq may write here" in error.xml and accounts(deployed.app) == []


def test_a_replica_and_a_home_load_a_compacted_topic(deploy, working):
    deployed = deploy(APP)
    app, rows = deployed.app, rows_topic(deployed)
    configure(deployed.cluster, rows, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.0"})
    numbers = itertools.count()

    def is_compacted():
        number = next(numbers)
        app.change(add=names(f"a{number}"), remove=names(f"a{number - 1}"))
        assert accounts(app) == [f"a{number}"]
        records = plain_clients.consume(deployed.bootstrap, rows)
        return number > 1 and not any(record.value() and b"\0a1\0" in record.key() for record in records)

    with working(deployed):
        app.change(add=names("z"))
        app.change(remove=names("z"))
        eventually(is_compacted)
    with connect(deployed) as late:
        assert accounts(late, stale=True) == accounts(app)
        with working(deployed, replica=1):
            late.change(remove={"Names": app.rows("Names")}, add=names("last"))
            assert accounts(late) == accounts(app) == ["last"]


def _shorten(cluster, topic):
    configure(cluster, topic, {"cleanup.policy": "compact,delete"})
    drop_below(cluster, topic, 1)


@pytest.mark.parametrize(("harm", "problem"), [(recreate, "has been deleted"), (_shorten, "has lost the records")])
def test_a_damaged_rows_topic_stops_the_home_and_is_not_read(deploy, working, harm, problem):
    deployed = deploy(APP)
    with working(deployed):
        deployed.app.change(add=names("a"))
        deployed.app.drain()
    harm(deployed.cluster, rows_topic(deployed))
    with pytest.raises(TopicsDamaged, match=f"demaq.rows {problem}"), working(deployed) as worker:
        eventually(worker.has_ended)
    with pytest.raises(TopicsDamaged, match=f"demaq.rows {problem}"):
        deployed.app.rows("Names", stale=True)


def test_a_home_whose_state_is_older_than_its_rows_stops_rather_than_apply_steps_twice(deploy, working):
    deployed = deploy(APP)
    later = commit_record(rows_topic(deployed), Codec(deployed.plan.epoch), RowsCommit(0, 0, end=1, generation=0))
    plain_clients.produce(deployed.bootstrap, later.topic, [later.value], key=later.key)
    with pytest.raises(TopicsDamaged, match="state has lost the newest records"), working(deployed) as worker:
        eventually(worker.has_ended)


def test_a_migration_ends_the_reads_of_the_old_layout_and_keeps_its_versions(deploy, working):
    deployed = deploy(APP)
    old = deployed.app
    with working(deployed):
        old.change(add=names("a"))
        assert accounts(old) == ["a"]
    waiting = old.change(add=names("b"))
    replan(deployed, partitions_per_host=2)
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    for call in (lambda: accounts(old), lambda: accounts(old, stale=True), lambda: old.change(add=names("c"))):
        with pytest.raises(Superseded):
            call()
    with working(deployed):
        assert accounts(deployed.app, stale=True, at_least=waiting) == ["a", "b"]
        deployed.app.change(add=names("d"), remove=names("a"), observed=waiting)
        assert accounts(deployed.app) == ["b", "d"]
    record = Topics(deployed.name).deployment
    delete(deployed.cluster, record)
    assert changes_of(deployed, drop=[record]).wanted.generation == 1


def test_stale_reads_go_on_while_the_broker_does_not_answer(can_run_kafka, tmp_path, working):
    with (
        Broker(tmp_path / "broker") as broker,
        Deployed(APP, tmp_path, broker.bootstrap) as deployed,
        working(deployed),
    ):
        app = deployed.app
        app.change(add=names("a"))
        assert accounts(app) == ["a"]
        broker.pause()
        try:
            assert accounts(app, stale=True, timeout=0) == ["a"]
            assert "Kafka at" in _refusal(app)
        finally:
            broker.resume()
        app.change(add=names("b"))
        assert accounts(app) == ["a", "b"]
