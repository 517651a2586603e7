"""`planner apply` carries relations, views and waiting batches to the new topics."""

import pytest
from confluent_kafka import TopicPartition

import demaq
from planner.deploy.apply import apply
from planner.topics.admin import configure_topics
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.waiting import eventually
from topology.kafka.deployment import find_deployment

ITEMS = "create relation Items(id as xs:string, price as xs:string, note as xs:string?);"
SALES = """
create queue sales kind incoming mode persistent;
create slicing byItem queue sales value /sale/@item;
"""
VIEWS = """
create relation Sales(item as xs:string := /sale/@item) from sales;
create view Sold($id, n := count()) :- Items(id: $id), Sales($id);
create queue told kind basic mode persistent changes of Sold;
"""


def tuples(rows):
    return [tuple(row.values()) for row in rows]


def test_rows_and_waiting_batches_are_converted_and_the_last_table_takes_its_topic_along(deploy):
    deployed = deploy(ITEMS + SALES + VIEWS)
    [worker] = deployed.start_workers()
    applied = deployed.app.change({"Items": [{"id": "a", "price": "1.50"}, {"id": "b", "price": "free"}]})
    for item in "ab":
        deployed.app.send("sales", f'<sale item="{item}"/>')
    deployed.app.drain()
    worker.stop()
    waiting = deployed.app.change({"Items": [{"id": "c", "price": "3"}, {"id": "d", "price": "?"}]})

    replan(deployed, ITEMS.replace("price as xs:string", "price as xs:decimal") + SALES + VIEWS, partitions_per_host=2)
    lines = changes_of(deployed).lines()
    assert "discard 2 rows of Items (price cannot be cast to xs:decimal)" in lines
    assert any(line.startswith("change relation Items(") for line in lines)
    with pytest.raises(demaq.Error, match="--drop Items"):
        apply(changes_of(deployed), deployed.cluster, 0)
    apply(changes_of(deployed, drop=["Items"]), deployed.cluster, 0)
    assert changes_of(deployed).lines() == []

    app, workers = deployed.app, deployed.start_workers()
    assert tuples(app.rows("Items", at_least=waiting, stale=True)) == [("a", 1.5, None), ("c", 3, None)]
    app.drain()
    assert tuples(app.rows("Sold")) == [("a", 1)]
    assert [message.xml for message in app.messages("told")][2:] == ['<removed id="b" n="1"/>']
    app.change({"Items": [{"id": "e", "price": 5}]})
    for observed, left in ((applied, "ce"), (waiting, "e")):
        app.change(remove={"Items": [{"id": item} for item in "ace"]}, observed=observed)
        assert [row["id"] for row in app.rows("Items")] == list(left)

    for worker in workers:
        worker.stop()
    replan(deployed, SALES)
    apply(changes_of(deployed, drop=["Items", "told"]), deployed.cluster, 0)
    eventually(lambda: not [t for t in deployed.cluster.partition_counts() if f"{deployed.name}.demaq.rows" in t])


def test_after_the_loss_of_the_catalog_the_remaining_client_rows_are_kept_and_views_are_filled_anew(deploy):
    deployed = deploy(ITEMS + "create view Ids($id) :- Items(id: $id);", partitions_per_host=2)
    [worker] = deployed.start_workers()
    for item in "ab":
        deployed.app.change({"Items": [{"id": item, "price": "1"}]})
        deployed.app.drain()
    worker.stop()
    topic = find_deployment(deployed.cluster, deployed.name).topics.rows
    last_lost = max(r.offset() for r in plain_clients.consume(deployed.bootstrap, topic) if b"\0a\0" in r.key())
    configure_topics(deployed.cluster, {topic: {"cleanup.policy": "delete"}})
    cut = [TopicPartition(topic, 0, last_lost + 1)]
    eventually(lambda: not any(done.exception() for done in deployed.cluster.admin.delete_records(cut).values()))

    replan(deployed, partitions_per_host=2)
    apply(changes_of(deployed, drop=[topic]), deployed.cluster, 0)
    deployed.start_workers()
    deployed.app.drain()
    assert tuples(deployed.app.rows("Items")) == [("b", "1", None)] and deployed.app.rows("Ids") == [{"id": "b"}]
