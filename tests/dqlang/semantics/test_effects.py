"""The effects of expressions follow from the traits of the built-in functions that they reach."""

import inspect
from dataclasses import replace

import networkx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dqlang import ast, functions, syntax
from dqlang.functions.registry import BUILTINS, NAMESPACES
from dqlang.functions.traits import Dependency
from dqlang.semantics.effects import PURE, EffectAnalysis, Effects
from dqlang.semantics.symbols import SymbolTable

PROLOG = """
declare variable $luck := random-number-generator()?number;
declare variable $lookup := qs:slice#2;
declare variable $limit := 10;
declare function local:mark($node) { generate-id($node) };
declare function local:twice($luck) { $luck * $limit };
declare function local:even($n) { if ($n) then local:odd($n - 1) else qs:queue("evens") };
declare function local:odd($n) { if ($n) then local:even($n - 1) else current-date() };
declare function local:start() { local:even(4) };
declare updating function local:send($body) { enqueue message $body into out };
"""
COMPUTED = frozenset([None])


def analysis(source=PROLOG):
    return EffectAnalysis(SymbolTable(ast.Program("app", (syntax.parse_module(source, "app.dq"),))))


def effects(expression):
    return analysis().of(syntax.parse_expression(expression))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("local:twice(/a/b) + count(//c), $unknown, local:unknown()", PURE),
        ("qs:id(), qs:timestamp()", Effects(Dependency.ID | Dependency.TIMESTAMP)),
        ('qs:slicekey("s")', Effects(Dependency.KEYS)),
        ('qs:slice("key", "s")', Effects(Dependency.HISTORY, slicings_read={"s"})),
        ('qs:slice("s", /a)', Effects(Dependency.HISTORY, slicings_read=COMPUTED)),
        ("qs:slice()", Effects(Dependency.HISTORY | Dependency.KEYS, reads_own_slice=True)),
        ('qs:queue("q"), qs:queue(/a)', Effects(Dependency.HISTORY, queues_read={"q", None})),
        ('qs:slice(?, "s")', Effects(Dependency.HISTORY, slicings_read={"s"}, makes_function_items=True)),
        ('$lookup(1, "s")', Effects(Dependency.HISTORY, slicings_read=COMPUTED, makes_function_items=True)),
        ("local:start()", Effects(Dependency.HISTORY | Dependency.CLOCK, queues_read={"evens"})),
        ("local:mark(<a/>)", Effects(Dependency.NODE_IDENTITY)),
        ("function() { $luck }", Effects(Dependency.RANDOM, makes_function_items=True)),
        ("let $luck := 1 return $luck", PURE),
        ('format-date(/a, "[Y]", "en", (), ()), format-time(/a, "[H]", (), "ISO", "UTC")', PURE),
        ('format-date(/a, "[Y]", "en", "p:ISO", ())', Effects(Dependency.PREFIXES)),
        ('format-date(/a, "[Y]", "en", /b, ())', Effects(Dependency.PREFIXES)),
        ('"p:a" cast as xs:QName', Effects(Dependency.PREFIXES)),
        ("local:send(.), delete message .", Effects(queues_written={"out"}, deletes=True)),
        ("enqueue message . into { /a }", Effects(queues_written=COMPUTED)),
    ],
)
def test_effects(expression, expected):
    assert effects(expression) == expected


@pytest.mark.parametrize(
    ("expression", "is_constant", "is_repeatable"),
    [
        ("local:twice(format-number(1, '0'))", True, True),
        ("current-dateTime()", False, True),
        ("count#1", False, True),
        ("random-number-generator()", False, False),
        ("local:mark#1(<a/>)", False, False),
        ("function-lookup(/a, 1)", False, False),
    ],
)
def test_constant_and_repeatable_values(expression, is_constant, is_repeatable):
    found = effects(expression)
    assert (found.is_constant, found.is_repeatable) == (is_constant, is_repeatable)


def test_a_lookup_may_reach_any_function():
    found = effects("function-lookup(/a, 1)")
    assert (found.queues_read, found.slicings_read) == ({None, "evens"}, COMPUTED)
    assert Dependency.EVALUATION in found.depends


def test_uses_are_found_behind_calls_and_variables():
    uses = analysis().builtin_uses(syntax.parse_expression("local:start(), $lookup, $luck"), Dependency.HISTORY)
    found = {(use.builtin.name, use.name, use.node.position.line) for use in uses}
    assert found == {("qs:slice", None, 3), ("qs:queue", "evens", 7)}


def test_a_new_function_needs_nothing_but_its_traits(monkeypatch):
    queue = functions.lookup(ast.QS, "queue", 1)
    latest = replace(queue, local="latest", parameters=("xs:integer", "xs:string"), names=queue.names._replace(place=1))
    monkeypatch.setitem(BUILTINS, (ast.QS, "latest"), {2: latest})
    assert effects('qs:latest(3, "orders")') == Effects(Dependency.HISTORY, queues_read={"orders"})


def test_a_function_takes_the_evaluation_exactly_if_it_declares_a_dependency_on_it():
    for uri in NAMESPACES.values():
        for builtin in (each for local in functions.names(uri) for each in functions.overloads(uri, local).values()):
            first = next(iter(inspect.signature(builtin.implementation).parameters), "")
            assert (first == "evaluation") == builtin.evaluation, builtin.name


def test_a_chain_of_definitions_may_be_longer_than_the_stack():
    chain = "".join(f"declare variable $v{n} := $v{n + 1};" for n in range(5000))
    found = analysis(f"{chain} declare variable $v5000 := current-time();")
    assert {found.of(variable).depends for variable in found.symbols.variables.values()} == {Dependency.CLOCK}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sets(st.integers(0, 6), max_size=3), min_size=7, max_size=7), st.permutations(range(7)))
def test_effects_are_those_of_all_reachable_functions_in_whatever_order_they_are_asked_for(calls, order):
    graph = networkx.DiGraph(dict(enumerate(calls)))
    found = analysis(
        "".join(
            f'declare function local:f{n}() {{ qs:queue("{n}"){"".join(f", local:f{m}()" for m in callees)} }};'
            for n, callees in enumerate(calls)
        )
    )
    for n in order:
        function = found.symbols.declarations[n]
        assert found.of(function).queues_read == set(map(str, {n, *networkx.descendants(graph, n)}))
        assert found.is_recursive(function) == any(networkx.has_path(graph, callee, n) for callee in calls[n])
