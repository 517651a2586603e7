"""After `erase` and its stated time, no file holds the body or the key, although nothing more is sent.

No producer compresses here. RocksDB does, but leaves the secrets as they are; see `tests.workers.test_purging`.
"""

import os
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from demaq.tools.broker import Broker
from planner.deploy.apply import apply
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import Running, embedded, start_gateway
from tests.demaq.gateways.test_idempotency import retry_all, send
from tests.planner.changing import changes_of, replan
from tests.support.commands import run
from tests.support.deployments import Deployed
from tests.support.files import live_files_holding
from tests.support.waiting import eventually
from tests.workers.test_purging import BODY, KEY, OTHER, holders

APP = """
declare variable $partner external := "http://127.0.0.1:1";
create queue orders kind incoming mode persistent response receipts interface "http" timeout "PT1H";
create queue receipts kind outgoing mode transient;
create queue notes kind incoming mode persistent;
create queue archive kind basic mode persistent retain "P10Y";
create queue later kind echo mode transient response reminders;
create queue reminders kind basic mode persistent;
create queue post kind outgoing mode transient interface "http" url $partner timeout "P1D";
create slicing byCustomer queue orders value /*/@customer queue notes value /*/@customer;
create relation Orders(customer as xs:string := /*/@customer, text as xs:string := string(.)) from orders;
create view Texts($customer, $text) :- Orders($customer, $text);
create service shop read Texts;

create rule answer for orders
  enqueue message <receipt known="{exists(qs:slice(/*/@customer, 'byCustomer'))}">{/*}</receipt> into receipts;
create rule spread for orders (
  enqueue message . into archive,
  enqueue message . into post,
  enqueue message . into later with delay value xs:dayTimeDuration("PT30S")
);
create rule fail for notes enqueue message <n>{xs:integer(/*)}</n> into archive;
"""
ERASED, STAYING = (b'<m customer="%b">%b</m>' % texts for texts in ((KEY, BODY), (b"bob", OTHER)))
IN_KAFKA = {
    *("orders", "archive", "notes", "notes.in", "errors", "post.outbox", "main.state"),
    *("demaq.rows", "demaq.replies", "demaq.requests"),
}


@pytest.fixture
def partner():
    with Partner(lambda _: (503, b"")) as server:
        yield server


def order(running, partner):
    """The order that stays holds up the outbox."""
    for key, body in enumerate((STAYING, ERASED)):
        assert send(running, "orders", body, str(key)) == (200, b'<receipt known="true">%b</receipt>' % body)
    eventually(lambda: partner.requests)


def check_that_nothing_comes_back(running, partner):
    def bodies(queue):
        return [message.body for message in running.app.messages(queue)]

    assert send(running, "orders", ERASED, "1") == (410, "DQGW0021")
    assert send(running, "orders", STAYING, "0")[0] == 200
    retry_all(running)
    partner.plays((204, b""))
    eventually(lambda: not any(progress.timers for progress, _ in running.client.progress().tasks.values()))
    eventually(lambda: not any(running.client.progress().undelivered.values()))
    running.app.drain()
    for queue in ("orders", "notes", "archive", "reminders"):
        assert bodies(queue) == [STAYING]
    assert {request.body for request in partner.requests} == {STAYING}
    assert bodies("errors") and all(OTHER in error for error in bodies("errors"))
    assert running.app.rows("Texts") == [{"customer": "bob", "text": OTHER.decode()}]


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_a_data_folder_is_clean_when_the_command_returns(tmp_path, partner, is_running):
    (app_file := tmp_path / "app.dq").write_text(APP.replace("PT30S", "PT1H"))
    data, variables = tmp_path / "data", {"partner": partner.url}
    with embedded(app_file, data, variables) as running:
        order(running, partner)
        for body in (STAYING, ERASED):
            running.app.send("notes", body)
        running.app.drain()
        running.client.purge()
        assert holders(data, KEY) and holders(data, BODY)
        if is_running:
            running.app.erase("byCustomer", KEY.decode(), derived=True)
            assert not holders(data, KEY, BODY) and holders(data, OTHER)
    if not is_running:
        run("demaq", "erase", app_file, "byCustomer", KEY.decode(), "--derived", "--data", data)
        assert not holders(data, KEY, BODY) and holders(data, OTHER)
    with embedded(app_file, data, variables) as running:
        running.client.advance(3600)
        check_that_nothing_comes_back(running, partner)


@pytest.mark.timeout(900)
def test_the_brokers_the_workers_and_a_replica_are_clean_after_the_time(can_run_kafka, tmp_path, partner):
    def topics_holding(*texts):
        files = live_files_holding(tmp_path / "broker", "**", *texts)
        topics = {file.parent.name.removeprefix(f"{deployed.name}.").rpartition("-")[0] for file in files}
        return topics - {"receipts.out"}

    def folders_holding(*texts):
        return {folder for folder in (tmp_path / "workers", replicas) if holders(folder, *texts)}

    def on_disk(probe):
        """A look at all files is costly, and the brokers' cleaner is slow on a loaded machine."""
        eventually(probe, seconds=300, pause=0.5)

    (replicas := tmp_path / "replicas").mkdir()
    with (
        Broker(
            tmp_path / "broker", settings={"log.initial.task.delay.ms": 0, "log.segment.delete.delay.ms": 0}
        ) as broker,
        Deployed(APP, tmp_path, broker.bootstrap, {"partner": partner.url}, hosts=1, partitions_per_host=2) as deployed,
        closing(deployed.cluster.consumer("audit")) as audit,
    ):
        notes = deployed.cluster.partitions([f"{deployed.name}.notes.in"])
        audit.commit(offsets=[TopicPartition(*partition, 0) for partition in notes], asynchronous=False)
        deployed.produce("notes", [STAYING, ERASED])
        deployed.app.send("notes", ERASED)
        assert topics_holding(KEY) == topics_holding(BODY) == {"notes.in", "main.inbox"}
        running = Running(deployed.app, start_gateway(deployed, environment={**os.environ, "TMPDIR": str(replicas)})[1])
        deployed.start_worker()
        order(running, partner)
        on_disk(lambda: topics_holding(KEY) & topics_holding(BODY) >= IN_KAFKA)
        on_disk(lambda: len(folders_holding(KEY) & folders_holding(BODY)) == 2)

        replan(deployed, f'declare option qs:erase-within "PT30S"; {APP}', hosts=1, partitions_per_host=2)
        changes = changes_of(deployed)
        assert not (changes.migrates or changes.notes)
        apply(changes, deployed.cluster)
        deployed.app.erase("byCustomer", KEY.decode(), derived=True)
        on_disk(lambda: not (topics_holding(KEY, BODY) or folders_holding(KEY, BODY)))
        on_disk(lambda: topics_holding(OTHER) >= IN_KAFKA - {"notes.in", "main.state", "demaq.replies"})
        on_disk(lambda: len(folders_holding(OTHER)) == 2)
        check_that_nothing_comes_back(running, partner)
