"""Names resolve to their declarations, and every bad name is reported."""

import pytest

from dqlang import ast, syntax
from dqlang.errors import Diagnostics
from dqlang.functions import lookup
from dqlang.functions.traits import FocusUse
from dqlang.semantics.resolution import resolve
from dqlang.semantics.scopes import focus_use, free_variables
from dqlang.semantics.symbols import Constructor, SymbolTable


def errors(query):
    diagnostics = Diagnostics()
    resolve(SymbolTable(syntax.parse_query(query)), diagnostics)
    return [(error.code, error.span.line, error.message) for error in diagnostics.errors]


@pytest.mark.parametrize(
    ("expression", "free"),
    [
        ("for $a at $i in $a return ($a, $i, $b)", "a b"),
        ("let $a := $b let $b := $a return $b", "b"),
        ("(let $a := 1 return $a), $a", "a"),
        ("some $a in $b, $b in $a satisfies $b eq $c", "b c"),
        ("function($a) { $a + $b }", "b"),
        ("typeswitch ($a) case $b as node() return $b default $c return ($b, $c)", "a b"),
        ("try { $err:value } catch * { $err:code }", "value"),
        ("for $a in 1 count $n group by $k := $n + $j, $j := $k order by $j return ($a, $k)", "j"),
        ("for tumbling window $w in $s start $s when ($s, $w, $e) end $e when ($s, $e) return ($w, $s, $e)", "e s w"),
        ("for tumbling window $w in 1 start $s when $s end $e when ($s, $e) return ($w, $s, $e)", ""),
    ],
)
def test_free_variables(expression, free):
    assert sorted(local for _, local in free_variables(syntax.parse_expression(expression))) == free.split()


@pytest.mark.parametrize(
    ("expression", "used"),
    [
        ("/a[last()]/name()", FocusUse.ROOT),
        ("a ! position()", FocusUse.ITEM),
        ("position() eq last()", FocusUse.POSITION | FocusUse.SIZE),
        ("string-length(), lang#1", FocusUse.ITEM),
        ("?key", FocusUse.ITEM),
        ("function() { . }, string-length('a')", FocusUse.NONE),
        ("function-lookup($name, 0)", FocusUse.ALL),
    ],
)
def test_focus_use(expression, used):
    assert focus_use(syntax.parse_expression(expression)) == used


def test_each_reference_has_its_target():
    query = syntax.parse_query(
        """declare variable $a := 1; declare function local:f($a) { $a };
           local:f($a), (let $a := $a return $a), count#1, xs:integer(1)"""
    )
    symbols, (variable, function) = SymbolTable(query), query.prolog.declarations
    binder = query.body.items[1].clauses[0].variable.name
    *targets, constructor = (symbol for _, symbol in symbols.references(query.body))
    assert list(map(id, targets)) == list(map(id, [function, variable, variable, binder, lookup(ast.FN, "count", 1)]))
    assert constructor == Constructor("integer")
    assert symbols.references(function)[0].symbol is function.parameters[0].name


def test_a_shared_node_resolves_anew_at_each_place():
    query = syntax.parse_query("declare variable $a := 1; $a")
    binding = ast.LetClause(ast.Variable(ast.Name("", "a")), query.body)
    references = SymbolTable(query).references(ast.Flwor((binding,), query.body))
    assert [type(symbol) for _, symbol in references] == [ast.VariableDecl, ast.Name]


def test_definitions_are_followed_through_calls_and_not_through_hidden_globals():
    query = syntax.parse_query(
        """declare variable $used := 1; declare variable $hidden := 2; declare function local:unused() { $hidden };
           declare function local:f($hidden) { local:f($used + $hidden) }; local:f#1"""
    )
    assert [found.name.local for found in SymbolTable(query).definitions(query.body)] == ["f", "used"]


def test_all_bad_names_are_reported_also_in_code_that_never_runs():
    assert errors(
        """declare variable $total := $total;
           declare variable $total := 2;
           declare function local:unused($price, $price) { $prize };
           declare function local:unused($a, $b) { if (false()) then cont(1) else count() };
           declare function fn:mine() { slicekey() };
           for $a at $a in 1 group by $total return 1,
           for sliding window $w in 1 start $w when 1 end when 1 return 1"""
    ) == [
        ("XPST0008", 1, "there is no variable $total"),
        ("XQST0049", 2, "the variable $total is declared twice"),
        ("XQST0039", 3, "there are two parameters $price"),
        ("XPST0008", 3, "there is no variable $prize; did you mean $price?"),
        ("XQST0034", 4, "the function local:unused#2 is declared twice"),
        ("XPST0017", 4, "there is no function cont; did you mean count?"),
        ("XPST0017", 4, "the number of arguments of count must be 1, not 0"),
        ("XQST0045", 5, "fn:mine is in a reserved namespace; write local:mine"),
        ("XPST0017", 5, "there is no function slicekey; did you mean qs:slicekey?"),
        ("XQST0089", 6, "this clause binds $a twice"),
        ("XQST0094", 6, "$total is not bound by this FLWOR expression"),
        ("XQST0103", 7, "this clause binds $w twice"),
    ]


def test_a_declaration_may_follow_its_use():
    assert (
        errors("declare variable $a := local:f(); declare function local:f() { $b }; declare variable $b := 1; $a")
        == []
    )
