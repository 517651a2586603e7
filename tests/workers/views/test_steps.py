"""What makes one step, and what `changes of`, `qs:rows` and the error queue see of it."""

import pytest

import demaq
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from workers.engine.views import sources

LEDGER = """
create queue transfers kind incoming mode persistent;
create slicing byId queue transfers value /t/@id;
create relation Entries(account as xs:string := @a, amount as xs:decimal := @n) from transfers each /t/e;
create view Total(total := sum($n), entries := count()) :- Entries(_, $n);
create queue totals kind basic mode persistent changes of Total;
"""
PRICES = """
create queue prices kind incoming mode persistent;
create slicing bySku queue prices value /p/@sku require count(qs:history()) eq 1;
create relation Prices(sku as xs:string := /p/@sku, price as xs:decimal? := /p/@price) from bySku;
create queue news kind basic mode persistent changes of Prices;
"""
ITEMS = """
create relation Items(id as xs:string, n as xs:integer);
create queue news kind basic mode persistent changes of Items;
"""


def transfer(id, *amounts):
    return f'<t id="{id}">' + "".join(f'<e a="x" n="{amount}"/>' for amount in amounts) + "</t>"


def test_the_rows_of_one_message_are_one_step_and_equal_rows_all_count(session):
    session.open(LEDGER).feed("transfers", transfer(1, 5, -5), transfer(2, 5, 5, -10))
    assert session.xml("totals") == [
        '<removed total="0" entries="0"/>',
        '<added total="0" entries="2"/>',
        '<removed total="0" entries="2"/>',
        '<added total="0" entries="5"/>',
    ]


def test_a_step_that_spans_many_records_is_applied_whole(session, monkeypatch):
    monkeypatch.setattr(sources, "PORTION_SIZE", 20)
    monkeypatch.setattr("workers.embedded.runtime.TRANSACTION_BYTES", 1)
    session.open(LEDGER.replace("persistent;", 'persistent retain "P1D";', 1))
    session.feed("transfers", *(transfer(id, *range(-20, 21)) for id in range(4)))
    session.app.advance(2 * 86_400)
    counts = [41, 82, 123, 164, 123, 82, 41, 0]
    assert session.xml("totals")[1::2] == [f'<added total="0" entries="{count}"/>' for count in counts]
    assert session.rows("Entries") == []


def test_a_message_and_what_its_require_cuts_are_one_step(session):
    session.open(PRICES).feed("prices", '<p sku="a" price="1.50"/>', '<p sku="a" price="1.5"/>', '<p sku="a"/>')
    assert session.xml("news") == ['<added sku="a" price="1.5"/>', '<removed sku="a" price="1.5"/>', '<added sku="a"/>']


def test_a_row_goes_with_its_slice_although_another_slicing_keeps_the_message(session):
    session.open(
        PRICES + 'create slicing all queue prices value "all";'
        "create relation Ever(price as xs:decimal := /p/@price) from prices;"
    )
    session.feed("prices", '<p sku="a" price="1"/>', '<p sku="a" price="2"/>', '<p price="3"/>')
    assert (session.rows("Prices"), session.rows("Ever")) == ([("a", 2)], [(1,), (2,), (3,)])


def test_a_rule_sees_its_trigger_and_its_deletions_belong_to_the_same_step(session):
    session.open(
        LEDGER + "create queue seen kind basic mode persistent;"
        """create rule check for transfers
             let $total := qs:rows("Total")?total
             return (enqueue message <seen>{$total}</seen> into seen, if ($total gt 10) then delete message . else ());
        """
    )
    session.feed("transfers", transfer(1, 4), transfer(2, 7), transfer(3, 1))
    assert session.xml("seen") == ["<seen>4</seen>", "<seen>11</seen>", "<seen>5</seen>"]
    assert session.xml("totals")[1::2] == ['<added total="4" entries="1"/>', '<added total="5" entries="2"/>']


def test_a_batch_removes_before_it_adds_and_sends_only_net_changes(session):
    app = session.open(ITEMS).app
    app.change(add={"Items": [{"id": 'a"<&\n', "n": 1}, {"id": "b", "n": 2}]})
    app.change(remove={"Items": [{"n": 1}, {"id": "b"}]}, add={"Items": [{"id": "b", "n": 2}, {"id": "A", "n": 3}]})
    assert [(e.tag, e.get("id")) for e in session.errors("news")] == [
        ("added", 'a"<&\n'),
        ("added", "b"),
        ("removed", 'a"<&\n'),
        ("added", "A"),
    ]


def test_a_removal_spares_the_additions_that_it_has_not_observed(session):
    app = session.open(ITEMS).app
    seen = app.change(add={"Items": [{"id": "a", "n": 1}, {"id": "b", "n": 1}]})
    app.change(add={"Items": [{"id": "b", "n": 1}]})
    for n in (2, 3):
        app.change(remove={"Items": [{"id": "a"}, {"id": "b"}]}, add={"Items": [{"id": "a", "n": n}]}, observed=seen)
    assert session.rows("Items") == [("a", 2), ("a", 3), ("b", 1)]


def test_a_change_carries_the_correlation_of_its_trigger(session):
    session.open(PRICES)
    id = session.app.send("prices", '<p sku="a"/>')
    session.app.drain()
    assert [message.properties["correlation"] for message in session.app.messages("news")] == [id]


def test_a_row_that_cannot_be_made_gives_one_error_and_none_when_its_message_goes(session):
    session.open(PRICES).feed("prices", '<p sku="a" price="dear"/>', '<p sku="a" price="2"/>')
    assert [(e.get("code"), e.get("relation"), e.get("queue")) for e in session.errors()] == [
        ("FORG0001", "Prices", "prices")
    ]
    assert session.rows("Prices") == [("a", 2)]


def test_a_change_that_its_queue_refuses_becomes_an_error(session):
    session.open(ITEMS + "create slicing s queue news value xs:integer(/*/@id);")
    session.app.change(add={"Items": [{"id": "7", "n": 1}, {"id": "x", "n": 1}]})
    assert session.xml("news") == ['<added id="7" n="1"/>']
    assert [error.find("message/added").get("id") for error in session.errors()] == ["x"]


def test_tables_over_the_error_queue_do_not_feed_on_their_own_errors(session):
    session.open(
        """
        create queue in kind incoming mode transient;
        create rule fail for in enqueue message <a>{1 idiv count(/none)}</a> into errors;
        create relation Bad(code as xs:integer := /error/@code) from errors;
        create relation Codes(code as xs:string := /error/@code, id as xs:string := qs:id()) from errors;
        create view Worse(n := xs:integer($code)) :- Codes($code, _);
        """
    ).app.drain()
    session.feed("in", "<a/>")
    assert sorted(e.get("relation") or e.get("view") or e.get("rule") for e in session.errors()) == [
        "Bad",
        "Worse",
        "fail",
    ]


def test_a_loop_through_a_view_is_stopped(session):
    session.open(
        """
        declare option qs:max-chain-length "20";
        create queue in kind incoming mode persistent;
        create relation Numbers(n as xs:integer := /n) from in;
        create queue more kind basic mode persistent;
        create relation More(n as xs:integer := /n) from more;
        create view All($n) :- Numbers($n);
        create view All($n) :- More($n);
        create queue news kind basic mode transient changes of All;
        create rule next for news enqueue message <n>{/added/@n + 1}</n> into more;
        """
    ).feed("in", "<n>0</n>")
    assert [error.get("code") for error in session.errors()] == ["DQLM0004"]


ENDLESS = """
declare option qs:max-step-rows "50";
create relation Start(n as xs:integer);
create view Up(n as xs:integer := $n) :- Start($n);
create view Up(n as xs:integer := $n + 1) :- Up($n) where $n ne 3;
create view Above($n) :- Up($n);
create view Beside($n) :- Start($n);
create queue news kind basic mode persistent changes of Above;
create queue ask kind incoming mode transient;
create rule read for ask enqueue message <a>{count(qs:rows("Above"))}</a> into errors;
"""


def test_a_view_that_outgrows_its_limit_fails_alone_and_a_retry_sends_the_net_difference(session):
    app = session.open(ENDLESS).app
    app.change(add={"Start": [{"n": 2}]})
    app.change(add={"Start": [{"n": 10}]})
    for name in ("Up", "Above"):
        with pytest.raises(demaq.Error, match=f"{name} has failed.*qs:max-step-rows"):
            app.rows(name)
    session.feed("ask", "<a/>")
    assert [(e.get("code"), e.get("view") or e.get("rule")) for e in session.errors()] == [
        ("DQDY0020", "Up"),
        ("DQDY0021", "read"),
    ]
    app = session.open(ENDLESS).app
    app.change(remove={"Start": [{"n": 10}, {"n": 2}]}, add={"Start": [{"n": 3}]})
    assert session.rows("Beside") == [(3,)]
    with pytest.raises(demaq.Error, match="Above has failed"):
        app.rows("Above")
    list(perform(app._client, RetryRequest(view="Up")))
    assert session.xml("news") == ['<added n="2"/>', '<added n="3"/>', '<removed n="2"/>']
    assert session.rows("Above") == [(3,)]


def test_a_retry_reports_the_matches_that_a_view_above_the_failed_one_has_missed(one_task):
    app = one_task.open(ENDLESS + "create view Shares(share := 1 idiv $n) :- Up($n);").app
    app.change(add={"Start": [{"n": 10}]})
    app.change(remove={"Start": [{"n": 10}]}, add={"Start": [{"n": 0}]})
    app.drain()
    list(perform(app._client, RetryRequest(view="Up")))
    assert [error.get("view") for error in one_task.errors()] == ["Up", "Shares"]
