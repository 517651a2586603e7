"""The keys that a fork derives from a rule cover all that the rule looks up, whatever its shape."""

import pytest

from dqlang import ast
from dqlang.printer import print_expression
from planner.planning import write_plan
from planner.rewrites import Refused
from planner.rewrites.editing import Editor
from planner.rewrites.slice_keys import Lookups
from tests.planner.rewrites.comparing import histories, inputs_for
from topology.model.checking import load_application

PROLOG = """
create queue books kind incoming mode persistent;
create queue writers kind incoming mode persistent;
create queue lookups kind incoming mode transient;
create queue answers kind outgoing mode persistent;
create slicing B queue books value /book/@id require count(qs:history()) eq 1;
create slicing W queue writers value /writer/@id require count(qs:history()) eq 1;
declare variable $key := "3";
declare variable $first := qs:slice("1", "B");
declare function local:book($id as xs:integer) { qs:slice($id, "B")/book };
declare function local:writer($book as element()?, $else) { qs:slice(($book/writer, $else)[1], "W") };
declare function local:last($id) { for $next in qs:slice($id, "B")/book/sequel return local:last($next) };
declare variable $luck := fn:random-number-generator()?number;
declare function local:mark($node) { fn:generate-id($node) };
declare function local:draw($n) { if ($n) then local:draw($n - 1) else fn:random-number-generator()?number };
declare function local:sum($n) { if ($n le 0) then 0 else $n + local:sum($n - 1) };
"""

SHIPPABLE = [
    '//id/qs:slice(., "B")',
    '//id ! qs:slice(position(), "B")',
    '//id[qs:slice(., "B")/book/@pages = "many"]',
    '//id[last()]/preceding-sibling::id[qs:slice(position(), "B")]',
    'for $id at $n in //id where $n gt 1 order by $id descending return qs:slice($id + $n, "B")',
    'for $id in //id group by $same := $id mod 3 return (count($id), qs:slice($same, "B"))',
    'for $id in //id let $book := qs:slice($id, "B") where $book return qs:slice($id, "W")',
    'for $id in //id return if (qs:slice($id, "B")) then qs:slice($id, "W") else qs:slice($id + 1, "B")',
    'for $id in //id return qs:slice(qs:slice(qs:slice($id, "B")/book/sequel, "B")/book/writer, "W")',
    "for $id in //id return local:writer(local:book(<padded>00{string($id)}</padded>), $key)",
    'for $id in //id return qs:slice(local:sum($id mod 3), "B")',
    'for $id in //id return qs:slice(8 idiv ($id - 4), "B")',
    'for $id in //id return (try { qs:slice(8 idiv ($id - 4), "B") } catch * { qs:slice($id, "W") })',
    'for $id in //id return typeswitch (qs:slice($id, "B")) case $b as node() return $b default return local:book(1)',
    'for $id in //id return switch ($id) case "1" return qs:slice(2, "B") default return qs:slice($id, "W")',
    'some $id in //id, $book in qs:slice($id, "B") satisfies qs:slice($book/book/writer, "W")',
    'for $id in //id return for-each(1, function($n) { qs:slice($id, "B") })',
    'let $i := //id return <a xmlns:p="urn:p" xmlns="urn:a">{$i ! qs:slice(<p:k><k>{string()}</k></p:k>/k, "B")}</a>',
    'let $all := for $id in //id group by $odd := $id mod 2 return $id[1] return $all ! qs:slice(., "B")',
    '(//id/qs:slice(., "B") | //id/qs:slice(., "W"))/*/string(@ref), //id[1]/(qs:slice(., "B") is qs:slice(., "B"))',
    'for $id in //id return qs:slice(($id, $id[. = 5]), "B")',
    'for $id in //id return qs:slice($id * 1e6, "B")',
    'let $i := //id return <a xmlns:p="urn:p">{$i ! qs:slice(. * 1e6, "B")}</a>',
    # Each of these looks up slices before an error, or in spite of one that it never meets.
    'try { for $id in //id[8 idiv (. - 4) != 0] return qs:slice($id, "B") } catch err:FOAR0001 { "none" }',
    'for $id in //id[8 idiv (. - 4) != 0] return qs:slice($id, "B")',
    '(//id ! (8 idiv (. - 4))) ! qs:slice(., "B")',
    '//id[8 idiv (. - 4) != 0]/qs:slice(., "B")',
    'for $id in (//id, 1 idiv 0) return qs:slice($id, "B")',
    'for $n in (for $id in //id return 8 idiv ($id - 4)) return qs:slice($n, "B")',
    'for $n as xs:integer in (//id ! xs:integer(.), "x") return qs:slice($n, "B")',
    'some $id in //id[8 idiv (. - 4) != 0] satisfies qs:slice($id, "B")',
    "for $id in //id let $n := 8 idiv ($id - 4) return if (local:book($id)) then local:book(1) else local:book($n)",
]


def application_with(folder, *expressions):
    rules = (
        f"create rule r{number} for lookups enqueue message <answer>{{{expression}}}</answer> into answers;\n"
        for number, expression in enumerate(expressions)
    )
    (folder / "app.dq").write_text(PROLOG + "".join(rules))
    return folder / "app.dq"


def lookups_in(folder, expression):
    application = load_application(application_with(folder, expression))
    return Lookups(Editor(application), application.effects, application.rules["r0"].declaration, (), "BW")


def unguarded(keys):
    bare = ast.transform(keys, lambda node: node.body if isinstance(node, ast.TryCatch) else node)
    return " ".join(print_expression(bare).split())


def test_the_example_of_the_paper(tmp_path):
    lookups = lookups_in(tmp_path, 'for $i in //productID return count(qs:slice($i, "B"))')
    assert lookups.rounds == 1
    assert unguarded(lookups.wanted(0)["B"]) == "for $i in //productID return fn:data($i) ! qs:key(.)"


def test_a_known_condition_stays_and_one_that_needs_a_slice_gives_both_branches(tmp_path):
    choice = 'if ({}) then qs:slice(/a, "W") else qs:slice(/b, "W")'
    known = lookups_in(tmp_path, choice.format("/c")).wanted(0)["W"]
    unknown = lookups_in(tmp_path, choice.format('qs:slice(/c, "B")')).wanted(0)["W"]
    assert unguarded(known) == "if (/c) then fn:data(/a) ! qs:key(.) else fn:data(/b) ! qs:key(.)"
    assert unguarded(unknown) == "fn:data(/a) ! qs:key(.), fn:data(/b) ! qs:key(.)"


def test_a_key_from_an_earlier_lookup_takes_another_round(tmp_path):
    lookups = lookups_in(tmp_path, 'let $book := qs:slice(/id, "B") return qs:slice($book//writer, "W")')
    assert [(set(lookups.fetched(round)), set(lookups.wanted(round))) for round in range(lookups.rounds)] == [
        (set(), {"B"}),
        ({"B"}, {"W"}),
    ]


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("local:last(/id)", r"in the recursive function local:last \(app.dq:17:"),
        ("$first", "through the global variable or function item first"),
        ("for-each(//id, local:book#1)", "through the global variable or function item local:book"),
        ('for-each(//id, qs:slice(?, "B"))', "through the global variable or function item qs:slice"),
        ('for-each(//id, function($id) { qs:slice($id, "B") })', "depends on .* an inline function's parameter"),
        ('for $id in //id count $n return qs:slice($n, "B")', "depends on .* a count"),
        ('for tumbling window $w in //id start when true() return qs:slice($w, "B")', "depends on .* a window"),
        ('try { 1 div 0 } catch * { qs:slice($err:code, "B") }', "depends on .* an error"),
        ('qs:slice(generate-id(.), "B")', "from what cannot be known beforehand"),
        ('qs:slice(local:mark(.), "B")', "from what cannot be known beforehand"),
        ('qs:slice(local:mark#1(.), "B")', "from what cannot be known beforehand"),
        ('qs:slice(for-each(., local:mark(?)), "B")', "from what cannot be known beforehand"),
        ('qs:slice(local:draw(2), "B")', "from what cannot be known beforehand"),
        ('qs:slice($luck, "B")', "from what cannot be known beforehand"),
        ('qs:slice(count(qs:queue("writers")), "B")', "from what cannot be known beforehand"),
    ],
)
def test_keys_that_cannot_be_derived_are_refused(expression, reason, tmp_path):
    with pytest.raises(Refused, match=reason):
        lookups_in(tmp_path, expression)


@pytest.mark.parametrize("prolog", ["", 'declare default function namespace "urn:mine";'])
def test_shipped_rules_of_every_shape_give_the_same_answers_and_errors(prolog, tmp_path):
    expressions = SHIPPABLE[:1] if prolog else SHIPPABLE
    app_file = application_with(tmp_path, *expressions)
    app_file.write_text(prolog + app_file.read_text().replace("count(qs:history", "fn:count(qs:history"))
    sites = ",".join(f"ship:r{number}" for number in range(len(expressions)))
    write_plan(app_file, tmp_path / "plan", hosts=3, rewrites=sites)
    inputs = inputs_for(app_file, seed=1, count=70)
    assert histories(app_file, inputs, tmp_path / "plan") == histories(app_file, inputs)
