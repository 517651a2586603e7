"""Exact arithmetic in rules, keys and conditions, and the option that turns it off."""

from contextlib import closing
from decimal import Decimal
from random import Random

import pytest

import demaq
from planner.planning import write_plan
from workers.embedded.opening import open_embedded

DOUBLES = 'declare option qs:untyped-numbers "double";'
QUEUES = "create queue in kind incoming mode persistent; create queue out kind outgoing mode persistent;"
BALANCE = """
    create slicing s queue in value /p/@k;
    create rule r for s enqueue message <sum>{ sum(qs:slice()/p/@n) }</sum> into out;"""


def payments(*amounts):
    return [f'<p k="a" n="{amount}"/>' for amount in amounts]


def test_a_running_sum_is_exact(start):
    app = start(BALANCE)
    app.feed(*payments("0.10", "0.20", "999999.70"))
    assert app.texts() == ["0.1", "0.3", "1000000"]


def test_a_sum_that_was_stored_in_one_type_is_not_continued_in_the_other(start, tmp_path):
    start(DOUBLES + BALANCE, data=tmp_path / "data").feed(*payments("0.10", "0.20"))
    app = start(" " * len(DOUBLES) + BALANCE, data=tmp_path / "data")
    app.feed(*payments("0.00"))
    assert app.texts() == ["0.1", "0.30000000000000004", "0.3"]


def test_a_condition_and_a_key_are_exact(start):
    app = start("""
        create slicing s queue in value /p/@a + /p/@b require sum(qs:history()/p/@a) eq 0.3;
        create rule r for s enqueue message <r>{ qs:slicekey(), count(qs:slice()) }</r> into out;""")
    app.feed('<p a="0.25" b="0.05"/>', '<p a="0.10" b="0.20"/>', '<p a="0.20" b="0.10"/>')
    assert app.texts() == ["0.3 1", "0.3 2", "0.3 2"]


def test_division_by_zero_fails_the_rule(start):
    app = start("create rule r for in enqueue message <r>{ 1 div /p/@n }</r> into out;")
    app.feed(*payments("0.00", "4"))
    assert (app.codes(), app.texts()) == (["FOAR0001"], ["0.25"])


@pytest.mark.parametrize("is_planned", [False, True])
@pytest.mark.parametrize(("main", "part"), [(DOUBLES, ""), ("", DOUBLES)])
def test_the_option_holds_for_all_files_and_in_a_plan(main, part, is_planned, tmp_path):
    (tmp_path / "part.dq").write_text(part + "declare function local:triple($n) { $n * 3 };")
    rule = "create rule r for in enqueue message <r>{ local:triple(/p/@n), /p/@n * 3 }</r> into out;"
    (tmp_path / "app.dq").write_text(f'import "part.dq"; {main} {QUEUES} {rule}')
    if is_planned:
        write_plan(tmp_path / "app.dq", tmp_path / "plan", hosts=2)
    with demaq.open(tmp_path / "app.dq", plan=tmp_path / "plan" if is_planned else None) as app:
        app.send("in", '<p n="0.1"/>')
        app.drain(60)
        assert [message.xml for message in app.messages("out")] == [f"<r>{0.1 * 3} {0.1 * 3}</r>"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (DOUBLES.replace('"double', '"float'), "DQST0004"),
        (DOUBLES + DOUBLES.replace('"double', '"decimal'), "DQST0002"),
    ],
)
def test_the_option_has_one_of_two_values(options, code, start):
    with pytest.raises(demaq.XQueryError, match=code):
        start(options)


@pytest.mark.parametrize("prolog", ["", DOUBLES])
@pytest.mark.parametrize("key", ["/p/@n * 1", "number(/p/@n)", "xs:float(/p/@n)", "(number(/p/@n), 1000000)", "/p/@n"])
def test_a_whole_number_finds_its_slice_whatever_its_type(key, prolog, start):
    app = start(f"""{prolog}
        create slicing s queue in value {key};
        create rule r for s enqueue message <r>{{
          qs:slicekey(), count(qs:slice(1e6, "s")), count(qs:slice#2(1e6, "s")),
          (1e6, xs:float(1e6), 1000000.0, 1000000, "1000000", "1.0E6") ! count(qs:slice(., "s"))
        }}</r> into out;""")
    app.feed(*payments("1000000"))
    assert app.texts() == ["1000000 1 1 1 1 1 1 1 0"]


def test_only_whole_numbers_are_spelled_otherwise_than_as_strings():
    keys = demaq.xquery("(-0e0, -1e23, xs:float(123456792), 2.50, 1000000.5e0, 1e0 div 0, '1E6') ! qs:key(.)")
    assert keys == ["0", f"-{10**23}", "123456792", "2.5", "1.0000005E6", "INF", "1E6"]


@pytest.mark.parametrize("require", ["count(qs:history()) eq 3", "sum(qs:history()/p/n) ge 2000000.3"])
def test_totals_over_decimals_and_doubles_are_the_same_without_optimizations(require, tmp_path):
    totals = ", ".join(f"{name}(qs:slice()/p/n)" for name in ("sum", "avg", "min", "max"))
    (tmp_path / "app.dq").write_text(f"""{QUEUES} create slicing s queue in value 1 require {require};
        create rule r for s enqueue message <r>{{ {totals} }}</r> into out;""")

    def results(optimize):
        random, amounts = Random(0), ["0.10", "0.20", "1000000", "2000000.10", "-0.3"] * 2 + ["1e-1"]
        with closing(open_embedded(tmp_path / "app.dq", tmp_path / f"data-{optimize}", optimize=optimize)) as runtime:
            for _ in range(150):
                xml = f"<p>{''.join(f'<n>{n}</n>' for n in random.choices(amounts, k=random.randint(1, 2)))}</p>"
                runtime.submit([runtime.context.validator.receive("in", xml.encode(), runtime.now())])
            runtime.drain()
            return [message.body.decode() for message in runtime.messages("out")]

    expected = results(optimize=False)
    assert results(optimize=True) == expected
    assert 10 < sum("E" in totals for totals in expected) < 140


def test_amounts_that_are_read_through_a_shape_are_exact(start):
    app, cents = start("create rule r for in enqueue message <r>{ /p/@n * 3 }</r> into out;"), range(400)
    app.feed(*payments(*(Decimal(n).scaleb(-2) for n in cents)))
    assert list(map(Decimal, app.texts())) == [Decimal(3 * n).scaleb(-2) for n in cents]
