"""A deleted body leaves the brokers' disks, although nothing more is sent."""

from demaq.tools.broker import Broker
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import start_gateway
from tests.support.deployments import Deployed
from tests.support.files import live_files_holding
from tests.support.waiting import eventually
from tests.workers.kafka.topics import configure

APP = """
declare variable $partner external := "http://127.0.0.1:1";
create queue people kind incoming mode persistent;
create queue later kind echo mode transient response post;
create queue post kind outgoing mode transient interface "http" url $partner;
create queue forget kind incoming mode transient;
create slicing byMail queue people value /p/@mail;
create rule wait for people enqueue message . into later with delay value xs:dayTimeDuration("PT0.5S");
create rule erase for forget delete message qs:slice(/f/@mail, "byMail");
"""
_EAGER = {
    "log.cleaner.backoff.ms": 200,
    "log.retention.check.interval.ms": 200,
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 0,
}


def test_it_leaves_the_input_the_inbox_the_state_the_history_and_the_outbox(can_run_kafka, tmp_path, working):
    def holders():
        logs = live_files_holding(tmp_path / "broker" / "topics", "*/*.log*", b"diagnosis")
        return {log.parent.name.removeprefix(f"{deployed.name}.").removesuffix("-0") for log in logs}

    with (
        Broker(tmp_path / "broker", settings=_EAGER) as broker,
        Partner(lambda _: (200, b"")) as partner,
        Deployed(APP, tmp_path, broker.bootstrap, {"partner": partner.url}) as deployed,
        working(deployed, variables=deployed.variables),
    ):
        start_gateway(deployed)
        deployed.produce("people", [b"<p mail='ann'>diagnosis</p>", b"<p mail='bob'>stays</p>"])
        eventually(lambda: len(partner.requests) == 2)
        deployed.app.send("forget", "<f mail='ann'/>")
        deployed.app.drain()
        names = holders()
        assert names == {"people.in", "people", "main.state", "main.inbox", "post.outbox"}
        for name in names:
            lag = {"max.compaction.lag.ms": "1000"} if name in ("people", "main.state") else {}
            configure(deployed.cluster, f"{deployed.name}.{name}", {"segment.ms": "1000", **lag})
        eventually(lambda: not holders())
        assert [message.xml for message in deployed.app.messages("people")] == ['<p mail="bob">stays</p>']
        assert len(partner.requests) == 2 and not deployed.app.messages("errors")
