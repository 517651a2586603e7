"""What a task remembers beside its history goes when it is of no further use, and no sooner."""

from contextlib import closing

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from demaq.client.kafka.history import retry_marks
from demaq.operations.perform import perform
from demaq.operations.protocol import HistoryRequest, RetryRequest
from tests.support.applications import OnKafka
from tests.support.waiting import eventually
from tests.workers.kafka.conftest import working as working
from topology.formats.rows import RowKind
from topology.formats.state import StateKind

FAILING = """
    create queue errors kind basic mode persistent retain "P30D";
    create queue orders kind incoming mode persistent;
    create queue bills kind basic mode persistent;
    create slicing byId queue orders value /order/@id;
    create rule bill for byId enqueue message <bill>{count(qs:slice()) * xs:integer(/order/@sum)}</bill> into bills;
"""
MENDED = FAILING.replace("xs:integer", "xs:decimal")
ORDERS = [f'<order id="{id}" sum="1.5"/>' for id in range(6)]
DAY = 86_400


def rows(place, prefix):
    return [key for embedded in place.runtime._tasks.values() for key, _ in embedded.store.scan(prefix)]


def marks(place):
    return rows(place, RowKind.STATE + StateKind.RETRIED) + rows(place, RowKind.STATE + StateKind.FORGET)


def wait(place, seconds):
    place.runtime.advance(seconds)
    place.runtime.drain()


@pytest.mark.parametrize("planning", [{}, {"hosts": 3}])
@pytest.mark.parametrize("change", ["", "create slicing bySum queue orders value /order/@sum;"])
def test_a_retry_mark_lasts_as_long_as_its_error(in_folder, planning, change):
    place = in_folder(FAILING, **planning)
    place.send("orders", *ORDERS)
    place.change(MENDED)
    place.ask(RetryRequest())
    longer = MENDED.replace("P30D", "P400D") + change
    place.change(longer)
    wait(place, 399 * DAY)
    assert [error.error.retried for error in place.ask(HistoryRequest("errors"))] == [True] * 6
    assert (place.ask(RetryRequest()), len(place.xml("bills"))) == ([], 6)
    wait(place, 2 * DAY)
    assert (place.xml("errors"), marks(place)) == ([], [])


def test_a_second_retry_that_is_on_its_way_outlasts_the_error(in_folder):
    place = in_folder(FAILING)
    place.send("orders", ORDERS[0])
    place.change(MENDED)
    wait(place, 30 * DAY - 600)
    late = []
    place.client.submit, submit = late.extend, place.client.submit
    list(perform(place.client, RetryRequest()))
    submit(late)
    wait(place, 0)
    wait(place, 1200)
    submit(late)
    wait(place, 3600)
    assert (len(place.xml("bills")), place.xml("errors"), marks(place)) == (1, [], [])


def test_the_marks_of_errors_that_left_unannounced_go_at_the_start(in_folder):
    place = in_folder(FAILING)
    place.send("orders", ORDERS[0])
    (error,) = place.runtime.messages("errors")
    (embedded,) = place.runtime._tasks.values()
    for id in (error.id, "0" * 32):
        embedded.store.overlay[RowKind.STATE + StateKind.RETRIED + id.encode()] = place.runtime.context.codec.encode(
            None
        )
    wait(place, 0)
    place.change(FAILING)
    place.runtime.drain()
    assert marks(place) == [error.id.encode()]


def test_on_kafka_a_retry_removes_the_marks_of_errors_that_kafka_has_dropped(deploy, working, monkeypatch):
    monkeypatch.setattr("workers.engine.components.deduplication.REMEMBER_RETRIES", 0)
    deployed = deploy(FAILING)
    with working(deployed), closing(OnKafka(deployed)) as place:
        connection, cluster = place.client._connection, deployed.cluster
        place.send("orders", ORDERS[0])
        place.ask(RetryRequest())
        assert (len(retry_marks(connection)), place.client.orphaned_marks()) == (1, set())
        topic = connection.topics.history("errors")
        for deletion in cluster.admin.delete_records([TopicPartition(topic, 0, OFFSET_END)]).values():
            deletion.result()
        place.ask(RetryRequest())
        eventually(lambda: not retry_marks(connection))


def test_the_entries_of_a_former_index_are_removed(in_folder):
    source = """
        create queue items kind incoming mode persistent;
        create queue asks kind incoming mode transient;
        create queue found kind basic mode persistent;
        create rule find for asks
          enqueue message <n>{count(qs:queue("items")/item[@BY = qs:message()/ask/@for])}</n> into found;
    """

    def entries():
        return [key for key in rows(place, RowKind.INDEX) if b"items\0\0" in key]

    place = in_folder(source.replace("BY", "sku"))
    place.send("items", *(f'<item sku="s{n}" kind="tea"/>' for n in range(2500)))
    assert len(entries()) == 2501
    place.change(source.replace("BY", "kind"))
    place.send("asks", '<ask for="tea"/>')
    assert not any(b"=s" in key[8:] for key in entries()) and len(entries()) < 30
    place.change(source.replace("BY", "sku"))
    place.send("asks", '<ask for="s7"/>')
    assert place.xml("found") == ["<n>2500</n>", "<n>1</n>"]
    place.change(source.partition("create rule")[0])
    place.runtime.drain()
    assert entries() == []
