"""The history pass chooses each access from the tree alone, however large the functions and however deep the calls."""

import pytest

from dqlang import ast, syntax
from dqlang.compiler.history import nodes
from dqlang.compiler.history.selections import MAX_SPECIALIZATIONS
from dqlang.program import compile_program

SLICING = "create slicing s queue q value /*/@k;"
BALLAST = " + ".join(f"count(qs:message()/*/n{n}[@a = {n}])" for n in range(150))
"""About 2,000 nodes."""
AGGREGATE, PROJECT, SCAN, COUNTED = "Aggregate", "Project", "Scan", "Occurrences"


def compiled(expression, prolog=""):
    source = f"{prolog} {SLICING} create rule r for s enqueue message <r>{{{expression}}}</r> into out;"
    return compile_program(ast.Program("app", (syntax.parse_module(source, "app.dq"),)), {}, rule_seconds=1)


def accesses(expression, prolog=""):
    return {type(access).__name__ for read in compiled(expression, prolog).reads["r"] for access in read.accesses}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("qs:slice()", {SCAN}),
        ("count(qs:slice())", {COUNTED}),
        ("if (qs:slice()/a) then 1 else 2", {COUNTED}),
        ("count((qs:slice()/a, qs:slice()/b))", {COUNTED}),
        ("sum(qs:slice()/a/@n)", {AGGREGATE}),
        ("qs:slice()[last()]", {"EdgeLookup"}),
        ('qs:queue("q")[a/@id = qs:slicekey()]', {"IndexLookup"}),
        ("qs:slice()/a/v", {PROJECT}),
        ("for $v in qs:slice()/a/v order by $v return <w>{$v}</w>", {PROJECT}),
        ("for $v in qs:slice()/a/v return $v/..", {SCAN}),
        ("for $v in qs:slice()/a/v return qs:id($v)", {SCAN}),
        ("qs:slice()/a/v ! (number(), string(), normalize-space())", {PROJECT}),
        ("qs:slice()/a/v ! name()", {SCAN}),
        ("qs:slice()/a/@n", {SCAN}),
        ("data(qs:slice()/a/@n)", {PROJECT}),
        ("let $a := qs:slice()/a return (max($a/@n), $a/v, $a[@n > 1])", {AGGREGATE, PROJECT, SCAN}),
        ("let $a := qs:slice()/a return 1", set()),
        ("let $a := qs:slice()/a for $a in (1, 2) return sum($a)", set()),
        ("for $n in (1, 2) let $a := qs:slice()/a group by $k := 1 return sum($a/@n)", {SCAN}),
        ("let $n := /*/@n return sum(qs:slice()/a[@n = $n]/@n)", {SCAN}),
        ('qs:slice#2(1, "s")', {"DynamicScan"}),
        ('qs:slice(?, "s")(1)', {"DynamicScan"}),
    ],
)
def test_the_access_follows_from_what_the_consumer_needs(expression, expected):
    assert accesses(expression) == expected


@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("() { B + sum(qs:slice()/a/@n) }", "local:f()"),
        ("($s) { B + sum($s/a/@n) }", "local:f(qs:slice())"),
        ("($a as element()*) as xs:decimal { B + sum($a/xs:decimal(@n)) }", "local:f(qs:slice()/a)"),
        ('() as document-node()* { let $key := B return qs:slice($key, "s") }', "sum(local:f()/a/@n)"),
        ("($s, $n) { if ($n) then local:f($s, $n - 1) else B + sum($s/a/@n) }", "local:f(qs:slice(), 3)"),
    ],
)
def test_a_running_sum_stays_one_in_a_large_function(function, call):
    assert accesses(call, f"declare function local:f{function.replace('B', BALLAST)};") == {AGGREGATE}


def levels(count, body, last):
    functions = [*(body.replace("NEXT", f"local:f{n + 1}") for n in range(count)), last]
    return "".join(f"declare function local:f{n}($s) {{ {text} }};" for n, text in enumerate(functions))


@pytest.mark.parametrize(
    ("prolog", "call"),
    [
        (levels(40, "NEXT($s) + NEXT($s)", "sum($s/a/@n)"), "local:f0(qs:slice())"),
        (levels(40, "NEXT($s) + NEXT($s + 1)", "sum(qs:slice()/a/@n)"), "local:f0(1)"),
        (levels(40, "let $t := NEXT($s) return $t", "$s/a"), "sum(local:f0(qs:slice())/@n)"),
        (levels(40, "NEXT($s)", "xs:decimal($s/@n)"), "sum(qs:slice()/a/local:f0(.))"),
    ],
    ids=["argument", "own slice", "result", "part"],
)
def test_a_running_sum_stays_one_through_deep_calls(prolog, call):
    program = compiled(call, prolog)
    [read] = program.reads["r"]
    assert ([type(access) for access in read.accesses], len(program.derived)) == ([nodes.Aggregate], 1)
    assert program.source.count("def ") < 100


def test_paths_that_double_at_each_level_give_a_bounded_number_of_functions():
    depth = 12
    program = compiled("local:f0(qs:slice())", levels(depth, "NEXT($s/a) + NEXT($s/b)", "count($s)"))
    assert program.source.count("def ") < 2 * depth * MAX_SPECIALIZATIONS < 2**depth


def test_a_path_that_grows_with_a_recursion_is_scanned():
    prolog = "declare function local:depth($s) { if (empty($s)) then 0 else 1 + local:depth($s/*) };"
    assert accesses("local:depth(qs:slice())", prolog) == {COUNTED, SCAN}


def test_each_place_is_told_its_own_accesses():
    prolog = "declare function local:f($a, $b) { sum($a/a/@n), $b };"
    reads = compiled('local:f(qs:slice(1, "s"), qs:slice(2, "s")), count(qs:queue("q"))', prolog).reads["r"]
    found = [(read.name, [type(access).__name__ for access in read.accesses]) for read in reads]
    assert found == [("s", [AGGREGATE]), ("s", [SCAN]), ("q", [COUNTED])]
