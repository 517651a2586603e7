"""The expressions of a rule set, under each query binding."""

import pytest
from lxml import etree

from tests.dqlang.schematron.reading.harness import pattern, schema, showing

DOCUMENT = '<a x="0.1" y="0.2" word="abc" e="1e3"><b>10</b><b>9</b><c>9.0</c><empty/></a>'


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'R&D &amp; &#65; {x} <y>'", "R&D &amp; &#65; {x} <y>"),
        ("string-to-codepoints('\r\n')\r", "13 10"),
        ("b[2]<b[1], 1<2", "false true"),
        ("@x + @y", "0.30000000000000004"),
        ("sum((@x, @y)) = 0.3", "false"),
        ("xs:decimal(@x) + xs:decimal(@y)", "0.3"),
        ("round(-2.5), round(xs:decimal('2.675') * 100) div 100, round(1.005e0 * 100)", "-2 2.68 100"),
        ("@e * 1000, @x div 1000000, -@x * 0, @x div 0", "1.0E6 1.0000000000000001E-7 -0 INF"),
        ("b[. = current()/b[2]]", "9"),
        ("generate-id(b[1]) = generate-id(*[1]), generate-id(b[1]) = generate-id(b[2])", "true false"),
        ("format-number(1234.5, '#,##0.00')", "1,234.50"),
    ],
)
def test_xpath_2(folder, expression, expected):
    assert folder.value(expression, DOCUMENT) == expected


@pytest.mark.parametrize("binding", ["xslt3", "XSLT3", "xpath3", "xpath31"])
def test_xpath_3(folder, binding):
    expression = "let $m := map { 'k': b ! number() } return ($m?k => sum()) || '!'"
    assert folder.value(expression, DOCUMENT, binding=binding) == "19!"


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "b",
            "nothing",
            "b + 1",
            "-b",
            "@word + 1",
            "nothing + 1",
            "1 div 0",
            "-1 div 0",
            "0 div 0",
            "-0",
            "7 mod -2",
        ),
        *("b[1] > b[2]", "'10' > '9'", "b < c", "b = c", "b = 9.0", "b != 9", "c = '9'", "@word = 1", "@word != 1"),
        *(
            "@word < 1",
            "nothing = false()",
            "empty = true()",
            "'' = false()",
            "2 = true()",
            "2 > true()",
            "b > false()",
        ),
        *(
            "'1.0' = 1",
            "nothing != 1",
            "true() + true()",
            "count(b) = '2'",
            "(b = 9) = (c = 9)",
            "b[. > 9]",
            "b[1 + 1]",
        ),
        *(
            "concat(b, '-', 1 div 2, true())",
            "string-length(b)",
            "substring(12345, '2', c)",
            "contains(b, 1)",
            "name(*)",
        ),
        *("sum(b)", "sum(*)", "sum(nothing)", "number(' 12 ')", "number('+1')", "number('INF')", "round(b div 4)"),
        *(
            "floor(@x)",
            "string(1000000 * 1000)",
            "1 div 8000",
            "b[number() = 9]",
            "normalize-space(*)",
            "0.1 + 0.2 = 0.3",
        ),
    ],
)
def test_xpath_1_agrees_with_libxml2(folder, expression):
    expected = etree.fromstring(DOCUMENT).xpath(f"string({expression})")
    assert folder.value(expression, DOCUMENT, binding="xslt") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("@e + 1", "NaN"),
        ("1000000000000 * 1500000000000", "1500000000000000000000000"),
        ("-15 div 100000000000", "-0.00000000015"),
        ("@x + @y", "0.30000000000000004"),
        ("format-number(b, '0.0')", "10.0"),
    ],
)
def test_xpath_1_is_the_default_and_has_no_exponents(folder, expression, expected):
    assert folder.value(expression, DOCUMENT, binding=None) == expected


def test_xpath_1_converts_variables_and_contexts(folder):
    rule = '<let name="n" value="1 + 8"/><let name="all" value="../*"/>' + showing("concat($n = ../c, $all > $n, $all)")
    assert folder.texts(schema(pattern(rule, "a/*[. > '9']"), "xslt"), DOCUMENT) == ["truetrue10"]


def test_an_ns_element_overrides_an_xmlns_declaration(folder):
    rules = f'<ns prefix="p" uri="urn:ns"/>{pattern(showing("count(p:b), count(q:b)"))}'
    document = '<a><b xmlns="urn:ns"/><b xmlns="urn:q"/><b xmlns="urn:q"/></a>'
    assert folder.texts(schema(rules, attributes='xmlns:p="urn:other" xmlns:q="urn:q"'), document) == ["1 2"]
