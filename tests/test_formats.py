"""What a released format has stored opens whole. The samples are never recorded again."""

import base64
import json
import shutil
from pathlib import Path

import pytest

import demaq
from demaq.tools.children import Child
from planner.deploy.apply import apply, difference
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.support.commands import command_line
from tests.support.waiting import eventually
from topology.formats.records import Record
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Cluster
from topology.kafka.writing import Sender
from topology.model.limits import Limits
from topology.plans.folder import PlanFolder
from workers.embedded.opening import open_embedded

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(1, FORMAT_VERSION))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "stored")


def check_that_it_goes_on(app):
    def xml(queue):
        return [message.xml for message in app.messages(queue)]

    app.send("payments", '<payment account="zoë">1</payment>')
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


def test_a_deployment_runs_on_from_its_topics_with_its_plan_and_its_worker_s_folder(stored, bootstrap):
    cluster, topics = Cluster(bootstrap), json.loads((stored / "topics.json").read_text())
    if earlier := [topic for topic in cluster.partition_counts() if topic.startswith("archive.")]:
        for deletion in cluster.admin.delete_topics(earlier).values():
            deletion.result()
        eventually(lambda: cluster.partition_counts().keys().isdisjoint(earlier))
    create_topics(cluster, [TopicSpec(topic, 1, {}) for topic in topics])
    Sender(cluster, Limits()).send(
        Record(topic, 0, *(part and base64.b64decode(part) for part in record))
        for topic, records in topics.items()
        for record in records
    )
    changes = difference(PlanFolder(stored / "plan"), cluster)
    assert not changes.migrates
    apply(changes, cluster)
    options = ("--group", "main", "--data", stored / "worker", "--bootstrap", bootstrap)
    worker = Child(command_line("demaq", "worker", stored / "plan", *options))
    try:
        with demaq.connect(stored / "plan", bootstrap) as app:
            check_that_it_goes_on(app)
    finally:
        worker.kill()
