"""What must share the home task, and which orders relations and `changes of` add."""

import pytest

from tests.topology.test_fragments import fragmentation
from tests.topology.test_races import PROLOG, rules, timer
from topology.analysis.answering import answering_queues, may_be_answered_by_others
from topology.model.home import HOME

TABLES = """
create relation Marks(k as xs:string);
create relation A(k as xs:string := /m/@k) from a;
create relation B(k as xs:string := /m/@k) from b;
create view Both($k, n := count()) :- A($k), B($k);
"""
FEED = "create queue feed kind basic mode transient changes of Both;"
MARKS_FEED = "create queue feed kind basic mode transient changes of Marks;"
KEYED = "create slicing byA queue a value /m/@k; create slicing byB queue b value /m/@{};"


def reader(table, queue="start"):
    return f"create rule look for {queue} enqueue message <n>{{count(qs:rows({table}))}}</n> into out;"


def fragment_of(name, source):
    return next(found for found in fragmentation(PROLOG + TABLES + source).fragments if name in found.members)


@pytest.mark.parametrize(
    "source",
    [
        "",
        rules("start>a", "start>b") + KEYED.format("j"),
        rules("start>a", "start>b", "a>log", "b>log"),
        timer("start", "a", '"PT5S"'),
        "create slicing both queue a value /m/@k queue b value /m/@j;",
    ],
)
def test_relations_and_views_alone_change_no_fragment(source):
    *others, home = fragmentation(PROLOG + TABLES + source).fragments
    assert (home.name, home.queues, home.obstacles) == (HOME, (), ())
    assert others == list(fragmentation(PROLOG + "\n" * TABLES.count("\n") + source).fragments)


@pytest.mark.parametrize(
    ("source", "queues"),
    [
        (reader('"Marks"'), {"start"}),
        (reader('"A"'), {"start", "a"}),
        (reader('"Both"'), {"start", "a", "b"}),
        (reader("string(/m)"), {"start", "a", "b"}),
        (reader('"Marks"', "reader"), {"reader", "log"}),
        (reader('"Marks"', "factOf"), {"facts"}),
    ],
)
def test_a_rule_that_reads_a_table_runs_in_the_home_with_the_queues_under_it(source, queues):
    home = fragment_of(HOME, source)
    assert set(home.queues) == queues and not home.keys
    assert [obstacle.rule for obstacle in home.obstacles] == ["look"]


@pytest.mark.parametrize(
    ("key", "is_local"),
    [(None, False), ("/added/@k", False), ("name(/*)", False), ("/*/@k", True), ("string(/*/@k)", True)],
)
def test_changes_are_partitioned_only_by_a_key_that_removed_and_added_rows_share(key, is_local):
    slicing = f"create slicing feedOf queue feed value {key};" if key else ""
    assert fragment_of("feed", FEED + slicing).is_local == is_local


@pytest.mark.parametrize(("other_key", "is_local"), [("k", True), ("j", False)])
def test_two_steps_of_one_trigger_share_a_task_if_their_order_shows_in_changes(other_key, is_local):
    found = fragment_of("a", FEED + rules("start>a", "start>b") + KEYED.format(other_key))
    assert (found.queues, found.is_local, found.is_home) == (("a", "b"), is_local, False)
    assert [race.histories for race in found.races] == [("the changes of Both",)]


def test_a_chain_that_races_with_changes_runs_in_the_home():
    home = fragment_of(HOME, FEED + rules("a>c", "c>log", "feed>log"))
    assert set(home.queues) == {"c", "feed"}
    assert "one message in a can reach log both through its rows and through a-c (into c)" in map(str, home.races)


@pytest.mark.parametrize("onward", [(), ("feed>out",)])
def test_the_rows_of_a_message_stay_ahead_of_those_of_its_consequences_in_any_plan(onward):
    source = FEED + rules("a>c", "c>b", *onward) + KEYED.format("j")
    assert fragment_of(HOME, source).queues == () and all(fragment_of(name, source).is_local for name in "abc")


def test_the_consequences_of_changes_race_with_the_rows_of_a_later_message():
    assert "b" in fragment_of(HOME, FEED + rules("a>b", "feed>c", "c>log")).queues


def test_a_triggers_own_message_comes_before_the_changes_in_any_plan():
    assert fragment_of(HOME, FEED + rules("a>log", "feed>log")).queues == ()


def test_the_changes_of_one_batch_keep_their_order_on_the_way_to_a_history():
    found = fragment_of("feed", MARKS_FEED + rules("feed>c", "c>log"))
    assert found.queues == ("c", "feed") and not found.is_local
    assert str(found.races[0]).startswith("one batch of rows can reach log both through a removed row (into feed)")


def test_timers_fire_in_one_task_if_their_order_shows_in_changes():
    assert not fragment_of("clock", FEED + timer("start", "a", '"PT5S"')).is_local


def test_a_reply_can_come_through_changes():
    asked = "create queue asks kind incoming mode transient response out;" + rules("asks>c", "c>a", "feed>out")
    assert answering_queues(fragmentation(PROLOG + TABLES + asked + FEED).application) >= {"c", "a", "b", "feed"}
    assert answering_queues(fragmentation(PROLOG + TABLES + asked + MARKS_FEED).application).isdisjoint("cab")
    claims = 'create rule claim for start enqueue message . into b with correlation value "x";'
    assert may_be_answered_by_others(fragmentation(PROLOG + TABLES + asked + FEED + claims).application, "out")
