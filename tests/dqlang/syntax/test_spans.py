"""The source ranges of the syntax tree."""

from pathlib import Path

import pytest

from dqlang import ast, syntax

APPLICATIONS = sorted((Path(__file__).parents[3] / "examples").rglob("*.dq"))
QUERY = """
declare %private function local:f($a as map(xs:string, item()*), $b as function(*)) as array(*)? { [$a?k, $b(?)] };
for $a at $i in //a[1]/../@b, $c in (1 to 3) ! (-.) let $d := ``[x`{1}`]`` where some $e in $a satisfies $e
order by $a descending count $n
return (typeswitch ($a) case $t as element(a) return <a xmlns:p="u" b="{1}">t{2}<!--c--></a> default return /,
  try { (# local:p #) { 1 => string() } } catch * { processing-instruction p { 1 cast as xs:int? } },
  switch (1) case 1 return map { 1: 2 } default return if (1) then count#1 else ())
"""


def assert_nested(root):
    for node in ast.walk(root):
        span = node.span
        assert span is node.position and span.start <= (span.line, span.column) <= span.end, node
        assert all(span.start <= child.span.start and child.span.end <= span.end for child in ast.children(node)), node


def test_every_node_has_a_span_that_holds_those_of_its_children():
    assert_nested(syntax.parse_query(QUERY))
    assert APPLICATIONS
    for file in APPLICATIONS:
        assert_nested(syntax.parse_module(file.read_text(), file.name))
    assert_nested(syntax.parse_module('on message into q define a as 1 if $a do DELETE(.), ENQUEUE("q", .)', "a.dq"))


@pytest.mark.parametrize(
    "marked",
    [
        "(1 + 2) ▸* 3",
        "a/b//▸c",
        "$a▸[1]",
        "1 => ▸string()",
        "▸count( 1 )",
        "▸<a>{ 1 }</a>",
        "▸( )",
        "1 ▸instance of item()",
    ],
)
def test_a_span_covers_the_whole_expression_and_points_at_its_operator(marked):
    text = marked.replace("▸", "")
    span = syntax.parse_expression(f"(: a :)\n{text} (: b :)").span
    assert (span.start, span.end, span.column) == ((2, 1), (2, len(text) + 1), marked.index("▸") + 1)


def test_a_statement_may_span_lines():
    (rule,) = syntax.parse_module("\n create rule r for q\n  delete message . ;", "app.dq").declarations
    assert (rule.span.start, rule.span.end, rule.target.span.end) == ((2, 2), (3, 19), (2, 21))
