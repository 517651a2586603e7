"""A message from outside that no rule sees and no history keeps is an error."""

from contextlib import closing

import pytest

from demaq.operations.protocol import HistoryRequest, RetryRequest
from tests.support.applications import OnKafka
from topology.messages.deliveries import answered

FORGETFUL = """
    create queue orders kind incoming mode transient;
    create queue prices kind incoming mode persistent;
    create queue bills kind basic mode persistent;
    create slicing byId queue orders value /order/@id;
    create slicing priceOf queue prices value /price/@sku;
    create rule bill for byId
      enqueue message <bill id="{qs:slicekey()}">{ /*/*:item ! string(qs:slice(., "priceOf")) }</bill> into bills;
"""
MENDED = FORGETFUL.replace("/order/@id", "/*:order/@id")
ORDER = '<order xmlns="urn:shop" id="1"/>'


def failures(place):
    return [message.error for message in place.ask(HistoryRequest("errors", failed_only=True))]


@pytest.mark.parametrize(
    "planning", [{}, {"hosts": 3}, {"hosts": 3, "rewrites": "ship:bill"}, {"hosts": 3, "rewrites": "broadcast:prices"}]
)
def test_a_forgotten_namespace_is_an_error_that_a_retry_makes_up_for(in_folder, planning):
    place = in_folder(FORGETFUL, **planning)
    id, _ = place.send("orders", ORDER, '<order id="2"/>')
    (failure,) = failures(place)
    assert (failure.code, failure.rule, failure.queue, failure.message_id) == ("DQMS0007", None, "orders", id)
    assert 'no key in byId. Its root is <order> in the namespace "urn:shop"' in failure.description
    assert [result.outcome for result in place.ask(RetryRequest())] == ["impossible"]
    place.change(MENDED)
    assert [result.outcome for result in place.ask(RetryRequest())] == ["enqueued"]
    assert (sorted(place.xml("bills")), failures(place)) == (['<bill id="1"/>', '<bill id="2"/>'], [])


@pytest.mark.parametrize(
    "source",
    [
        FORGETFUL + "create rule drop for orders ();",
        FORGETFUL.replace("mode transient", "mode persistent"),
        FORGETFUL.partition("create rule")[0],
        FORGETFUL + "create slicing any queue orders value /*/@id; create rule other for any ();",
    ],
    ids=["dropping is meant", "it is kept", "no rules", "another rule sees it"],
)
def test_any_other_message_without_a_key_is_no_error(in_folder, source):
    place = in_folder(source)
    place.send("orders", ORDER)
    assert failures(place) == []


def test_a_transient_queue_whose_slices_are_read_keeps_a_message_without_a_key(in_folder):
    place = in_folder(FORGETFUL.replace("qs:slicekey()", "count(qs:slice())"))
    place.send("orders", ORDER)
    assert (failures(place), place.xml("orders")) == ([], [ORDER])


def test_the_applications_own_messages_may_go_unconsumed(in_folder):
    place = in_folder(
        FORGETFUL
        + """
        create queue later kind echo mode transient response orders;
        create rule pass for prices
          (enqueue message . into orders, enqueue message . into later with delay value xs:dayTimeDuration("PT1S"));
        """
    )
    place.send("prices", ORDER)
    place.runtime.advance(2)
    place.runtime.drain()
    assert failures(place) == []


def test_a_partners_answer_comes_from_outside(in_folder):
    partner = """
        create queue asks kind outgoing mode transient response orders interface "http" url "http://127.0.0.1:1";
        create rule ask for prices enqueue message . into asks;
    """
    place = in_folder(FORGETFUL.replace("orders kind incoming", "orders kind basic") + partner)
    place.send("prices", "<price/>")
    runtime = place.runtime
    ((number, request),) = runtime.outbox("asks")
    runtime.settle("asks", number, answered(runtime.context, request, ORDER.encode(), {}, runtime.now()))
    runtime.drain()
    assert [failure.code for failure in failures(place)] == ["DQMS0007"]
    place.change(MENDED.replace("orders kind incoming", "orders kind basic") + partner)
    place.ask(RetryRequest())
    assert place.xml("bills") == ['<bill id="1"/>']


def test_on_kafka_a_record_of_an_input_topic_is_one_error(deploy):
    deployed = deploy(FORGETFUL)
    deployed.produce("orders", [ORDER.encode(), b'<order id="2"/>'])
    deployed.start_workers()
    with closing(OnKafka(deployed)) as place:
        place.client.drain()
        assert ([failure.code for failure in failures(place)], place.xml("bills")) == (["DQMS0007"], ['<bill id="2"/>'])
