"""A rename on Kafka is one `planner apply`, and producers move to the new input topic when they like."""

import pytest

from planner.deploy.apply import apply
from planner.topics.admin import configure_topics
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import Running, start_gateway
from tests.demaq.gateways.test_idempotency import ANN, FOR_ANN, send
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.commands import run
from tests.support.renames import renamed
from tests.support.waiting import eventually

SOURCE = """
declare variable $partner external;
create queue orders kind incoming mode persistent;
create queue asks kind incoming mode transient response replies interface "http" timeout "PT1H";
create queue replies kind outgoing mode transient;
create queue letters kind outgoing mode transient interface "http" url $partner timeout "PT1H";
create queue news kind outgoing mode transient;
create class boxes mode transient;
create slicing byShop queue orders value /order/@shop;
create rule write for byShop (enqueue message . into letters, enqueue message <n>{count(qs:slice())}</n> into news);
create rule reply for asks enqueue message <reply of="{/*/@who}" n="0"/> into replies;
"""
NAMES = {"orders": "sales", "asks": "questions", "replies": "answers", "letters": "post", "news": "bulletins"}


class Interrupted(BaseException):
    pass


def orders(*numbers):
    return [b'<order n="%d" shop="a"/>' % number for number in numbers]


def stop_before_the_switch(step):
    if step.startswith("switching"):
        raise Interrupted


def test_everything_goes_over_after_an_interrupted_apply(deploy):
    with Partner(lambda request: (503 if b'n="1"' in request.body else 204, b"")) as partner:
        deployed = deploy(SOURCE, variables={"partner": partner.url})
        cluster, name = deployed.cluster, deployed.name
        [worker], (gateway, port) = deployed.start_workers(), start_gateway(deployed)
        assert send(Running(deployed.app, port), "asks", ANN) == FOR_ANN
        deployed.produce("orders", orders(0, 1))
        eventually(lambda: {request.body for request in partner.requests} == {*orders(0, 1)})
        gateway.stop()
        deployed.produce("orders", orders(2))
        eventually(lambda: len(deployed.outputs("news")) == 3)
        worker.stop()
        deployed.produce("orders", orders(3))
        before = deployed.app.messages("orders")
        configure_topics(cluster, {f"{name}.{topic}": {"segment.ms": "7200000"} for topic in ("orders", "news.out")})

        replan(deployed, renamed(SOURCE, NAMES), hosts=1, partitions_per_host=2)
        changes = changes_of(deployed)
        assert "carry over queue orders, renamed to sales" in changes.lines() and not changes.losses
        assert [note.split(",")[0] for note in changes.notes if name in note] == [
            f"bulletins writes to {name}.bulletins.out",
            f"sales also reads {name}.orders.in",
            f"answers writes to {name}.answers.out",
        ]
        with pytest.raises(Interrupted):
            apply(changes, cluster, 0, stop_before_the_switch)
        deployed.produce("orders", orders(4))
        apply(changes_of(deployed), cluster, 0)
        assert changes_of(deployed).lines() == []
        successors = [changes_of(deployed).current.topics.history("sales"), f"{name}.bulletins.out"]
        assert [found["segment.ms"] for found in cluster.topic_overrides(successors).values()] == ["7200000"] * 2
        left = {topic for topic in cluster.partition_counts() for old in NAMES if topic.startswith(f"{name}.{old}")}
        assert left == {f"{name}.{topic}" for topic in ("orders.in", "news.out", "replies.out")}

        partner.answer, partner.requests = lambda _: (204, b""), []
        [worker], (gateway, port) = deployed.start_workers(), start_gateway(deployed)
        assert send(Running(deployed.app, port), "asks", ANN) == FOR_ANN
        [reply] = deployed.app._client.kept_replies()
        deployed.app._client.erase_replies([reply.id])
        assert send(Running(deployed.app, port), "questions", ANN)[0] == 410
        deployed.produce("orders", orders(5))
        deployed.app.drain()
        deployed.produce("sales", orders(6))
        deployed.app.drain()
        after = deployed.app.messages("sales")
        assert [(m.id, m.timestamp) for m in after[:3]] == [(m.id, m.timestamp) for m in before]
        assert [message.body for message in after] == orders(*range(7))
        assert sorted(request.body for request in partner.requests) == orders(*range(1, 7))
        assert deployed.outputs("bulletins") == [b"<n>%d</n>" % count for count in range(4, 8)]
        worker.stop()

    deployed.produce("orders", orders(7))
    replan(deployed, renamed(SOURCE, NAMES, keeps_clause=False), hosts=1, partitions_per_host=2)
    changes = changes_of(deployed)
    assert not changes.migrates
    assert [str(loss) for loss in changes.losses] == [f"1 unread record of sales (in the topic {name}.orders.in)"]


def test_a_fresh_deployment_gets_no_former_topic_and_a_renamed_class_needs_its_apply(deploy):
    source = "create queue sales formerly orders kind incoming mode persistent; create class boxes mode transient;"
    deployed = deploy(source)
    assert f"{deployed.name}.orders.in" not in deployed.cluster.partition_counts()
    assert changes_of(deployed).lines() == []
    replan(deployed, renamed(source, {"boxes": "bags"}))
    options = ("--group", "main", "--data", deployed.data_folder(), "--bootstrap", deployed.bootstrap)
    refusal = run("demaq", "worker", deployed.plan_folder, *options, status=1).stderr
    assert "the class bags is not deployed under this name" in refusal
    changes = changes_of(deployed)
    assert changes.migrates and "carry over class boxes, renamed to bags" in changes.lines()


def test_neither_a_withdrawn_message_nor_the_copies_of_an_interrupted_rename_are_delivered(deploy):
    letters = 'create queue letters kind outgoing mode transient interface "file" folder "out";'
    source = (
        f"create queue a kind incoming mode transient; create rule r for a enqueue message . into letters; {letters}"
    )
    deployed = deploy(source)
    [worker] = deployed.start_workers()
    deployed.produce("a", [b"<erased/>", b"<kept/>"])
    deployed.app.drain()
    worker.stop()
    outbox = f"{deployed.name}.letters.outbox"
    first, _ = plain_clients.consume(deployed.bootstrap, outbox)
    plain_clients.produce(deployed.bootstrap, outbox, [None], key=first.key())
    before = deployed.app._client.progress().undelivered
    replan(deployed, renamed(source, {"letters": "post"}))
    with pytest.raises(Interrupted):
        apply(changes_of(deployed), deployed.cluster, 0, stop_before_the_switch)
    [copy] = plain_clients.consume(deployed.bootstrap, f"{deployed.name}.post.outbox")
    assert b"<kept/>" in copy.value()

    # The rename is called off, and another queue takes the name.
    replan(deployed, source + letters.replace("letters", "post"))
    apply(changes_of(deployed), deployed.cluster, 0)
    assert before["letters"] and deployed.app._client.progress().undelivered == {**before, "post": 0}
