"""What a released format has stored opens whole. The samples are never recorded again."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import demaq
from demaq.tools.children import Child
from dqlang.errors import Error
from planner.deploy.apply import apply, difference
from planner.planning import write_plan
from planner.topics.admin import delete_topics
from tests.fixtures import busy, clocks, erasures, tables
from tests.fixtures.topics import cluster_with_sample
from tests.support import plain_clients
from tests.support.commands import command_line
from tests.support.releases import Release
from tests.support.renames import renamed
from tests.support.waiting import eventually
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.deployment import find_deployment
from topology.kafka.integrity import TopicsDamaged
from topology.plans.folder import PlanFolder
from workers.embedded.data_folder import open_folder
from workers.embedded.opening import open_embedded, set_up

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "stored")


def check_that_it_goes_on(app, names=None):
    names = names or {}

    def xml(queue):
        return [message.xml for message in app.messages(names.get(queue, queue))]

    app.send(names.get("payments", "payments"), '<payment account="zoë">1</payment>')
    app.drain()
    totals = [f'<total account="zoë" rate="1.2">{total}</total>' for total in ("10.5", "12.5", "12.75", "13.75")]
    assert xml("totals") == totals
    assert xml("rates") == ['<rate currency="EUR">1.2</rate>']
    assert xml("of-zoë") == xml("payments") and len(xml("payments")) == 4
    assert xml("reminders") == ['<payment account="zoë" remind="yes">10.50</payment>']
    assert ['code="FOAR0001" rule="share"' in error for error in xml("errors")] == [True]


@pytest.mark.parametrize("plan", [None, "plan"])
def test_a_data_folder_opens(stored, plan):
    with demaq.open(stored / "archive.dq", data=stored / "embedded", plan=plan and stored / plan) as app:
        app.advance(60)
        check_that_it_goes_on(app)
    runtime = open_embedded(stored / "archive.dq", stored / "embedded")
    assert [b"10.50" in letter.body for _, letter in runtime.outbox("letters")] == [True]
    runtime.close()


@pytest.mark.parametrize(("source", "data", "plan"), [("archive", "embedded", None), ("busy", "busy", "busy-plan")])
def test_a_folder_of_the_present_format_fits_without_a_migration(tmp_path, source, data, plan):
    stored = shutil.copytree(FIXTURES / f"format-{FORMAT_VERSION}", tmp_path / "stored")
    open_folder(set_up(stored / f"{source}.dq", plan=plan and stored / plan), stored / data, read_only=True).close()


@pytest.mark.parametrize("hosts", [None, 3])
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_every_kind_of_command_and_state_is_taken_up_or_migrated(tmp_path, version, hosts):
    stored = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "stored")
    kinds = {*busy.BETWEEN_TASKS, *busy.FROM_OUTSIDE, *busy.STATE_KINDS.values()}
    assert busy.kinds_in(stored / "busy") >= kinds - tables.KINDS - clocks.KINDS - erasures.KINDS
    if hosts:
        write_plan(stored / "busy.dq", stored / "busy-plan", hosts=hosts, rewrites=busy.REWRITES)
    with closing(open_embedded(stored / "busy.dq", stored / "busy", plan=stored / "busy-plan")) as app:
        app.drain()
        app.advance(3600)
        app.drain()
        sizes = {"orders": busy.ORDERS, **dict.fromkeys(("lines", "priced", "latest"), 3 * busy.ORDERS)}
        sizes |= {"rates": 1, "reminders": 2, "errors": 4, "basket-0": 0, "basket-1": 3, "basket-5": 1}
        assert {queue: len(app.messages(queue)) for queue in sizes} == sizes
        assert sorted(letter.body[:12] for _, letter in app.outbox("letters")) == [b'<order n="0"', b'<order n="1"']


@pytest.mark.parametrize("hosts", [None, 3])
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_the_state_that_depends_on_the_clock_is_taken_up_or_migrated(tmp_path, version, hosts):
    stored = shutil.copytree(FIXTURES / f"format-{version}-clocks", tmp_path / "stored")
    assert busy.kinds_in(stored / "data", "clocks") >= clocks.KINDS
    if plan := hosts and stored / "plan":
        write_plan(stored / "clocks.dq", plan, hosts=hosts)
    with closing(open_embedded(stored / "clocks.dq", stored / "data", plan=plan, clock=lambda: clocks.RECORDED)) as app:
        app.submit([app.context.validator.receive("payments", b'<payment n="1"/>', app.now())])
        app.drain()
        app.advance(7200)
        app.drain()
        assert [message.body for message in app.messages("overdue")] == [b'<invoice n="2"/>']
        assert [tick.body for tick in app.messages("days")] == [
            b'<tick schedule="noon" due="2030-03-17T12:00:00+01:00"/>'
        ]


@pytest.mark.parametrize("hosts", [None, 3])
@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_the_marks_and_commands_of_an_erasure_are_taken_up_or_migrated(tmp_path, version, hosts):
    stored = shutil.copytree(FIXTURES / f"format-{version}-erasures", tmp_path / "stored")
    assert busy.kinds_in(stored / "data", "erasures") >= erasures.KINDS
    source = stored / "erasures.dq"
    if plan := hosts and stored / "plan":
        write_plan(source, plan, hosts=hosts)
    with closing(open_embedded(source, stored / "data", plan=plan, clock=lambda: clocks.RECORDED)) as app:
        app.submit([erasures.order(app, 0), erasures.order(app, 1)])
        app.drain()
        assert [message.body for message in app.messages("orders")] == [b'<order customer="2"/>']


@pytest.fixture
def cluster(stored, bootstrap):
    return cluster_with_sample(stored, bootstrap, "archive")


def apply_in_place(plan, cluster, drop=()):
    changes = difference(PlanFolder(plan), cluster, drop=drop)
    assert not changes.migrates
    apply(changes, cluster)
    assert difference(PlanFolder(plan), cluster).lines() == []


def check_that_a_worker_goes_on(stored, cluster, worker_plan, client_plan, names=None):
    options = ("--group", "main", "--data", stored / "worker", "--bootstrap", cluster.bootstrap)
    worker = Child(command_line("demaq", "worker", stored / worker_plan, *options))
    try:
        with demaq.connect(stored / client_plan, cluster.bootstrap) as app:
            check_that_it_goes_on(app, names)
    finally:
        worker.kill()


def test_a_deployment_runs_on_from_its_topics_with_its_plan_and_its_worker_s_folder(stored, cluster):
    apply_in_place(stored / "plan", cluster)
    check_that_a_worker_goes_on(stored, cluster, "plan", "plan")


def test_a_deployment_s_queues_and_class_are_renamed_in_one_step(stored, cluster):
    names = {"payments": "receipts", "rates": "prices", "clock": "alarm", "letters": "post", "folder": "file"}
    source = (stored / "archive.dq").read_text()
    (stored / "archive.dq").write_text(renamed(source, names).replace('"file" file "post"', '"file" folder "letters"'))
    write_plan(stored / "archive.dq", stored / "new")
    apply(difference(PlanFolder(stored / "new"), cluster), cluster, drain_seconds=0)
    inputs = find_deployment(cluster, "archive").fingerprint.renames.input_queues()
    assert inputs == {"archive.payments.in": "receipts", "archive.rates.in": "prices"}
    [letter] = plain_clients.consume(cluster.bootstrap, "archive.post.outbox")
    assert b"10.50" in letter.value()
    check_that_a_worker_goes_on(stored, cluster, "new", "new", names)


only_format_1 = pytest.mark.parametrize("stored", [1], indirect=True)


@only_format_1
def test_a_new_plan_of_the_same_source_keeps_the_topics_and_both_plans_run(stored, cluster):
    old, new = PlanFolder(stored / "plan").plan, write_plan(stored / "archive.dq", stored / "new")
    assert old.epoch != new.epoch
    for plan in ("new", "plan", "new"):
        apply_in_place(stored / plan, cluster)
    deployment = find_deployment(cluster, "archive")
    assert (deployment.version, deployment.plan.epoch, deployment.suffix) == (FORMAT_VERSION, old.epoch, "")
    check_that_a_worker_goes_on(stored, cluster, "new", "plan")


@only_format_1
def test_a_new_plan_takes_over_topics_whose_deployment_record_is_lost(stored, cluster):
    write_plan(stored / "archive.dq", stored / "new")
    delete_topics(cluster, ["archive.demaq.deployment"])
    eventually(lambda: "archive.demaq.deployment" not in cluster.partition_counts())
    with pytest.raises(TopicsDamaged, match=r"add --drop archive\.demaq\.deployment"):
        difference(PlanFolder(stored / "new"), cluster)
    apply_in_place(stored / "new", cluster, drop=["archive.demaq.deployment"])
    assert find_deployment(cluster, "archive").plan.epoch == PlanFolder(stored / "plan").plan.epoch


@only_format_1
def test_the_release_refuses_a_deployment_once_a_client_has_sent_to_it(stored, cluster, tmp_path):
    """Its migration would turn the message, which it cannot decode, into an error that no retry can mend."""
    arguments = ("apply", stored / "plan", "--dry-run", "--bootstrap", cluster.bootstrap)
    released_apply = Release("d004651", tmp_path / "release").command_line("planner", *arguments)
    before = find_deployment(cluster, "archive")
    with demaq.connect(stored / "plan", cluster.bootstrap) as app:
        assert len(app.messages("rates")) == 1
        subprocess.run(released_apply, check=True, capture_output=True)
        app.send("rates", '<rate currency="EUR">1.2</rate>')
    refused = subprocess.run(released_apply, capture_output=True, text=True)
    assert refused.returncode and f"archive is deployed in format {FORMAT_VERSION}" in refused.stderr
    assert find_deployment(cluster, "archive") == before
    apply_in_place(stored / "plan", cluster)
    check_that_a_worker_goes_on(stored, cluster, "plan", "plan")


@only_format_1
def test_a_migration_that_is_called_off_leaves_the_deployment_in_its_format(stored, cluster):
    source = (stored / "archive.dq").read_text()
    (stored / "archive.dq").write_text(source.replace("value /payment/@account", "value /payment/@parts"))
    write_plan(stored / "archive.dq", stored / "new")
    before, changes = find_deployment(cluster, "archive"), difference(PlanFolder(stored / "new"), cluster)
    assert changes.migrates and "reindex slicing byAccount" in changes.lines()

    def fail_when_sealed(step):
        if step.startswith("copying"):
            raise Error("the disk is full")

    with pytest.raises(Error, match="the disk is full"):
        apply(changes, cluster, 0, fail_when_sealed)
    assert find_deployment(cluster, "archive") == before and before.version == 1
