"""New and changed definitions are filled in chunks, while steps go on."""

import random
from collections import Counter

import pytest
from lxml import etree

from topology.formats.tables import TableStatus
from workers.engine.views import coordinator

QUEUE = """
create queue in kind incoming mode persistent;
create slicing byKey queue in value /m/@k require count(qs:history()) eq 1;
create relation Other(n as xs:integer);
"""
NEWS = "create queue news kind basic mode persistent changes of V;"


def relation(value="/m/@n"):
    return f"create relation R(k as xs:integer := /m/@k, n as xs:integer := {value}) from in;"


def view(condition="true()", head="$k, $n"):
    return f"create view V({head}) :- R($k, $n) where {condition};"


def message(key, number):
    return f'<m k="{key}" n="{number}"/>'


def statuses(session):
    return {
        name: status
        for progress, _ in session.runtime.progress().values()
        for name, (status, _) in progress.tables.items()
    }


def replayed(changes):
    """Adds up the messages of a `changes of` queue, none of which may be redundant."""
    rows = set()
    for change in map(etree.fromstring, changes):
        row = tuple(map(int, change.attrib.values()))
        assert (row in rows) == (change.tag == "removed")
        rows ^= {row}
    return sorted(rows)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(coordinator, "FILL_ROWS", 3)


def with_messages(session, source, count=20):
    session.open(source)
    for key in range(count):
        session.app.send("in", message(key, key))
    session.app.drain()


def test_a_new_view_is_filled_in_chunks_while_other_work_goes_on(session):
    with_messages(session, QUEUE)
    session.open(QUEUE + relation() + view())
    session.app.send("in", message(0, 99))
    session.runtime.step()
    assert statuses(session) == {"Other": TableStatus.READY, "R": TableStatus.FILLING, "V": TableStatus.FILLING}
    assert session.app.messages("in")[-1].xml == message(0, 99)
    assert session.rows("V") == [(0, 99), *((key, key) for key in range(1, 20))]


def test_a_rule_waits_for_the_view_that_it_reads(session):
    with_messages(session, QUEUE)
    session.open(
        QUEUE + relation() + view() + "create queue ask kind incoming mode transient;"
        "create queue out kind basic mode persistent;"
        'create rule count for ask enqueue message <n>{count(qs:rows("V"))}</n> into out;'
    ).feed("ask", "<a/>")
    assert session.xml("out") == ["<n>20</n>"]


def test_a_new_queue_gets_no_old_row_and_every_later_change(session):
    with_messages(session, QUEUE)
    session.open(QUEUE + relation() + view() + NEWS)
    session.app.send("in", message(3, 99))
    assert session.xml("news") == ['<removed k="3" n="3"/>', '<added k="3" n="99"/>']


def test_a_changed_view_sends_the_net_difference_with_the_removals_first(session):
    with_messages(session, QUEUE + relation() + view("$n ge 10") + NEWS)
    session.open(QUEUE + relation() + view("$n ge 8 and $n le 17") + NEWS)
    assert session.xml("news")[10:] == [
        *(f'<removed k="{n}" n="{n}"/>' for n in (18, 19)),
        *(f'<added k="{n}" n="{n}"/>' for n in (8, 9)),
    ]


def test_a_view_with_other_columns_replaces_all_rows(session):
    with_messages(session, QUEUE + relation() + view() + NEWS, 1)
    session.open(QUEUE + relation() + view(head="key := $k, $n") + NEWS)
    assert session.xml("news")[1:] == ['<removed k="0" n="0"/>', '<added key="0" n="0"/>']


def test_a_queue_that_follows_a_renamed_view_gets_the_net_difference(session):
    with_messages(session, QUEUE + relation() + view() + NEWS, 2)
    session.open(QUEUE + relation() + (view("$n ge 1") + NEWS).replace(" V", " W"))
    assert session.xml("news")[2:] == ['<removed k="0" n="0"/>']


def test_the_steps_right_after_a_migration_lose_no_change_and_no_error(session):
    source = QUEUE + relation() + view("1 idiv ($n - 77) le 1") + NEWS
    with_messages(session, source)
    app = session.open(source.replace("value /m/@k", "value -/m/@k")).app
    for number in (50, 77):
        app.send("in", message(30, number))
    assert session.xml("news")[20:] == ['<added k="30" n="50"/>', '<removed k="30" n="50"/>']
    assert [error.get("view") for error in session.errors()] == ["V"]


def test_a_migration_sends_no_change_and_repeats_no_error(session):
    source = QUEUE + relation() + view("1 idiv $n ge 0") + NEWS
    with_messages(session, source)
    session.feed("in", message(50, "bad"))
    before = session.xml("news"), session.xml("errors"), session.rows("V")
    session.open(source + "create slicing other queue in value /m/@k;")
    assert (session.xml("news"), session.xml("errors"), session.rows("V")) == before
    assert Counter(error.get("view") or error.get("relation") for error in session.errors()) == {"R": 1, "V": 1}


def test_the_rows_of_former_definitions_are_deleted(session):
    with_messages(session, QUEUE + relation() + view(head="$k, n := max($n)"))
    session.open(QUEUE).app.drain()
    store = session.runtime._tasks[session.runtime.context.plan.home].task.home.store
    assert [id for id in store.ids() if id[0] in "RV"] == []


@pytest.mark.parametrize("seed", range(2))
def test_changes_add_up_to_the_view_whenever_definitions_change(session, seed):
    """Edits and restarts fall into the middle of fills, and of the differences that follow them."""
    choose, latest = random.Random(seed), {}
    factor, least = 1, 0
    session.open(QUEUE + relation() + view() + NEWS)
    for _ in range(8):
        for _ in range(choose.randrange(25)):
            for key in choose.sample(range(15), choose.randrange(3)):
                latest[key] = choose.randrange(6)
                session.app.send("in", message(key, latest[key]))
            session.runtime.step()
        factor, least = choose.choice([factor, 1, 2]), choose.choice([least, 0, 2, 4])
        session.open(QUEUE + relation(f"/m/@n * {factor}") + view(f"$n ge {least}") + NEWS)
    expected = sorted((key, n * factor) for key, n in latest.items() if n * factor >= least)
    assert replayed(session.xml("news")) == expected == session.rows("V")
