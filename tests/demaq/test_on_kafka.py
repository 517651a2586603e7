"""Applications end to end, on a real broker with worker processes."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaException
from lxml import etree

import demaq
from benchmarks.workloads import Totals
from demaq.tools.scenarios.comparison import differences
from tests.support.waiting import eventually

MEBIBYTE = 1024 * 1024
COPY = """
    create queue in kind incoming mode persistent;
    create queue out kind outgoing mode persistent;
    create rule copy for in if (/fail) then error() else enqueue message . into out;
"""


def test_the_shared_cases_that_need_no_clock_pass(shared, deploy):
    cases = [case for case in sorted(shared.glob("cases/*.xml")) if "<advance" not in case.read_text()]
    deployments = [deploy(case.with_suffix(".dq")) for case in cases]

    def play(case, deployed):
        workers = deployed.start_workers()
        failed = deployed.play(case)
        for worker in workers:
            worker.kill()
        return case.stem, failed

    with ThreadPoolExecutor(3) as players:
        failures = dict(players.map(play, cases, deployments))
    assert len(cases) > 4
    assert failures == {case.stem: [] for case in cases}


def test_invoices_from_a_plain_producer_give_their_totals_to_a_plain_consumer(shared, deploy):
    scenario = etree.parse(shared / "cases/invoices.xml")
    files = [file for pattern in scenario.xpath("//send/@files") for file in sorted((shared / "cases").glob(pattern))]
    deployed = deploy(shared / "cases/invoices.dq")
    deployed.produce("invoices", [file.read_bytes() for file in files])
    deployed.start_workers()
    deployed.app.drain()
    for queue in ("payable", "rejected"):
        expected = scenario.xpath(f"//expect[@queue='{queue}']/*")
        assert expected and differences(expected, map(etree.fromstring, deployed.outputs(queue))) == []


def test_every_output_is_there_once_after_a_kill_and_after_losing_the_data_folder(deploy):
    workload = Totals(accounts=1000)
    deployed, sent = deploy(workload.app_file), []

    def send_more():
        sent.extend(cases := workload.cases(2000))
        deployed.produce("payments", [case.body for case in cases])

    for loses_folder in (False, True):
        send_more()
        done = len(deployed.outputs("totals"))
        worker = deployed.start_worker(None, 0, *deployed.short_session)
        eventually(lambda done=done: len(deployed.outputs("totals")) > done)
        send_more()
        worker.kill()
        if loses_folder:
            shutil.rmtree(deployed.data_folder())
    send_more()
    deployed.start_worker()
    deployed.app.drain()
    for queue in workload.outputs:
        assert sorted(deployed.outputs(queue)) == sorted(case.output for case in sent if case.queue == queue)


def test_a_bad_record_becomes_an_error_with_its_bytes_and_the_partition_moves_on(deploy):
    deployed = deploy(COPY)
    deep = b"<a>" * 300 + b"</a>" * 300
    deployed.produce("in", [b"<m>\xff", None, deep, b"<good/>"], key=b"k")
    deployed.start_workers()
    deployed.app.drain()
    assert deployed.outputs("out") == [b"<good/>"]
    assert [message.properties["key"] for message in deployed.app.messages("in")] == ["k"]
    errors = [etree.fromstring(message.body) for message in deployed.app.messages("errors")]
    assert sorted(error.get("code") for error in errors) == ["DQMS0001", "DQMS0001", "DQMS0003"]
    encoded = {base64.b64decode(error.findtext("message[@encoding='base64']", "")) for error in errors}
    assert encoded == {b"<m>\xff", b"", deep}


def test_16_mebibytes_pass_through_and_more_is_refused_before_it_is_acknowledged(deploy):
    deployed = deploy(COPY)
    deployed.start_workers()
    sent, produced, failing = (
        b"<%b>%b</%b>" % (tag, b"x" * (16 * MEBIBYTE - 13), tag) for tag in (b"sent", b"kept", b"fail")
    )
    assert len(sent) == 16 * MEBIBYTE
    deployed.app.send("in", sent)
    deployed.produce("in", [produced, failing])
    with pytest.raises(demaq.InvalidMessage, match="limit"):
        deployed.app.send("in", sent + b" ")
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        deployed.produce("in", [sent + b" " * 8192])
    deployed.app.drain()
    assert len({sent, produced} & set(deployed.outputs("out"))) == 2
    assert [message.body.count(failing) for message in deployed.app.messages("errors")] == [1]


def test_a_timer_fires_on_an_idle_worker_and_a_client_reads_the_history(deploy):
    deployed = deploy("""
        create queue in kind incoming mode persistent;
        create queue timer kind echo mode transient response out;
        create queue out kind outgoing mode persistent;
        create slicing latest queue in value /m/@k require count(qs:history()) eq 1;
        create rule wait for in enqueue message . into timer with delay value xs:dayTimeDuration("PT1S");
    """)
    deployed.start_workers()
    ids = [deployed.app.send("in", f'<m k="a">{n}</m>') for n in (1, 2)]
    eventually(lambda: len(deployed.outputs("out")) == 2)
    assert [(message.id, message.xml) for message in deployed.app.messages("in")] == [(ids[1], '<m k="a">2</m>')]
    assert sorted(message.properties["correlation"] for message in deployed.app.messages("out")) == sorted(ids)


def test_drain_without_a_worker_says_what_it_waits_for(deploy):
    deployed = deploy(COPY)
    deployed.app.send("in", "<m/>")
    with pytest.raises(TimeoutError, match="is a worker running"):
        deployed.app.drain(0.2)


def test_kafka_settings_reach_the_client_library(deploy, tmp_path):
    deployed, settings = deploy(COPY), tmp_path / "kafka.properties"
    settings.write_text(f"# ours\r\nbootstrap.servers = {deployed.bootstrap}\r\ncompression.type=zstd\r\n", "utf-8-sig")
    with demaq.connect(deployed.plan_folder, kafka_config=settings) as app:
        assert app.messages("in") == []
    with pytest.raises(demaq.Error, match=r"ssl\.ca\.location"):
        tls = {"security.protocol": "SSL", "ssl.ca.location": str(tmp_path / "none.pem")}
        demaq.connect(deployed.plan_folder, deployed.bootstrap, kafka_config=tls)
