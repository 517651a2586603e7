"""A retried rule sees its trigger, and no later message of the queues that trigger it. Other histories are today's."""

from contextlib import closing

import pytest

from demaq.client.embedded.client import EmbeddedClient
from demaq.operations.protocol import HistoryRequest, RetryRequest
from tests.support.applications import InFolder, OnKafka
from workers.embedded.opening import open_embedded

BOOKING = """
    create queue payments kind incoming mode persistent;
    create queue rates kind incoming mode persistent;
    create queue booked kind basic mode persistent;
    create queue log kind basic mode persistent;
    create slicing byId queue payments value /p/@id;
    create slicing byShop queue payments value /p/@shop;
    create slicing rateOf queue rates value /rate/@of;
    create rule note for byShop enqueue message <seen>{count(qs:slice())}</seen> into log;
    create rule book for byId
      if (count(qs:slice()) gt 1) then ()
      else let $rate := xs:integer(qs:slice(/p/@in, "rateOf")[last()]/rate)
      return enqueue message <b>{xs:integer(/p/@sum) * $rate}</b> into booked;
"""
PAYMENT = '<p id="1" shop="s" in="eur" sum="1.5"/>'
SEEING = """
    create queue a kind incoming mode persistent;
    create queue b kind incoming mode persistent;
    create queue out kind basic mode persistent;
    create slicing s queue a value /m/@k queue b value /m/@k REQUIRE;
    create rule look for TARGET
      if (/m/@fails = "FAILING") then error() else enqueue message <o>{EXPRESSION}</o>[qs:message()/m/@fails] into out;
"""


def retry_all(place):
    assert {result.outcome for result in place.ask(RetryRequest())} == {"enqueued"}


def seeing(expression, target="a", require=""):
    return SEEING.replace("EXPRESSION", expression).replace("TARGET", target).replace("REQUIRE", require)


def send_around_a_failure(place):
    """1 and 2 come before the trigger 4, and 8 and 16 after it."""
    for queue, n in zip("abaab", (1, 2, 4, 8, 16), strict=True):
        flag = 'fails="FAILING"' if n == 4 else ""
        place.send(queue, f'<m k="k" n="{n}" {flag}/>')


def mended(source):
    return source.replace("FAILING", "never")


def plan(rewrite):
    return {} if rewrite is None else {"hosts": 3, "rewrites": rewrite or None}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *((same, same) for same in (None, "", "replicate:payments/byId", "pack:book", "ship:book", "broadcast:rates")),
        (None, "pack:book"),
        ("ship:book", None),
        ("replicate:payments/byId", "ship:book"),
        ("pack:book", "replicate:payments/byId"),
    ],
)
def test_a_failed_payment_that_its_sender_repeats_is_booked_once_at_todays_rate(tmp_path, before, after):
    with closing(InFolder(BOOKING, tmp_path, **plan(before))) as place:
        place.send("rates", '<rate of="eur">2</rate>')
        place.send("payments", PAYMENT)
        place.send("payments", PAYMENT)
        retry_all(place)
        place.send("rates", '<rate of="eur">4</rate>')
    with closing(InFolder(BOOKING.replace("xs:integer", "xs:decimal"), tmp_path, **plan(after))) as place:
        retry_all(place)
        assert (place.xml("booked"), len(place.xml("log"))) == (["<b>6</b>"], 2)
        assert [error.error.retried for error in place.ask(HistoryRequest("errors"))] == [True, True]


@pytest.mark.parametrize("require", ["", "require count(qs:history()) eq 2"])
def test_on_kafka_a_repeated_payment_is_booked_once_after_a_restore(deploy, require):
    """The rule fails for want of a rate. With `require`, the repetitions have cut the first payment by then."""
    source = BOOKING.replace("value /p/@id;", f"value /p/@id {require};")
    deployed = deploy(source.replace("xs:integer(/p/@sum) * $rate", "/p/@sum * exactly-one($rate)"))
    workers = deployed.start_workers()
    with closing(OnKafka(deployed)) as place:
        place.send("payments", *[PAYMENT] * 3)
        place.send("rates", '<rate of="eur">4</rate>')
        assert place.xml("booked") == []
        for worker in workers:
            worker.stop()
        for group in deployed.plan.groups:
            deployed.start_worker(group.name, replica=1)  # Its data folder is empty.
        retry_all(place)
        assert (place.xml("booked"), len(place.xml("log"))) == (["<b>6</b>"], 3)
        assert [error.error.retried for error in place.ask(HistoryRequest("errors"))] == [True]


@pytest.mark.parametrize(
    ("target", "expression", "value"),
    [
        ("s", "qs:slice()/m/string(@n)", "1 2 4"),
        ("s", "sum(qs:slice()/m/xs:integer(@n))", "7"),
        ("s", "count(qs:slice()/m), max(qs:slice()/m/xs:integer(@n))", "3 4"),
        ("s", "qs:slice()[last()] is ., (qs:slice()/m)[last()]/string(@n), qs:slice()[1]/m/string(@n)", "true 4 1"),
        ("s", 'qs:queue("b")/m/string(@n)', "2"),
        ("a", 'qs:slice("k", "s")/m/string(@n)', "1 2 4 16"),
        ("a", 'sum(qs:slice("k", "s")/m/xs:integer(@n)), sum(qs:queue("b")/m/xs:integer(@n))', "23 18"),
        ("a", 'count(qs:queue("a")), sum(qs:queue("a")/m/xs:integer(@n))', "2 5"),
        ("a", 'qs:queue("a")/m[@k = qs:message()/m/@k]/string(@n)', "1 4"),
        ("a", 'qs:queue("b")/m[@k = qs:message()/m/@k]/string(@n)', "2 16"),
    ],
)
@pytest.mark.parametrize("optimize", [True, False])
def test_every_way_to_read_a_history_gives_the_same_view(in_folder, target, expression, value, optimize):
    source = seeing(expression, target)
    place = in_folder(source)
    send_around_a_failure(place)
    place.change(mended(source))
    if not optimize:
        place.close()
        place.runtime = open_embedded(place.app_file, place.data, optimize=False)
        place.client = EmbeddedClient(place.runtime)
    retry_all(place)
    assert place.xml("out") == [f"<o>{value}</o>"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [("qs:slice()/m/string(@n)", "4"), ("sum(qs:slice()/m/xs:integer(@n))", "4"), ('count(qs:queue("a"))', "1")],
)
def test_it_sees_a_trigger_that_has_been_cut(in_folder, expression, value):
    source = seeing(expression, "s", "require count(qs:history()) eq 2")
    place = in_folder(source)
    send_around_a_failure(place)
    place.change(mended(source))
    retry_all(place)
    assert (place.xml("out"), len(place.xml("a"))) == ([f"<o>{value}</o>"], 1)


def test_it_sees_the_later_messages_of_a_queue_that_it_enqueues_into(in_folder):
    source = seeing("qs:slice()/m/string(@n)", "s").replace(
        "then error()", "then error() else if (/again) then enqueue message <m/> into b"
    )
    place = in_folder(source)
    send_around_a_failure(place)
    place.change(mended(source))
    retry_all(place)
    assert place.xml("out") == ["<o>1 2 4 16</o>"]


def test_a_class_rule_sees_its_queue_as_it_was(in_folder):
    source = """
        create class cart mode persistent;
        create queue in kind incoming mode transient;
        create queue out kind basic mode persistent;
        create rule add for in let $c := "c" return (create queue {$c} class cart, enqueue message . into {$c});
        create rule size for cart
          enqueue message <o>{count(qs:queue(qs:property("queue"))) * xs:integer(/m)}</o> into out;
    """
    place = in_folder(source)
    place.send("in", "<m>1</m>", "<m>1.5</m>", "<m>1</m>")
    place.change(source.replace("xs:integer", "xs:decimal"))
    retry_all(place)
    assert place.xml("out") == ["<o>1</o>", "<o>3</o>", "<o>3</o>"]


def test_a_run_of_retries_gives_each_its_own_running_sum(in_folder):
    source = seeing("sum(qs:slice()/m/xs:integer(@n))", "s")
    place = in_folder(source)
    ids = place.send("a", *(f'<m k="k" n="{n}" fails="FAILING"/>' for n in range(1, 301)))
    place.change(mended(source))
    place.ask(RetryRequest(ids=[ids[199]]))
    retry_all(place)
    order = [200, *range(1, 200), *range(201, 301)]
    assert place.xml("out") == [f"<o>{n * (n + 1) // 2}</o>" for n in order]


@pytest.mark.parametrize("require", ["", "require count(qs:history()) eq 1"])
def test_after_a_migration_has_moved_the_seqnos_it_sees_and_deletes_the_right_messages(tmp_path, require):
    source = f"""
        create queue a kind incoming mode persistent;
        create queue out kind basic mode persistent;
        create slicing s queue a value /m/@k {require};
        create rule r for s if (/m/@n = 1) then (
          enqueue message <o k="{{qs:slicekey()}}">{{qs:slice()/m/string(@n), 1 idiv 0}}</o> into out, delete message .
        ) else ();
    """
    with closing(InFolder(source, tmp_path, hosts=4)) as place:
        place.runtime._base_clock = lambda: 1_000_000  # All tasks then give the same seqnos.
        for n in range(3):
            place.send("a", *(f'<m k="{k}" n="{n}"/>' for k in "abcdefgh"))
    with closing(InFolder(source.replace(", 1 idiv 0", ""), tmp_path)) as place:
        assert any(message.seqno != message.time for message in place.runtime.messages("a"))
        retry_all(place)
        assert sorted(place.xml("out")) == [f'<o k="{k}">{"1" if require else "0 1"}</o>' for k in "abcdefgh"]
        kept = sorted(f'<m k="{k}" n="{n}"/>' for k in "abcdefgh" for n in ([2] if require else [0, 2]))
        assert sorted(place.xml("a")) == kept
