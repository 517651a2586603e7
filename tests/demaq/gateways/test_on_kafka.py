"""What only a deployment has: several gateways, positions in a topic, and other people's topics."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from msgspec.structs import replace

from demaq.tools.broker import Broker
from tests.demaq.gateways.partners import XML, Partner, post
from tests.demaq.gateways.running import Running, start_gateway
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from topology.formats.deployment import Stage
from topology.kafka.connection import Cluster
from topology.kafka.deployment import find_deployment
from topology.kafka.outboxes import undelivered_counts
from topology.kafka.reading import Reader
from topology.kafka.writing import Sender
from topology.model.limits import Limits
from topology.plans.topics import Topics

OUTAGE_SECONDS = float(os.environ.get("DEMAQ_TEST_OUTAGE_SECONDS", "1"))

APP = """
    declare option qs:max-backlog "500";
    declare variable $partner external := "http://127.0.0.1:1";
    create queue relay kind incoming mode transient;
    create queue posts kind outgoing mode transient response answers interface "http" url $partner;
    create queue answers kind basic mode persistent;
    create rule relay for relay enqueue message . into posts;

    create queue asks kind incoming mode persistent response replies;
    create queue replies kind outgoing mode transient;
    create rule ask for asks enqueue message <reply>{/*}</reply> into replies;
"""


def undelivered(deployed):
    with closing(Reader(deployed.cluster, "test")) as reader:
        return undelivered_counts(deployed.cluster, reader, Topics(deployed.name), ["posts"])["posts"]


def announce(deployed, stage):
    deployment = replace(find_deployment(deployed.cluster, deployed.name), stage=stage)
    Sender(deployed.cluster, Limits()).send([deployment.record()])


def test_a_partner_is_down_and_a_gateway_is_killed_meanwhile(deploy):
    partner = Partner(lambda request: (200, request.body))
    deployed = deploy(APP, variables={"partner": partner.url})
    deployed.start_workers()
    first, port = start_gateway(deployed, *deployed.short_session)
    running, sent = Running(deployed.app, port), []

    def keep_sending(seconds):
        deadline = time.monotonic() + seconds
        while len(sent) % 10 != 9 or time.monotonic() < deadline:
            sent.append(f'<m n="{len(sent)}"/>')
            running.send("relay", sent[-1])
            assert running.post("/queues/asks", "<ping/>").body == b"<reply><ping/></reply>"
            time.sleep(0.02)

    with partner:
        keep_sending(0)
        eventually(lambda: len(deployed.app.messages("answers")) == len(sent))
    keep_sending(OUTAGE_SECONDS / 2)
    first.kill()
    second, running.port = start_gateway(deployed)
    keep_sending(OUTAGE_SECONDS / 2)
    assert undelivered(deployed) == len(sent) - 9
    with partner:
        eventually(lambda: len(partner.requests) > 9)
        assert sorted(message.xml for message in running.settled("answers")) == sorted(sent)
    assert sorted(request.body.decode() for request in partner.requests) == sorted(sent)
    assert not running.settled("errors")
    outbox = [(f"{deployed.name}.posts.outbox", 0)]
    eventually(lambda: deployed.cluster.ends(outbox)[outbox[0]] - deployed.cluster.starts(outbox)[outbox[0]] <= 1)
    second.stop()
    assert second.process.returncode == 0


def test_a_successor_repeats_only_what_was_open_and_heeds_a_migration(deploy):
    with Partner(lambda request: (500 if request.body == b"<stuck/>" else 200, request.body)) as partner:
        deployed = deploy(APP, variables={"partner": partner.url})
        deployed.start_workers()
        first, port = start_gateway(deployed)
        for name in ("before", "stuck", "after"):
            Running(deployed.app, port).send("relay", f"<{name}/>")
        eventually(lambda: len(deployed.app.messages("answers")) == 2)
        first.stop()
        partner.plays((200, b"<freed/>"))
        second, port = start_gateway(deployed)
        eventually(lambda: undelivered(deployed) == 0)
    assert {request.body for request in partner.requests} == {b"<stuck/>"}
    deployed.app.drain()
    assert sorted(message.xml for message in deployed.app.messages("answers")) == ["<after/>", "<before/>", "<freed/>"]

    for stage, status in [(Stage.DRAINING, 503), (Stage.RUNNING, 400)]:
        announce(deployed, stage)
        eventually(lambda status=status: post(port, "/queues/asks", "<broken").status == status)
    announce(deployed, Stage.SEALED)
    assert second.process.wait(90) == 1


def test_two_gateways_a_backlog_and_a_small_topic(deploy):
    deployed = deploy(APP)
    small = ConfigEntry("max.message.bytes", "5000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource(ResourceType.TOPIC, f"{deployed.name}.replies.out", incremental_configs=[small])
    deployed.cluster.admin.incremental_alter_configs([topic])[topic].result()
    ports = [start_gateway(deployed)[1] for _ in range(2)]

    with ThreadPoolExecutor(20) as callers:
        list(callers.map(lambda _: post(ports[0], "/queues/relay", "<a/>"), range(510)))
        for port in ports:
            eventually(lambda port=port: post(port, "/queues/relay", "<a/>").status == 503)
        assert post(ports[1], "/queues/relay", "<a/>").headers["Retry-After"] == "1"
        deployed.start_workers()
        for port in ports:
            eventually(lambda port=port: post(port, "/queues/relay", "<a/>").status == 202)

        asked = [f'<q n="{n}">{"x" * 1000}</q>' for n in range(40)]
        replies = list(callers.map(lambda n: post(ports[n % 2], "/queues/asks", asked[n]).body, range(40)))
    assert replies == [f"<reply>{body}</reply>".encode() for body in asked]

    headers = XML | {"Idempotency-Key": "k"}
    assert [post(port, "/queues/asks", "<once/>", headers).body for port in ports] == [b"<reply><once/></reply>"] * 2
    post(ports[0], "/queues/asks", f"<large>{'x' * 6000}</large>")
    assert post(ports[0], "/queues/asks", "<next/>").status == 200
    eventually(lambda: deployed.app.messages("errors") and b"<reply><next/></reply>" in deployed.outputs("replies"))
    assert sorted(deployed.outputs("replies")) == sorted(
        [*replies, b"<reply><once/></reply>", b"<reply><next/></reply>"]
    )
    assert ["DQGW0001" in error.xml for error in deployed.app.messages("errors")] == [True]


def test_a_worker_and_a_gateway_outlive_a_restart_of_the_broker(can_run_kafka, tmp_path):
    with Broker(tmp_path / "broker") as broker, Deployed(APP, tmp_path, broker.bootstrap) as deployed:
        [worker], (gateway, port) = deployed.start_workers(), start_gateway(deployed)
        assert post(port, "/queues/asks", "<before/>").body == b"<reply><before/></reply>"
        broker.kill()
        broker.start()
        headers = XML | {"Idempotency-Key": "k"}
        eventually(lambda: post(port, "/queues/asks", "<after/>", headers).body == b"<reply><after/></reply>")
        inbox = [(Topics(deployed.name).inbox(deployed.plan.groups[0].name), 0)]
        cluster = Cluster(broker.bootstrap)
        eventually(lambda: cluster.starts(inbox) == cluster.ends(inbox))
        eventually(lambda: b"<reply><after/></reply>" in deployed.outputs("replies"))
        assert deployed.outputs("replies") == [b"<reply><before/></reply>", b"<reply><after/></reply>"]
        assert worker.is_running
        assert gateway.is_running
