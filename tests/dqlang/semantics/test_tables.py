"""The model of relations and views: their types, their strata, what reads them, and their digests."""

import sys
from pathlib import Path

import pytest

from dqlang import printer, syntax
from dqlang.errors import XQueryError
from dqlang.semantics.tables import AggregateFunction, ClauseVariable, Comparand, ViewGroup
from dqlang.tables.schema import ColumnType
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

RELATION = """
declare variable $typed as xs:decimal external := 1;
declare variable $computed := xs:date("2024-01-01");
declare function local:net($x) as xs:decimal? { $x };
create relation R(
  i as xs:integer, d as xs:decimal, f as xs:double, s as xs:string, day as xs:date, at as xs:dateTime,
  span as xs:dayTimeDuration, maybe as xs:integer?);
create relation Maybe(i as xs:integer?);
"""
ROW = "R($i, $d, $f, $s, $day, $at, $span, $maybe)"


def loaded(text):
    return load_application(Path("app.dq"), lambda _: text)


def types_of(text, view="V"):
    columns = loaded(RELATION + text).tables[view].columns
    return " ".join(column.type.removeprefix("xs:") + "?" * column.is_optional for column in columns)


@pytest.mark.parametrize(
    ("expressions", "expected"),
    [
        ("1; 1.5; 1e0; 'a'; true(); -$i; $maybe", "integer decimal double string boolean integer integer?"),
        ("$i + $i; $i * $d; $d - $f; $i div $i; $f idiv 2; $i mod 2", "integer decimal double decimal integer integer"),
        ("$maybe + 1; $maybe eq 1; $maybe = 1; $maybe || ''", "integer? boolean? boolean string"),
        ("$day - $day; $at + $span; $span + $day", "dayTimeDuration dateTime date"),
        ("2 * $span; $span div $span; $day + xs:yearMonthDuration('P1M')", "dayTimeDuration decimal date"),
        ("xs:int($s); xs:decimal($maybe); $s cast as xs:date; xs:float($i)", "integer decimal? date double"),
        ("abs($i); round($d, 2); floor($maybe); year-from-date($day)", "integer decimal integer? integer"),
        ("upper-case($s); string($maybe); timezone-from-date($day)", "string string dayTimeDuration?"),
        ("if ($i) then $i else $d; if ($i) then $s else (); ($maybe, 0)[1]", "decimal string? integer"),
        ("if ($i) then $i else error(); try { xs:date($s) } catch * { () }", "integer date?"),
        ("switch ($s) case 'a' return 1 default return 2.5; tokenize($s)[2]", "decimal string?"),
        ("let $i := $s return $i; $typed; $computed; local:net($s)", "string decimal date decimal?"),
        ("count(); count($maybe); sum($maybe); min($maybe); max($s)", "integer integer integer integer? string"),
        ("avg($i); avg($f); avg($maybe); sum($span); sum($i * $d)", "decimal double decimal? dayTimeDuration decimal"),
    ],
)
def test_the_types_of_a_head_are_inferred(expressions, expected):
    head = ", ".join(f"c{number} := {value}" for number, value in enumerate(expressions.split("; ")))
    assert types_of(f"create view V({head}) :- {ROW};") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("create view V($x) :- Maybe($x), Maybe($x);", "integer"),
        ("create view V($x) :- Maybe($x), not R(i: $x);", "integer?"),
        ("create view V($x) :- R(f: $x), R(d: $x);", "decimal"),
        ("create view V($y) :- Maybe($x) let $y := $x div 2;", "decimal?"),
        ("create view V(x as xs:double := $x, y as xs:integer? := 1) :- Maybe($x);", "double integer?"),
        ("create view V($x) :- Maybe($x); create view V($d) :- R(d: $d);", "decimal?"),
        ("create view V($i) :- R(i: $i); create view V(x as xs:double := 1) :- R(i: 1);", "double"),
        ("create view V(x := $x div 2, $y) :- W($x, $y); create view W($y, $x) :- V($x, $y);"
         "create view W($i, j := $i) :- R(i: $i);", "decimal decimal"),
    ],
)  # fmt: skip
def test_joins_narrow_a_type_and_unions_widen_it(text, expected):
    assert types_of(text) == expected


def test_arguments_stand_at_the_places_of_their_columns():
    text = "create view V(n := count($x), m := max($both)) :- R(f: $x, s: 'a', i: $x), not Maybe($x + $typed)"
    (clause,) = loaded(f"{RELATION}{text} let $both := ($x, 1);").tables["V"].clauses
    exact, unused, double, string, *others = clause.atoms[0].terms
    assert exact == ClauseVariable(exact.name, ColumnType.INTEGER, is_optional=False)
    assert (double.type, double.variables, string.type) == (ColumnType.INTEGER, {("", "x")}, ColumnType.STRING)
    assert [unused, *others] == [None] * 5
    (negated,) = clause.atoms[1].terms
    assert negated == Comparand(negated.value, ColumnType.DECIMAL, frozenset([("", "x")]))
    assert [(term.aggregate, printer.print_expression(term.value)) for term in clause.head] == [
        (AggregateFunction.SUM, "count($x)"),
        (AggregateFunction.MAX, "max($both)"),
    ]


LAYERS = """
create queue a kind incoming mode transient;
create queue b kind incoming mode transient;
create queue c kind incoming mode transient;
create queue unread kind incoming mode transient;
create slicing both queue b value 1 queue c value 1;
create view Top($x) :- Odd($x), not B($x);
create view Odd($x) :- Even($x), Client($x);
create view Even($x) :- Odd($x);
create view Even($x) :- A($x);
create relation A(x as xs:integer := .) from a;
create relation B(x as xs:integer := .) from both;
create relation Client(x as xs:integer);
"""


def test_strata_come_after_what_they_read():
    application = loaded(LAYERS)
    assert application.strata == (
        ViewGroup(("Odd", "Even"), ("Client", "A"), is_recursive=True),
        ViewGroup(("Top",), ("Odd", "B"), is_recursive=False),
    )
    assert {name: "".join(sorted(table.queues)) for name, table in application.tables.items()} == {
        "Top": "abc",
        "Odd": "a",
        "Even": "a",
        "A": "a",
        "B": "bc",
        "Client": "",
    }


def test_from_counts_as_reading_its_queues():
    queues = loaded(LAYERS).queues.values()
    assert [queue.name for queue in queues if queue.is_read and queue.is_accessed] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("call", "tables", "queues"),
    [
        ('qs:rows("Client")', "Client", ""),
        ("local:odd()", "Odd", "a"),
        ('qs:rows("Top", map {"x": 1})', "Top", "abc"),
        ("qs:rows(/name)", "A B Client Even Odd Top", "abc"),
        ('qs:rows#1("A")', "A B Client Even Odd Top", "abc"),
    ],
)
def test_a_rule_reads_all_that_lies_under_a_table(call, tables, queues):
    text = f"""declare function local:odd() {{ qs:rows("Odd") }};
        create rule r for unread enqueue message <n>{{count({call})}}</n> into a;"""
    rule = loaded(LAYERS + text).rules["r"]
    assert (sorted(rule.tables_read), sorted(rule.queues_read)) == (tables.split(), list(queues))


def calls_to_check(views):
    """A chain of views, one large cycle, and one view of many clauses. Calls are counted, since time would vary."""
    lines = [
        "create relation V0(x as xs:integer);",
        f"create view C0($x) :- C{views}($x);",
        "create view C0($x) :- V0($x);",
    ]
    for number in range(views, 0, -1):
        lines.append(f"create view V{number}($x) :- V{number - 1}($x), not V0($x + 1);")
        lines.append(f"create view C{number}($x) :- C{number - 1}($x);")
        lines.append(f"create view Union($x) :- Union($x), V{number}($x);")
    text, calls = "\n".join([*lines, "create view Union($x) :- V0($x);"]), 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        loaded(text)
    finally:
        sys.setprofile(None)
    return calls


def test_checking_is_linear_in_the_number_of_views():
    small = calls_to_check(15)
    assert calls_to_check(150) < 11 * small


DEFINITIONS = """
declare variable $least as xs:integer external;
declare variable $token external;
declare function local:big($x) { $x ge $least };
create queue q kind incoming mode persistent;
create relation Sizes(size as xs:integer := /size) from q;
create relation Other(size as xs:integer);
create view Big($size) :- Sizes($size) where local:big($size);
create view Both($size) :- Big($size), Other($s) where $s eq $size;
create view Loop($size) :- Both($size);
create view Loop($size) :- Pool($size);
create view Pool($size) :- Loop($size);
create service s read Both token $token;
"""


def digests(text, **variables):
    return CompiledApplication(loaded(text), {"least": 3} | variables).table_digests


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("$s) where $s", "$renamed) (: a comment :) where $renamed", ""),
        ("read Both", "read Big", ""),
        ("mode persistent", 'mode persistent retain "P1D"', ""),
        ("$x ge", "$x gt", "Big Both Loop Pool"),
        ("/size", "/weight", "Sizes Big Both Loop Pool"),
        ("Other(size as xs:integer", "Other(size as xs:integer?", "Other Both Loop Pool"),
        ("Pool($size) :- Loop($size)", "Pool($size) :- Loop($size) where $size", "Loop Pool"),
    ],
)
def test_a_digest_changes_with_its_definition_and_all_under_it(old, new, changed):
    assert old in DEFINITIONS
    before, after = digests(DEFINITIONS), digests(DEFINITIONS.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == changed.split()


def test_a_digest_survives_printing_and_reordering():
    printed = printer.print_module(syntax.parse_module(DEFINITIONS, "app.dq"))
    assert digests(printed) == digests("\n".join(DEFINITIONS.splitlines()[::-1])) == digests(DEFINITIONS)


def test_a_digest_covers_the_values_of_the_variables_in_use():
    before, after = digests(DEFINITIONS), digests(DEFINITIONS, least=4)
    assert [name for name in before if before[name] != after[name]] == ["Big", "Both", "Loop", "Pool"]
    assert digests(DEFINITIONS, least="3", token="secret") == before


def test_a_variable_that_a_view_uses_needs_a_value():
    compiled = CompiledApplication(loaded(DEFINITIONS))
    with pytest.raises(XQueryError, match=r"app\.dq:2:1: XPDY0002: the variable \$least is external"):
        _ = compiled.table_digests
