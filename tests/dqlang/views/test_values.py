"""How views compare, cast and aggregate values, and which errors they report."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import permutations

import pytest

from dqlang.tables.schema import MAX_ROW_CHARACTERS
from tests.dqlang.views.harness import opened

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("column", "argument", "values", "matching"),
    [
        ("string?", '""', ["", None, "a"], [""]),
        ("string?", "()", ["", None], []),
        ("decimal", "1.50", ["1.5", "15"], [Decimal("1.5")]),
        ("integer", "-2e0", [-2, 2], [-2]),
        ("integer", "1.5", [1, 2], []),
        ("integer", "9007199254740992e0", [2**53 - 1, 2**53, 2**53 + 1, 2**53 + 2], [2**53, 2**53 + 1]),
        ("decimal", "0e0", [0, Decimal("1e-400"), Decimal("1e-300")], [0, Decimal("1e-400")]),
        ("decimal", "-1 div 0e0", [-(10**400), -1, 10**400], [-(10**400)]),
        ("double", "0.1", [0.1, 0.2], [0.1]),
        ("double", "0", [-0.0], [0.0]),
        ("double", "number('x')", [math.nan], []),
        ("boolean", "1 lt 2", [True, False], [True]),
        ("date", "xs:date('2030-01-02Z')", ["2030-01-02"], [date(2030, 1, 2)]),
        ("date", "xs:date('2030-01-02+01:00')", ["2030-01-01", "2030-01-02"], []),
        ("dateTime", "xs:dateTime('2030-01-02T13:00:00+01:00')", [NOON], [NOON]),
        ("dayTimeDuration", "xs:dayTimeDuration('PT24H')", ["P1D", "PT1H"], [timedelta(1)]),
    ],
)
def test_an_argument_compares_as_by_eq(column, argument, values, matching, tmp_path):
    source = f"""create relation R(a as xs:{column}, b as xs:{column}); create relation Go(n as xs:integer);
    create view Argument($b) :- Go(_), R({argument}, $b);
    create view Condition($b) :- Go(_), R($a, $b) where $a eq ({argument});
    create view Absent($n) :- Go($n), not R({argument}, _);"""
    with opened(source, tmp_path) as views:
        views.add("Go", (1,))
        views.add("R", *((value, value) for value in values))
        for _ in range(2):
            assert views.rows("Argument") == views.rows("Condition") == {(value,) for value in matching}
            assert bool(views.rows("Absent")) != bool(matching) and not views.errors
            views.remove("Go", (1,))
            views.add("Go", (1,))


def test_nan_and_empty_values_join_nothing_but_form_groups(tmp_path):
    source = """create relation R(id as xs:integer, d as xs:double?);
    create view Joined($a) :- R($a, $d), R(_, $d);
    create view Alone($a) :- R($a, $d), not R(_, $d);
    create view Small($a) :- R($a, $d) where $d lt 2;
    create view Other($a) :- R($a, $d) where $d ne 1;
    create view Sizes(id := min($a), n := count(), $d) :- R($a, $d);"""
    with opened(source, tmp_path) as views:
        views.add("R", (1, 1.0), (2, None), (3, None), (4, math.nan), (5, math.nan))
        assert views.rows("Joined") == views.rows("Small") == {(1,)}
        assert views.rows("Alone") == {(2,), (3,), (4,), (5,)} and views.rows("Other") == {(4,), (5,)}
        assert {row[:2] for row in views.rows("Sizes")} == {(1, 1), (2, 2), (4, 2)}


def test_a_rounded_number_fits_a_column_of_integers(tmp_path):
    source = """create relation R(days as xs:integer);
    create view V(m as xs:integer := floor($days div 30), week as xs:integer := round($days div 7e0)) :- R($days);"""
    with opened(source, tmp_path) as views:
        views.add("R", (75,), (-1,))
        assert views.rows("V") == {(2, 11), (-1, 0)} and not views.errors


def test_an_untyped_variable_is_cast_to_the_column(tmp_path):
    source = """declare variable $wanted external; create relation R(x as xs:integer, y as xs:integer);
    create view V($y) :- R(($wanted), $y);"""
    with opened(source, tmp_path, variables={"wanted": "07"}) as views:
        views.add("R", (7, 1), (8, 2))
        assert views.rows("V") == {(1,)}


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("double", [1e16, 1.0, -1e16], (1.0, 1 / 3, -1e16, 1e16)),
        ("double", [1e308, 1.5e308, None], (math.inf, 1.25e308, 1e308, 1.5e308)),
        ("double", [math.inf, 1.0], (math.inf, math.inf, 1.0, math.inf)),
        ("double", [math.inf, -math.inf], (math.nan, math.nan, -math.inf, math.inf)),
        ("double", [math.nan, 1.0, None], (math.nan,) * 4),
        ("integer", [10**30, 1], (10**30 + 1, Decimal(f"5{'0' * 29}.5"), 1, 10**30)),
        ("decimal", [None], (Decimal(0), None, None, None)),
        ("dayTimeDuration", ["P3D", "-P1D"], (timedelta(2), timedelta(1), timedelta(-1), timedelta(3))),
    ],
)
@pytest.mark.parametrize("condition", ["", "where $id ge 0"])
def test_aggregates_are_exact_in_any_order(column, values, expected, condition, tmp_path):
    source = f"""create relation R(id as xs:integer, v as xs:{column}?);
    create view V(s := sum($v), a := avg($v), l := min($v), g := max($v)) :- R($id, $v) {condition};"""
    passing = (9, {"double": math.nan, "decimal": "0.0001", "integer": -5}.get(column, "P9D"))
    with opened(source, tmp_path) as views:
        for rows in permutations([*enumerate(values), passing]):
            for row in rows:
                views.add("R", row)
            views.remove("R", passing)
            assert repr(views.rows("V")) == repr({expected})
            views.remove("R", *enumerate(values))
            assert not views.rows("V") and not views.errors


def test_a_sum_takes_more_values_in_one_step_than_the_limit_of_rows(tmp_path):
    source = (
        "create relation R(x as xs:integer); create view V(s := sum($x * 1000 + $y), n := count()) :- R($x), R($y);"
    )
    with opened(source, tmp_path, max_rows=5) as views:
        views.add("R", *((x,) for x in range(110)))
        assert views.rows("V") == {(sum(x * 1000 + y for x in range(110) for y in range(110)), 110**2)}


def test_a_group_whose_result_does_not_fit_has_no_row_and_one_error(tmp_path):
    source = "create relation R(id as xs:integer, d as xs:dayTimeDuration); create view V(s := sum($d)) :- R(_, $d);"
    long = timedelta(900_000_000)
    with opened(source, tmp_path) as views:
        for id in range(3):
            views.add("R", (id, long))
        assert views.rows("V") == set() and views.codes() == ["FODT0002"]
        views.remove("R", (0, long), (1, long))
        assert views.rows("V") == {(long,)} and not views.errors


@pytest.mark.parametrize(
    ("head", "code"),
    [
        ("v := xs:integer($s)", "FORG0001"),
        ("v as xs:integer := parse-json(if ($s eq 'bad') then '1.5' else '1')", "XPTY0004"),
        ("v as xs:string := parse-json(if ($s eq 'bad') then 'null' else '1')", "XPTY0004"),
        ("v as xs:integer := local:deep($s eq 'bad')", "DQLM0002"),
        ("v := if ($s eq 'bad') then $broken else 1", "FOAR0001"),
        (f"v := string-join((1 to {MAX_ROW_CHARACTERS // 2}) ! $s)", "DQLM0003"),
    ],
)
def test_a_failed_match_has_one_error_with_its_place(head, code, tmp_path):
    source = f"""declare function local:deep($on) {{ if ($on) then 1 + local:deep($on) else 1 }};
    declare variable $zero := 0; declare variable $broken := 1 idiv $zero;
    create relation R(id as xs:integer, s as xs:string); create view V($id, {head}) :- R($id, $s);"""
    with opened(source, tmp_path) as views:
        views.add("R", (1, "bad"), (2, "bad"), (3, "1"))
        assert [row[0] for row in views.rows("V")] == [3]
        assert all(view == "V" and error.position for view, error in views.errors) and views.codes() == [code] * 2
        assert "V" not in views.remove("R", (1, "bad")) and not views.errors


def test_a_join_of_two_large_rows_is_a_failed_match(tmp_path):
    source = "create relation R(s as xs:string); create view V($a, $b) :- R($a), R($b);"
    with opened(source, tmp_path) as views:
        views.add("R", ("a",), ("b" * (MAX_ROW_CHARACTERS - 1),))
        assert len(views.rows("V")) == 3 and views.codes() == ["DQLM0003"]
