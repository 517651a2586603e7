"""The canonical encoding ignores how a program is spelled, and nothing that can change a value."""

import dataclasses
from decimal import Decimal

import pytest

from dqlang import ast, syntax
from dqlang.ast.base import node
from dqlang.semantics.canonical import closure, digest, encode, program_digest
from dqlang.semantics.symbols import SymbolTable


def digest_of(source):
    query = syntax.parse_query(source)
    return digest(closure(SymbolTable(query), query.body, query.prolog))


def digest_of_files(folder, main, imported):
    (folder / "part.dq").write_text(imported)
    (folder / "app.dq").write_text(f'{main} import "part.dq";')
    return program_digest(syntax.load(folder / "app.dq"))


def test_the_encoding_is_as_it_was_stored():
    assert encode(syntax.parse_query('for $a in @b return $a + $c * 1.50 || "é"').body).decode() == (
        'Flwor(clauses,result) [1] ForClause(source,variable) Step(axis,test) "attribute" NameTest(local,uri)'
        ' "b" "" Variable(name) "$" Concatenation(operands) [2] Arithmetic(left,operator,right) '
        'VariableRef($,name) 0x0 "$" "+" Arithmetic(left,operator,right) VariableRef($,name) [2] "" "c" "$" '
        '"*" Literal(value) decimal:3/2 Literal(value) "\\u00e9"'
    )


STORED = {
    "/order/@id": "bfa87c03250d1c75",
    'declare namespace p = "urn:p"; //p:a[1]/*:b/p:*/text()': "f56b4525c7e25434",
    "declare variable $n as xs:integer external := 2; declare function local:f($s) { substring($s, $n) }; "
    "local:f(.)": "51eb56185c0d7985",
    'declare default collation "http://www.w3.org/2013/collation/UCA"; xs:QName(@a) eq node-name()': "d7e33cb9f86ec9eb",
    "for $a allowing empty at $i in 1 to 3 let $b := -$a where $b group by $c := $a, $b count $d "
    "stable order by $c descending empty least return ($i, $d)": "c1f545c6db724f9f",
    "for tumbling window $w in . start $s at $i when true() only end "
    "previous $p next $n when $p return $w": "aae6ad5c2a59136c",
    "if (some $a in . satisfies $a) then a | b else if (a and b) "
    "then . ! (a)[1] else unordered { / }": "d67da2880416a837",
    "switch (1e0) case 1 return . cast as xs:date? default return . castable as xs:date": "7d95680d007cc2cf",
    "typeswitch (.) case $e as element(a)+ return $e treat as item() "
    "default return . instance of map(*)": "e134c9750428860d",
    "try { map { 1: [2], 3: array { 4 } }?1?* } catch * { $err:code }": "1b86fcf1cd7a3e6c",
    "(function($a as array(*)) as function(*) { concat#2 })(?), ``[a`{1}`]``, (# local:p #) { 1 }": "13de8b0f4db4bc4e",
    '<a xmlns:p="urn:p" p:b="x{1}">y{2}<!--c--><?d e?></a>, attribute c { 1 }': "4dab3e306cdcb0a3",
}


@pytest.mark.parametrize("source", STORED)
def test_digests_are_as_they_were_stored(source):
    """A failure means that every stored plan, folder and deployment would count as changed."""
    assert digest_of(source) == STORED[source]


def test_the_digest_of_a_program_is_as_it_was_stored(tmp_path):
    (file := tmp_path / "app.dq").write_text("""declare option qs:max-rule-seconds "5";
        create queue a kind incoming mode persistent retain "P1D" errorqueue b interface "http" path "/a";
        create queue b kind basic mode transient; create class c mode persistent;
        create slicing s queue a value /m/@k require count(qs:history()) eq 1; create route for b value /m/@k;
        create rule r for s (enqueue message . into b with p value 1, delete message qs:slice(),
            create queue {"d"} class c, destroy queue {"d"});""")
    assert program_digest(syntax.load(file)) == "8b15a7d4e84329a9"


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [
        ("declare variable $a := 1;", "declare variable $b := 2;", False),
        ("declare function local:f() { 1 };", "declare function local:f($a) { 2 };", False),
        ("create queue a kind basic mode transient;", "create queue b kind basic mode transient;", False),
        ("create slicing s queue a value 1;", "create rule r for s ();", False),
        ("create rule a for q ();", "create rule b for q ();", True),
        ('declare option qs:max-rule-seconds "1";', 'declare option qs:max-rule-seconds "2";', True),
    ],
)
def test_the_order_of_declarations_counts_only_where_it_has_an_effect(tmp_path, first, second, counts):
    digests = {digest_of_files(tmp_path, *files) for files in [(first + second, ""), (first, second)]}
    assert len(digests) == 1
    assert (digest_of_files(tmp_path, second + first, "") not in digests) == counts


def test_a_declaration_counts_with_the_settings_of_its_file(tmp_path):
    setting, variable = 'declare base-uri "urn:a";', "declare variable $a := static-base-uri();"
    assert digest_of_files(tmp_path, setting + variable, "") == digest_of_files(tmp_path, "", setting + variable)
    assert digest_of_files(tmp_path, setting + variable, "") != digest_of_files(tmp_path, setting, variable)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a/b", "\n(: why :) ( child::a ) / b"),
        ("'it''s'", '"it&apos;s"'),
        ("1.5", "1.50"),
        ("string(.)", ". => fn:string()"),
        ('declare namespace p = "urn:1"; p:a/p:*', 'declare namespace q = "urn:1"; Q{urn:1}a/q:*'),
        ('declare default element namespace "urn:1"; a', "Q{urn:1}a"),
        ("for $a in 1 for $a at $i in $a return ($a, $i)", "for $x in 1 for $y at $z in $x return ($y, $z)"),
        ("for $a in 1 group by $a return $a", "for $b in 1 group by $b return $b"),
        ("declare function local:f($a) { $a }; local:f(1)", "declare function local:f($b) { $b }; local:f(1)"),
        ("declare variable $a := 1; let $a := 2 return $a", "declare variable $a := 3; let $a := 2 return $a"),
        ("declare variable $unused := 1; 2", "2"),
        (
            "declare variable $a := 1; declare variable $b := 2; $a, $b",
            "declare variable $b := 2; declare variable $a := 1; $a, $b",
        ),
        ('declare option qs:untyped-numbers "double"; a[@b = "c"]/@d', 'a[@b = "c"]/@d'),
        ('declare namespace p = "urn:1"; format-date(@a, "[Y]")', 'format-date(@a, "[Y]")'),
    ],
)
def test_spelling_does_not_count(first, second):
    assert digest_of(first) == digest_of(second)


@pytest.mark.parametrize(
    ("source", "choices"),
    [
        ("%s", ["1", "1.0", "1e0", "'1'", "(1, 2)", "((1, 2), 3)", "(1, (2, 3))"]),
        ('declare namespace p = "urn:%s"; p:a', "12"),
        ('declare namespace p = "urn:%s"; xs:QName(@a)', "12"),
        ('declare namespace p = "urn:%s"; element { @a } {}', "12"),
        ('declare namespace p = "urn:%s"; node-name() = @a', "12"),
        ('declare namespace p = "urn:%s"; format-number(1, "0", "p:f")', "12"),
        ('declare namespace p = "urn:1"; declare namespace q = "urn:1"; <%s:a/>', "pq"),
        ('declare namespace p = "urn:1"; declare namespace q = "urn:1"; attribute %s:a {}', "pq"),
        ("for $a in 1, $b in 2 return $%s", "ab"),
        ("for $a in 1, $b in 2 group by $%s return 1", "ab"),
        ("declare variable $a := 1; let $%s := 2 return $a", "ab"),
        ("let $err:code := 1 return try { 1 } catch * { $err:%s }", ["code", "value"]),
        ("declare variable $a := %s; declare function local:f() { $a }; local:f()", "12"),
        ("declare function local:f($a as xs:%s) { $a }; local:f(@a)", ["string", "integer"]),
        ("declare function local:f() { %s }; function-lookup(node-name(), 0)", "12"),
        ('declare default collation "http://www.w3.org/2013/collation/UCA?strength=%s"; a eq b', "12"),
        ('declare base-uri "urn:%s"; static-base-uri()', "12"),
        ('declare default decimal-format NaN = "%s"; format-number(@a, "0")', "12"),
        *(
            (f'declare option qs:untyped-numbers "%s"; {body}', ["decimal", "double"])
            for body in ("@a + 1", "-@a", "@a > 1", "sum(a)", "round(@a)", "xs:numeric(@a)")
        ),
    ],
)
def test_all_that_can_change_a_value_counts(source, choices):
    assert len({digest_of(source % choice) for choice in choices}) == len(choices)


def test_a_new_field_counts_only_where_it_lacks_its_default():
    wider = node(type("Unary", (ast.Unary,), {"__annotations__": {"checked": bool}, "checked": False}))
    present = wider("-", ast.Literal(1))
    assert (
        encode(present) == encode(ast.Unary("-", ast.Literal(1))) != encode(dataclasses.replace(present, checked=True))
    )


def test_plain_values_are_told_apart():
    values = [
        None,
        False,
        0,
        0.0,
        Decimal(0),
        "0",
        b"0",
        [],
        {},
        [[]],
        [[], []],
        {"a": 1},
        ["a", 1],
        "\ud800",
        10**5000,
    ]
    assert len(set(map(digest, values))) == len(values)
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})


def test_a_long_chain_needs_no_deep_stack():
    chain = ast.Literal(0)
    for _ in range(20_000):
        chain = ast.Unary("-", chain)
    assert encode(chain).count(b"Unary") == 20_000
