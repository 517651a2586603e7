"""A stored summary is reused just as long as its meaning stays the same."""

import pytest

from dqlang import ast, syntax
from dqlang.program import compile_program

SOURCE = """
    declare variable $rate external := 2;
    declare variable $unused external := 0;
    declare variable $fee := 1;
    declare function local:net($x) { xs:decimal($x) - $fee };
    declare function local:gross($x) { local:net($x) * $rate };
    declare function local:other() { 1 };
    create rule total for q enqueue message <r>{ sum(qs:queue("q")/a/local:gross(@n)) }</r> into out;
    create rule found for q enqueue message qs:queue("q")[a/@id = "x"] into out;
    create rule shown for q enqueue message <r>{ qs:queue("q")/a/v }</r> into out;
"""


def digests(source, file="app.dq", **variables):
    program = compile_program(ast.Program("app", (syntax.parse_module(source, file),)), variables, rule_seconds=1)
    return {type(derived).__name__: derived.digest for derived in program.derived}


def changed(source, **variables):
    before, after = digests(SOURCE), digests(source, **variables)
    assert before.keys() == after.keys() == {"Total", "Index", "Projection"}
    return {kind for kind in before if before[kind] != after[kind]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("create rule", "(: A comment. :)\n\n  create rule"),
        ("declare function", "\n\ndeclare function"),
        ("$x", "$amount"),
        ("rule total", "rule renamed"),
        ("local:other() { 1 }", "local:other() { 2 }"),
        ("sum(", "fn:sum( "),
    ],
)
def test_an_edit_that_changes_no_meaning_rebuilds_nothing(old, new):
    assert old in SOURCE
    assert changed(SOURCE.replace(old, new)) == set()


@pytest.mark.parametrize(
    ("old", "new", "rebuilt"),
    [
        ("(@n)", "(@m)", {"Total"}),
        ("sum(", "avg(", {"Total"}),
        ("- $fee", "+ $fee", {"Total"}),
        ("$fee := 1", "$fee := 1e0", {"Total"}),
        ("declare variable $rate", 'declare option qs:untyped-numbers "double"; declare variable $rate', {"Total"}),
        ("declare variable $rate", "declare default order empty greatest; declare variable $rate", {"Total", "Index"}),
        ("@id =", "@id eq", {"Index"}),
        ("/a/v", "/a/w", {"Projection"}),
    ],
)
def test_an_edit_rebuilds_what_depends_on_it(old, new, rebuilt):
    assert changed(SOURCE.replace(old, new)) == rebuilt


def test_only_the_configuration_that_a_part_uses_counts():
    assert (changed(SOURCE, unused="1"), changed(SOURCE, file="moved.dq")) == (set(), set())
    values = ["3", "4", 3, 3.0, [3, 3], {"a": 3}, {"a": "3"}, b"<a>3</a>", b"<a>4</a>"]
    assert len({digests(SOURCE, rate=value)["Total"] for value in values}) == len(values)
