"""The limits of a step, and what a step costs. Costs are counted in rows, and never timed."""

from collections import Counter

import pytest

from dqlang.errors import XQueryError
from dqlang.views import steps
from tests.dqlang.views.harness import opened
from workers.tables.index import TableIndex

PAIRS = "create relation A(x as xs:integer, y as xs:integer); create relation B(x as xs:integer, y as xs:integer);"
CLOSURE = f"{PAIRS} create view V($x, $y) :- A($x, $y); create view V($x, $z) :- V($x, $y), A($y, $z);"


@pytest.fixture
def rows_read(monkeypatch):
    """Counts the rows that indexes give."""
    count = Counter()

    def counted(read):
        def rows(*arguments):
            for row in read(*arguments):
                count["rows"] += 1
                yield row

        return rows

    for name in ("rows", "rows_backwards"):
        monkeypatch.setattr(TableIndex, name, counted(getattr(TableIndex, name)))
    return count


@pytest.mark.parametrize(
    "views",
    [
        "create view V($x, $y) :- A($x, _), A(_, $y);",
        "create view V($x, $y, n := count()) :- A($x, _), A(_, $y);",
        "create view V(m := max($x * 100 + $y)) :- A($x, _), A(_, $y);",
        "create view V(n := $x idiv ($y - $y)) :- A($x, _), A(_, $y);",
        "create view V($x) :- A($x, _); create view V(x := $x + 1) :- V($x), A(9, _);",
    ],
)
def test_a_step_over_the_limit_changes_and_reports_nothing(views, tmp_path):
    with opened(PAIRS + views, tmp_path, max_rows=50) as views:
        views.add("A", (-1, -1), (-2, -2))
        views.commit()
        views.codes()
        with pytest.raises(XQueryError, match="DQLM0006: one step touches more than 50 rows of V"):
            views.step({"A": {(-1, -1): -1} | {(x, x): 1 for x in range(10)}})
        assert {key[:1] for key, _ in views.commit()} == {b"A"} and not views.errors


def test_large_rows_count_several_times(tmp_path):
    source = """create relation A(s as xs:string);
    create view V($s) :- A($s); create view V(s := $s || string-join((1 to 300) ! "x")) :- V($s);"""
    with opened(source, tmp_path, max_rows=2000) as views, pytest.raises(XQueryError, match="recursion endless"):
        views.add("A", ("x",))


def test_long_numbers_count_by_the_square_of_their_length(tmp_path):
    source = f"{PAIRS} create view V($x) :- A($x, _); create view V(x := $x * {10**100}) :- V($x);"
    with opened(source, tmp_path, max_rows=60_000) as views, pytest.raises(XQueryError, match="recursion endless"):
        views.add("A", (1, 1))


def test_an_expression_that_never_ends_fails_the_view(tmp_path):
    source = f"""declare option qs:max-rule-seconds "1"; {PAIRS}
    create view V($x) :- A($x, _) where some $a in 1 to 9999999, $b in 1 to 9999999 satisfies $a + $b eq $x;"""
    with opened(source, tmp_path, max_rows=10**9) as views:
        with pytest.raises(XQueryError, match="DQLM0001: the view V has used up"):
            views.add("A", (2, 0), (0, 0))
        assert not views.rows("V") and not views.errors


def test_a_huge_join_without_rows_fails_the_view(tmp_path):
    atoms = ", ".join(f"A($v{n}, _)" for n in range(8))
    source = f"""declare option qs:max-rule-seconds "1"; {PAIRS}
    create view V($v0) :- {atoms} where {" or ".join(f"$v{n} lt 0" for n in range(8))};"""
    with opened(source, tmp_path, max_rows=10) as views, pytest.raises(XQueryError, match="DQLM0001"):
        views.add("A", *((x, 0) for x in range(100)))


def test_a_count_that_would_outgrow_its_bits_fails_the_view(tmp_path):
    source = """create queue in kind incoming mode persistent; create relation H(x as xs:integer := /a/@x) from in;
    create view V($x) :- H($x), H($x), H($x), H($x);"""
    with opened(source, tmp_path) as views, pytest.raises(XQueryError, match="DQLM0006"):
        views.step({"H": {(1,): 100_000}})


def test_only_one_long_evaluation_spends_the_time_of_an_expression():
    budget = steps.StepBudget(100, expression_seconds=1)
    for now, ticks in enumerate([0, 0, 0, 1, 3, 5, 6, 6, 6, 7, 7]):
        budget.ticks = ticks
        assert not budget.is_overdue(now)
    assert budget.is_overdue(11)
    budget.ticks = 8
    assert not budget.is_overdue(99) and budget.is_overdue(101)


def test_a_fill_shrinks_a_chunk_that_overflows_and_drives_the_largest_input(tmp_path):
    with opened(f"{PAIRS} create view V($x, $y) :- A($x, _), B($y, _);", tmp_path, 20, is_filled=False) as views:
        views.add("A", *((x, 0) for x in range(15)))
        views.add("B", *((x, 0) for x in range(40)))
        while not views.fill(1000):
            pass
        assert len(views.rows("V")) == 600


def test_a_fill_fails_if_one_row_overflows(tmp_path):
    source = f"{PAIRS} create view V($x) :- A($x, _); create view V(x := $x + 1) :- V($x);"
    with opened(source, tmp_path, 20, is_filled=False) as views:
        views.add("A", (1, 1), (2, 2))
        with pytest.raises(XQueryError, match="DQLM0006"):
            views.fill(1000)
        assert not views.rows("V")


def test_a_clause_of_forty_atoms_and_a_deep_condition_compile(tmp_path):
    atoms = ", ".join(f"A($v{n}, $v{n + 1})" for n in range(40))
    source = f"{PAIRS} create view V($v0, $v40) :- {atoms} where {'not(' * 300}$v0 ne 1{')' * 300};"
    with opened(source, tmp_path) as views:
        views.add("A", *((x, x + 1) for x in range(42)))
        assert views.rows("V") == {(0, 40), (2, 42)}
        assert views.remove("A", (41, 42))["V"] == {(2, 42): -1}


def test_a_recursion_may_take_many_rounds(tmp_path):
    source = f"{PAIRS} create view V($x) :- A($x, _); create view V(x := $x + 1) :- V($x) where $x lt 5000;"
    with opened(source, tmp_path) as views:
        assert len(views.add("A", (1, 0))["V"]) == len(views.remove("A", (1, 0))["V"]) == 5000


@pytest.mark.parametrize(
    "view",
    [
        "V($x) :- B($x, _), not A($x, _)",
        "V($x, m := max($y), l := min($y)) :- A($x, $y)",
        "V(m := max($y + 1), s := sum($y)) :- A(_, $y)",
        "V($x) :- A($x, $y), B($x, $y + 1)",
        "V($x) :- A(_, $y), B($x, $z) let $n := $x + 1 where $n gt 0 where 2 * $y - $x eq $z",
        "V($x) :- A(_, $y), B($x, $z) where $y eq $z * 1e0",
        "V($y) :- A(_, $y), B(_, abs($y))",
        "V($y) :- A($x, $y), not B($x, $y idiv 2)",
        "V($y) :- A(_, $y), B(_, $z) where abs($z) gt 1 and $y eq $z",
        "V($y) :- A(_, $y), B(_, $z) let $n := abs($y) let $m := $n + 1 where $m = $z",
    ],
)
def test_one_change_reads_a_few_rows_of_a_large_group(view, rows_read, tmp_path):
    with opened(f"{PAIRS} create view {view};", tmp_path) as views:
        views.add("A", *((0, y) for y in range(300)))
        views.restart()
        rows_read.clear()
        views.step({"B": {(0, 6): 1}, "A": {(0, 299): -1}})
        views.step({"B": {(0, 6): -1}, "A": {(0, 0): -1}})
        assert rows_read["rows"] < 20


def test_a_batch_does_not_pass_over_its_own_rows_for_each_look_up(rows_read, tmp_path):
    with opened(f"{PAIRS} create view V($y, $z) :- A($x, $y), B($x, $z);", tmp_path) as views:
        views.step({"A": {(0, y): 1 for y in range(200)} | {(1, 1): 1}, "B": {(1, 1): 1}})
        rows_read.clear()
        views.step({"A": {(0, y): -1 for y in range(200)}, "B": {(0, z): 1 for z in range(200)}})
        assert rows_read["rows"] < 500 and views.rows("V") == {(1, 1)}


def test_removing_an_edge_of_a_dense_graph_does_not_rederive_its_closure(rows_read, tmp_path):
    with opened(CLOSURE, tmp_path) as views:
        views.add("A", *((x, y) for x in range(25) for y in range(25)))
        rows_read.clear()
        assert "V" not in views.remove("A", (3, 4))
        assert rows_read["rows"] < 100


def test_a_match_that_sets_no_extreme_writes_nothing(tmp_path):
    with opened(f"{PAIRS} create view V($x, m := max($y)) :- A($x, $y);", tmp_path) as views:
        views.add("A", (1, 5))
        views.commit()
        views.add("A", (1, 4))
        assert len(views.commit()) == 1
