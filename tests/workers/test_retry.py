from contextlib import closing

import pytest

from demaq.operations.perform import perform
from demaq.operations.protocol import HistoryRequest, RetryRequest, StatusRequest, TraceRequest
from dqlang.errors import Error
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import start_gateway
from tests.support.applications import OnKafka
from tests.support.waiting import eventually
from topology.messages.deliveries import undelivered
from topology.messages.validator import from_outside

ORDERS = """
    create queue orders kind incoming mode MODE;
    create queue log kind basic mode persistent;
    create queue bills kind basic mode persistent;
    create rule note for orders enqueue message <seen/> into log;
    create rule bill for orders
      enqueue message <bill id="{qs:id()}" via="{qs:property('via')}" sum="{xs:integer(/order/@sum)}"/> into bills;
"""
BROKEN = ORDERS.replace("MODE", "persistent")
FIXED = BROKEN.replace("xs:integer", "xs:decimal")


def outcomes(place, **selection):
    return [result.outcome for result in place.ask(RetryRequest(**selection))]


def open_errors(place):
    return place.ask(HistoryRequest("errors", failed_only=True))


@pytest.mark.parametrize("mode", ["persistent", "transient"])
def test_only_the_failed_rule_runs_again_with_the_same_message(in_folder, mode):
    place = in_folder(ORDERS.replace("MODE", mode))
    (id,) = place.send("orders", '<order sum="1.5"/>', via="fax")
    place.change(FIXED.replace("incoming mode persistent", f"incoming mode {mode}"))
    assert outcomes(place) == ["enqueued"]
    assert place.xml("bills") == [f'<bill id="{id}" via="fax" sum="1.5"/>']
    assert place.xml("log") == ["<seen/>"]
    assert len(place.runtime.messages("orders")) == (mode == "persistent")
    assert open_errors(place) == [] and len(place.xml("errors")) == 1


def test_an_error_is_made_up_for_once_however_it_is_retried(in_folder):
    place = in_folder(BROKEN)
    (id,) = place.send("orders", '<order sum="1.5"/>')
    place.change(FIXED)
    racing = [result.outcome for _ in range(2) for result in perform(place.client, RetryRequest())]
    assert racing == ["enqueued", "enqueued"]
    place.runtime.advance(400 * 86_400)
    place.runtime.drain()
    place.change(FIXED)
    assert outcomes(place) == [] and outcomes(place, ids=[id[:8]]) == ["already-retried"]
    assert len(place.xml("bills")) == 1


def test_retries_survive_a_new_layout(in_folder):
    place = in_folder(BROKEN)
    done, left = place.send("orders", '<order sum="1.5"/>', '<order sum="2.5"/>')
    place.change(FIXED)
    assert outcomes(place, ids=[done]) == ["enqueued"]
    place.change(FIXED + "create slicing bySum queue orders value /order/@sum;")
    assert [result.error.message_id for result in place.ask(RetryRequest())] == [left]
    assert len(place.xml("bills")) == 2


def test_a_retry_that_fails_gives_a_new_error_to_retry(in_folder):
    place = in_folder(BROKEN)
    (id,) = place.send("orders", '<order sum="1.5"/>')
    assert outcomes(place) == outcomes(place, ids=[id]) == ["enqueued"]
    assert [error.error.retried for error in place.ask(HistoryRequest("errors"))] == [True, True, False]
    place.change(FIXED)
    assert outcomes(place) == ["enqueued"]
    assert len(place.xml("bills")) == len(place.xml("log")) == 1


def test_selection_and_dry_run(in_folder):
    place = in_folder(BROKEN + "create slicing byShop queue orders value /order/@shop;")
    place.send("orders", '<order sum="x" shop="a"/>', '<order sum="x" shop="b"/>', '<order sum="1" shop="b"/>')
    assert outcomes(place, rule="note") == outcomes(place, queue="log") == []
    assert outcomes(place, rule="bill", queue="orders", dry_run=True) == ["would-enqueue"] * 2
    assert [result.error.keys for result in place.ask(RetryRequest(key="b", dry_run=True))] == [{"byShop": "b"}]
    assert [(kind.rule, kind.count) for kind in place.ask(StatusRequest())[0].errors] == [("bill", 2)]
    for request, complaint in [
        (RetryRequest(rule="bil"), "did you mean bill"),
        (RetryRequest(ids=["0" * 32]), "no error has the id"),
        (RetryRequest(ids=["12"]), "not a message id"),
    ]:
        with pytest.raises(Error, match=complaint):
            place.ask(request)


def test_a_rule_that_is_gone_leaves_its_error_open(in_folder):
    place = in_folder(BROKEN)
    place.send("orders", '<order sum="1.5"/>')
    place.change(FIXED.replace("rule bill", "rule charge"))
    (result,) = place.ask(RetryRequest())
    assert (result.outcome, result.reason) == ("impossible", "orders has no rule bill any more")
    assert len(open_errors(place)) == 1


def test_a_rule_that_goes_while_its_retry_waits_leaves_its_error_open(in_folder):
    place = in_folder(BROKEN)
    place.send("orders", '<order sum="1.5"/>')
    list(perform(place.client, RetryRequest()))
    place.change(FIXED.replace("rule bill", "rule charge"))
    place.runtime.drain()
    assert len(open_errors(place)) == 1
    place.change(FIXED)
    assert (outcomes(place), len(place.xml("bills"))) == (["enqueued"], 1)


def test_a_timer_is_not_set_twice_and_an_outgoing_message_does_not_leave_twice(in_folder):
    source = """
        create queue in kind incoming mode transient;
        create queue clock kind echo mode transient response rung;
        create queue rung kind basic mode persistent;
        create queue out kind outgoing mode persistent interface "file" folder "out";
        create queue copies kind basic mode persistent;
        create rule both for in
          (enqueue message . into out, enqueue message . into clock with delay value xs:dayTimeDuration("PT1M"));
        create rule set for clock enqueue message <set n="{1 idiv 0}"/> into copies;
        create rule left for out enqueue message <left n="{1 idiv 0}"/> into copies;
    """.replace("1 idiv 0", "1 idiv /m/@n")
    place = in_folder(source)
    place.send("in", '<m n="0"/>')
    place.change(source.replace("1 idiv ", ""))
    assert outcomes(place) == ["enqueued"] * 2
    assert sorted(place.xml("copies")) == ['<left n="0"/>', '<set n="0"/>']
    (state,) = place.ask(StatusRequest())
    assert (state.outboxes, state.groups[0].tasks[0].timers) == ({"out": 1}, 1)
    place.runtime.advance(60)
    place.runtime.drain()
    assert len(place.xml("rung")) == 1 and place.ask(StatusRequest())[0].groups[0].tasks[0].timers == 0


def test_a_failed_delivery_goes_into_the_outbox_again_and_triggers_no_rule(in_folder):
    place = in_folder("""
        create queue in kind incoming mode transient;
        create queue out kind outgoing mode persistent interface "file" folder "out";
        create queue log kind basic mode persistent;
        create rule pass for in enqueue message . into out with filename value "a.xml";
        create rule note for out enqueue message <seen/> into log;
    """)
    place.send("in", "<m/>")
    for _ in range(2):
        ((number, message),) = place.runtime.outbox("out")
        place.runtime.settle("out", number, undelivered(place.runtime.context, message, "the disk is full"))
        place.runtime.drain()
        assert outcomes(place) == ["enqueued"]
    ((_, again),) = place.runtime.outbox("out")
    assert (again.id, again.body, again.properties["filename"]) == (message.id, b"<m/>", "a.xml")
    assert len(place.xml("out")) == len(place.xml("log")) == 1


def test_a_refused_message_enters_with_its_original_bytes_once_it_passes(in_folder):
    source = 'declare option qs:max-message-depth "2";' + BROKEN
    place = in_folder(source)
    context, body = place.runtime.context, '<order sum="1"><a><é/></a></order>'.encode("utf-16")
    for refused in (from_outside("orders", text, place.runtime.now()) for text in (body, b"<order")):
        with pytest.raises(Error) as refusal:
            context.validator.check(refused, trusted=False)
        place.runtime.submit([context.failures.report(refused, refusal.value)])
    place.runtime.drain()
    assert outcomes(place) == ["impossible"] * 2
    place.change(BROKEN)
    assert outcomes(place) == ["enqueued", "impossible"]
    assert [message.body for message in place.runtime.messages("orders")] == [body]
    assert len(place.xml("log")) == len(place.xml("bills")) == 1


def test_a_message_for_a_missing_dynamic_queue_and_a_failed_class_rule(in_folder):
    source = """
        create class rooms mode persistent;
        create queue in kind incoming mode transient;
        create queue heard kind basic mode persistent;
        create rule act for in
          let $room := "lobby"
          return if (/open) then create queue {$room} class rooms else enqueue message . into {$room};
        create rule hear for rooms enqueue message <n>{xs:integer(/say)}</n> into heard;
    """
    place = in_folder(source)
    place.send("in", "<say>1.5</say>")
    place.send("in", "<open/>")
    assert outcomes(place) == ["enqueued"]
    place.change(source.replace("xs:integer", "xs:decimal"))
    assert outcomes(place, rule="hear") == ["enqueued"]
    assert (place.xml("lobby"), place.xml("heard")) == (["<say>1.5</say>"], ["<n>1.5</n>"])


def test_a_failed_error_handler_can_be_retried(in_folder):
    handler = """
        create queue alarms kind basic mode persistent;
        create rule alarm for errors enqueue message <alarm>{xs:integer(/error/@code)}</alarm> into alarms;
    """
    place = in_folder(BROKEN + handler)
    place.send("orders", '<order sum="1.5"/>')
    place.change(BROKEN + handler.replace("xs:integer", "string"))
    assert outcomes(place, rule="alarm") == ["enqueued"]
    assert place.xml("alarms") == ["<alarm>FORG0001</alarm>"]
    assert [error.error.rule for error in open_errors(place)] == ["bill"]


@pytest.mark.parametrize(
    "rewrite", ["broadcast:prices", "chain:bill", "pack:bill", "ship:bill", "replicate:orders/byShop"]
)
def test_a_rewritten_rule_is_retried_under_its_own_name(in_folder, rewrite):
    own_history = "" if rewrite == "chain:bill" else """ nth="{count(qs:slice(/order/@shop, 'byShop'))}" """
    source = f"""
        create queue prices kind incoming mode persistent;
        create queue orders kind incoming mode persistent;
        create queue bills kind basic mode persistent;
        create queue log kind basic mode persistent;
        create slicing priceOf queue prices value /price/@sku;
        create slicing byCustomer queue orders value /order/@customer;
        create slicing byShop queue orders value /order/@shop;
        create rule note for byCustomer enqueue message <seen>{{count(qs:slice())}}</seen> into log;
        create rule bill for orders
          enqueue message <bill {own_history}>{{xs:integer(qs:slice(/order/@sku, "priceOf"))}}</bill> into bills;
    """
    place = in_folder(source, hosts=3, rewrites=rewrite)
    place.send("prices", '<price sku="tea">1.5</price>')
    (id,) = place.send("orders", '<order customer="ada" shop="north" sku="tea"/>')
    assert [message.queue for message in place.ask(HistoryRequest("byCustomer", "ada"))] == ["orders", "errors"]
    place.change(source.replace("xs:integer", "xs:decimal"))
    assert outcomes(place, ids=[id], rule="bill", queue="orders", key="ada") == ["enqueued"]
    assert place.xml("bills") == ['<bill nth="1">1.5</bill>' if own_history else "<bill>1.5</bill>"]
    assert len(place.xml("log")) == len(place.xml("priceOf", "tea")) == 1
    assert {"log", "errors", "bills"} <= {step.queue for step in place.ask(TraceRequest(id))}


def test_on_kafka_a_gateway_delivers_a_retried_message_again(deploy):
    statuses = iter([400, 200])
    with Partner(lambda _: (next(statuses), b"<ok/>")) as partner:
        deployed = deploy(f"""
            create queue in kind incoming mode transient;
            create queue out kind outgoing mode transient response answers interface "http" url "{partner.url}";
            create queue answers kind basic mode persistent;
            create rule pass for in enqueue message . into out;
        """)
        with closing(OnKafka(deployed)) as place:
            deployed.app.send("in", "<m/>")
            (group,) = next(perform(place.client, StatusRequest())).groups
            assert (group.workers, group.tasks[0].lag) == (0, 1)
            deployed.start_workers()
            start_gateway(deployed)
            eventually(lambda: open_errors(place))
            assert outcomes(place) == ["enqueued"]
            assert eventually(lambda: place.xml("answers")) == ["<ok/>"]
            assert [request.body for request in partner.requests] == [b"<m/>"] * 2
            assert open_errors(place) == []
