"""The syntax of relations, views and services."""

import pytest

from dqlang import ast, printer, syntax
from dqlang.errors import XQueryError
from dqlang.semantics.canonical import digest
from dqlang.semantics.scopes import free_variables


def parsed(text):
    return syntax.parse_module(text, "app.dq").declarations[0]


@pytest.mark.parametrize(
    "text",
    [
        "create relation Items(id as xs:string, ends as xs:dateTime?);",
        "create relation Bids(user as xs:string := /bid/@user) from bids;",
        "create relation Lines(sku as xs:string := @sku) from orders each /order/line;",
        "create relation from(as as xs:string := ., each as xs:integer := 1) from each each from;",
        "create view Unsold($id, $name) :- Items($id, $name, _), not Valid(item: $id);",
        "create view Highest($item, amount as xs:decimal? := max($a)) :- V(item: $item, a: $a);",
        "create view V(n := count()) :- R($x + 1, $x) let $y := $x * 2 where $y gt 3 let $z := 1;",
        "create view V($x) :- R($x, ($global), (_), _);",
        "create view if(for := $let) :- not(if: $let), not not(_: _), where(text: 1), let($let);",
        "create view V($x) :- R($x) let $y := for $i in 1 to $x return $i where $y = 2;",
        'create service auction read Winners, Unsold write Items token $token path "/a";',
        'create service read write read by by, write read token public ("y" || "es");',
        "create queue leads kind basic mode transient changes of Winners;",
        'create queue q kind outgoing mode transient changes of V interface "http" url $url;',
    ],
)
def test_a_statement_prints_as_it_is_written(text):
    module = syntax.parse_module(text, "app.dq")
    printed = printer.print_module(module)
    assert printed.split() == text.split()
    assert syntax.parse_module(printed, "printed.dq") == module


def test_long_statements_parse_back():
    columns = ", ".join(f"column{n} as xs:string := 'a&#10;b' || /document/@field{n}" for n in range(9))
    atoms = ", ".join(f"Table{n}(column{n}: $variable{n}, other: _)" for n in range(9))
    head = ", ".join(f"$variable{n}" for n in range(9))
    text = f"create relation R({columns}) from q each (1, 2); create view V({head}) :- {atoms} where (1, 2) = 1;"
    module = syntax.parse_module(text, "app.dq")
    assert syntax.parse_module(printer.print_module(module), "printed.dq") == module


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        ("create view V($x):-edge($x,_);", "create view V( $x ) :- (: a comment :) edge( $x , _ ) ;"),
        ("create view V(x:=$x):-R(a:$x,b:1);", "create view V($x) :- R(a : $x, b: 1);"),
        ("create view V($x):-R($x)let $a:=1,$b:=2;", "create view V($x) :- R($x) let $a := 1 let $b := 2;"),
        ('create service s read A token "t" write B;', 'create service s read A write B token "t";'),
        (
            'create queue q interface "http" url $u changes of V kind outgoing mode transient;',
            'create queue q kind outgoing mode transient changes of V interface "http" url $u;',
        ),
    ],
)
def test_spellings_of_one_statement(tight, loose):
    assert parsed(tight) == parsed(loose)


def test_a_prefixed_function_is_no_column():
    (argument,) = parsed("create view V(a := 1) :- R(xs:integer('1'));").atoms[0].arguments
    assert argument.column is None
    assert isinstance(argument.value, ast.FunctionCall)


@pytest.mark.parametrize(
    ("text", "problem", "place"),
    [
        ("create relation R();", "at least one column", "()"),
        ("create relation R(a, b);", "the type of the column a", ", b"),
        ("create relation R(a as xs:string) each /a;", "`each` needs `from", "each"),
        ("create view V(x) :- R($x);", "is written `$variable` or", "x)"),
        ("create view V($x + 1) :- R($x);", "any other column is written", "+"),
        ("create view V($x) : - R($x);", "expected `:-`", ": -"),
        ("create view V($x) := R($x);", "expected `:-`", ":="),
        ("create view V($x) :- R(a: $x, _);", "either all arguments", "_"),
        ("create view V($x) :- R(a:_);", "white space follows the colon behind a column: `a: _`", "a:_"),
        ("create view V($x) :- R($x), $x gt 1;", "a condition is written `where", "$x gt"),
        ("create view V($x) :- R($x) where $x, S($x);", "atoms stand before", ", S"),
        ("create view V($x) :- R($x) and S($x);", "separated by commas", "and"),
        ("create view V($x) :- R($x), not(S($x));", "negated as in `not NAME(…)`", "not"),
        ("create view V($x) :- R(a = $x);", "names its column with a colon: `a: …`", "="),
        ("create service s token $t;", "`read` or `write`", "token"),
    ],
)
def test_a_syntax_error_says_what_to_write(text, problem, place):
    with pytest.raises(XQueryError) as raised:
        parsed(text)
    assert problem in raised.value.description
    assert raised.value.position.column == text.index(place) + 1


def test_positive_atoms_bind_variables_in_any_order_and_a_let_binds_behind_it():
    text = "create view V($a, $l, $h) :- R($b + $l), not S($n), T($a, $b, ($e)) let $l := $a + $m let $m := $l;"
    assert {local for _, local in free_variables(parsed(text))} == {"l", "n", "e", "m", "h"}


def test_the_names_of_variables_count_only_where_they_name_a_column():
    def of(head, body):
        return digest(parsed(f"create view V({head}) :- {body};"))

    assert of("a := $x", "R($x, $y), S($y)") == of("$a", "R($a, $z), S($z)")
    assert of("$a", "R($a, $y), S($y)") != of("$a", "R($a, $y), S($a)")
    assert of("$a", "R($a)") != of("$b", "R($b)")
