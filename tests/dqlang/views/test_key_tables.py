"""Joins on computed values, and the stored state that numbers a view's clauses."""

from random import Random

import pytest

from dqlang.errors import XQueryError
from dqlang.views.steps import MAX_FAILURES_OF_KEY
from tests.dqlang.views.harness import compiled, opened
from topology.model.explaining import readings

RELATIONS = """create queue in kind incoming mode persistent;
create relation A(x as xs:integer? := /a/@x, y as xs:decimal := /a/@y) from in;
create relation B(x as xs:integer?, z as xs:integer);"""
PAIRS = "create relation A(x as xs:integer, y as xs:integer); create relation B(x as xs:integer, y as xs:integer);"


def joins(x, y, other, z):
    return x is not None and x == other and y != 0 and int(6 / y) == z


def joined(a, b):
    return {(y, z) for x, y in a for other, z in b if joins(x, y, other, z)}


def unjoined(a, b):
    return {(x, y) for x, y in a if y != 0 and not any(joins(x, y, other, z) for other, z in b)}


def reached(a, b):
    found = {z for _, z in b}
    while more := {y for x, y in a if y % 1 == 0 and x is not None and abs(x - 2) in found} - found:
        found |= more
    return {(z,) for z in found}


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        ("V($y, $z) :- A($x, $y), B($x, $z) let $q := 6 idiv $y where $q eq $z", joined),
        ("V($y, z := 6 idiv $y) :- A($x, $y), B($x, 6 idiv $y)", joined),
        ("V($y, z := 6 idiv $y) :- A($x, $y), B(abs($x), 6 idiv $y)", joined),
        ("V($x, $y) :- A($x, $y), not B(abs($x), 6 idiv $y)", unjoined),
        (
            "V($y) :- A($x, $y), B(_, $y) where abs($x) ge 0",
            lambda a, b: {(y,) for x, y in a if x is not None and any(y == z for _, z in b)},
        ),
        ("V($z) :- B(_, $z); create view V($y) :- A($x, $y), V(abs($x - 2)) where $y mod 1 eq 0", reached),
    ],
)
def test_a_join_on_computed_values_holds_through_fills_and_restarts(views, expected, tmp_path):
    random = Random(1)
    domains = {"A": [0, 1, 1.5, 2, 3, 4, 6], "B": [1, 2, 3, 4]}
    rows = {"A": {(x, y): 1 for x in (None, 0, 1) for y in domains["A"]}, "B": {}}
    with opened(f"{RELATIONS} create view {views};", tmp_path, is_filled=False) as tables:
        tables.step(rows)
        for number in range(120):
            step = {name: {} for name in rows}
            for name in random.choices("AB", k=random.choice([1, 2, 12])):
                row = random.choice([None, 0, 1, 2]), random.choice(domains[name])
                is_full = rows[name].get(row, 0) >= (random.choice([1, 2]) if name == "A" else 1)
                step[name][row] = -1 if is_full else 1
            tables.step(step)
            for name, changes in step.items():
                rows[name] |= {row: rows[name].get(row, 0) + weight for row, weight in changes.items()}
            if number % 9 == 0:
                tables.restart()
            if tables.fill(2):
                assert tables.rows("V") == expected(*({row for row, n in each.items() if n} for each in rows.values()))
        assert tables.fill(2)


def test_a_row_whose_key_fails_fails_its_matches_from_either_side(tmp_path):
    with opened(f"{PAIRS} create view V($y) :- A($x, $y), B($x, 6 idiv $y);", tmp_path) as views:
        views.add("A", (1, 0), (1, 2))
        assert views.add("B", (1, 3), (2, 3))["V"] == {(2,): 1} and views.codes() == ["FOAR0001"]
        views.add("A", (2, 0))
        assert views.codes() == ["FOAR0001"]


@pytest.mark.parametrize("body", ["B($z, 6 idiv $y)", "B($z, $q) where $q eq 6 idiv $y"])
def test_a_row_whose_key_fails_has_bounded_errors_in_a_large_table(body, tmp_path):
    with opened(f"{PAIRS} create view V($z) :- A(_, $y), {body};", tmp_path, max_rows=300) as views:
        views.add("B", *((z, z) for z in range(400)))
        views.add("A", (1, 0), (2, 0), (3, 2))
        assert views.rows("V") == {(3,)} and views.codes() == ["FOAR0001"] * 2 * MAX_FAILURES_OF_KEY
        assert "V" not in views.remove("A", (1, 0)) and not views.errors


def test_rows_that_an_equation_does_not_join_do_not_fail(tmp_path):
    with opened(
        f"{PAIRS} create view V($q) :- A($x, $y), B($z, _) let $q := 6 idiv $y where $x eq $z;", tmp_path
    ) as views:
        views.add("B", (1, 0), (2, 0), (3, 0))
        views.add("A", (1, 0), (2, 3))
        views.add("B", (4, 0))
        assert views.rows("V") == {(2,)} and views.codes() == ["FOAR0001"]


def test_a_step_over_the_limit_leaves_the_key_table_as_it_was(tmp_path):
    with opened(f"{PAIRS} create view V($y) :- A(_, $y), B(_, $y mod 2);", tmp_path, max_rows=5) as views:
        views.step({"A": {(0, 0): 1}, "B": {(0, 0): 1}})
        views.commit()
        with pytest.raises(XQueryError, match="DQLM0006"):
            views.step({"A": {(0, 0): -1} | {(0, y): 1 for y in range(1, 20)}})
        assert {key[:1] for key, _ in views.commit()} == {b"A"}


def test_the_plan_names_a_computed_key(tmp_path):
    plan = list(readings(compiled(f"{PAIRS} create view V($y) :- A($x, $y), not B($x, abs($y));", tmp_path)))
    assert plan[-2:] == ["    on not B: A by (x, a computed key)", "  indexes: A(x, a computed key)"]


def test_clauses_may_change_places_during_a_fill(tmp_path):
    clauses = ["create view V($y) :- A(_, $y), not B(_, abs($y));", "create view V($y) :- B($y, _);"]
    for chunks in range(1, 5):
        (folder := tmp_path / str(chunks)).mkdir()
        with opened(PAIRS + "".join(clauses), folder, is_filled=False) as views:
            views.step({"A": {(0, y): 1 for y in range(6)}, "B": {(10 + y, 2 * y): 1 for y in range(6)}})
            for _ in range(chunks):
                views.fill(4)
            views.strata = compiled(PAIRS + "".join(reversed(clauses)), folder).code.strata
            views.restart()
            while not views.fill(4):
                pass
            views.remove("B", (10, 0))
            assert views.rows("V") == {(y,) for y in (0, 1, 3, 5, *range(11, 16))}
