"""What a rule set takes from XSLT: functions, keys, variables, libraries and documents."""

import pytest

from dqlang.errors import XQueryError
from tests.dqlang.schematron.reading.harness import library, pattern, schema, showing

DOCUMENT = '<a n="3"><b id="1" k="x y">p</b><g><b id="2" k="y">q</b></g><c id="3">x</c></a>'


def function(body, returns="", takes="", name="u:f"):
    returned, taken = (f'as="{wanted}"' if wanted else "" for wanted in (returns, takes))
    return f'<xsl:function name="{name}" {returned}><xsl:param name="v" {taken}/>{body}</xsl:function>'


def giving(expression):
    return f'<xsl:sequence select="{expression}"/>'


FACTORIAL = f"""<xsl:choose><xsl:when test="$v lt 0">0</xsl:when><xsl:when test="$v = 0">{giving("1")}</xsl:when>
  <xsl:otherwise>{giving("$v * u:f($v - 1)")}</xsl:otherwise></xsl:choose>"""
NUMBERED = """<xsl:for-each select="$v"><xsl:variable name="place" select="position()"/>
  <xsl:value-of select="$place, ../*[@id = current()/@id]" separator="{'='}"/>
  <xsl:if test="$place != last()"><xsl:text> </xsl:text>;</xsl:if></xsl:for-each>"""
FAILING = '<xsl:variable name="n" as="xs:integer" select="xs:integer($v)"/><xsl:variable name="m" select="$n + 1"/>'


@pytest.mark.parametrize(
    ("declaration", "expression", "expected"),
    [
        (function(FACTORIAL, "xs:integer", "xs:integer"), "u:f(@n), u:f(-1)", "6 0"),
        (function('<xsl:value-of select="$v = 1"/>', "xs:boolean"), "not(u:f(2))", "true"),
        (function('<xsl:value-of select="$v"/>', "xs:boolean"), "not(u:f('0'))", "true"),
        (function('<xsl:value-of select="$v = 1"/>'), "not(u:f(2)), u:f(2) instance of text()", "false true"),
        (function('<xsl:value-of select="$v"/>', "xs:string"), "string-length(u:f(()))", "0"),
        (function(giving("$v div 10"), takes="xs:decimal"), "u:f(@n) instance of xs:decimal", "true"),
        (function(NUMBERED), "u:f(//b)", "1=p ;2=q"),
        (
            function('<xsl:variable name="t">a<xsl:sequence select="$v"/></xsl:variable>' + giving("$t")),
            "u:f((1, 2)), u:f(1) instance of document-node()",
            "a1 2 true",
        ),
        (
            function(f'<xsl:variable name="t" as="xs:integer*">4{giving("$v")}</xsl:variable>{giving("sum($t)")}'),
            "u:f((1, 2))",
            "7",
        ),
        (function('<xsl:variable name="t"/>' + giving("$t instance of xs:string")), "u:f(1)", "true"),
        (
            function(giving("$v") + '<xsl:variable name="v" select="$v + 1"/>' + giving("$v")),
            "u:f(1)",
            "1 2",
        ),
        (
            function(
                '<xsl:variable name="w" select="$v"/><xsl:variable name="v" select="5"/>' + giving("$v + $v * $w")
            ),
            "u:f(2)",
            "15",
        ),
        (function('<u:e k="{{{$v}}}"><xsl:copy-of select="$v"/></u:e>'), "u:f(c) ! (name(), @k, c/@id)", "u:e {x} 3"),
        (function(FAILING + giving("0")), "u:f('x')", "0"),
        (function(FAILING + giving("$v != 'x' and $m = 2")), "u:f('x'), u:f('1')", "false true"),
        (function(FAILING + giving("if ($v = 'x') then 0 else $m * $n")), "u:f('x'), u:f('2')", "0 6"),
        (
            function(FAILING + giving("if ($v = '1') then $m else if ($v = 'x') then 0 else $n")),
            "u:f('x'), u:f('1')",
            "0 2",
        ),
        ('<let name="rate" value="/a/@n"/>' + function(giving("$v * $rate")), "u:f(2)", "6"),
        ('<xsl:variable name="v" select="/a/@n"/><xsl:param name="w">4</xsl:param>', "$v + $w", "7"),
        (
            '<xsl:decimal-format name="de" decimal-separator="," grouping-separator="."/>',
            "format-number(1234.5, '#.##0,00', 'de')",
            "1.234,50",
        ),
    ],
)
def test_declarations(folder, declaration, expression, expected):
    assert folder.value(expression, DOCUMENT, declaration) == expected


def test_a_value_of_the_wrong_type_is_a_dynamic_error(folder):
    with pytest.raises(XQueryError, match="XPTY0004"):
        folder.value("u:f(string(@n))", DOCUMENT, function(giving("$v"), "xs:integer"))


KEYS = """<xsl:key name="k" match="b" use="tokenize(@k, ' ')"/><xsl:key name="k" match="/a/c" use="."/>
  <xsl:key name="u:number" match="@id" use="xs:integer(.)"/>"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("key('k', 'y')/@id", "1 2"),
        ("key('k', c)/@id", "1 3"),
        ("key('k', ('y', 'x', 'z')) ! string(@id)", "1 2 3"),
        ("key('k', 'y', g)/@id", "2"),
        ("count(key('k', ()))", "0"),
        ("key('u:number', 2.0)/..", "q"),
        ("count(key('u:number', '2'))", "0"),
        ("key('k', 'y', document('lists/codes.xml'))/@id", "9"),
        ("document('lists/codes.xml')/key('k', 'y')/@id", "9"),
        ("key('k', 'y', parse-xml('<b k=\"y\" id=\"8\"/>'))/@id", "8"),
        ("doc('lists/codes.xml') is document('./lists/codes.xml')", "true"),
        ("doc-available('lists/codes.xml'), doc-available('missing.xml')", "true false"),
    ],
)
def test_keys_and_documents(folder, expression, expected):
    folder.write("lists/codes.xml", '<codes><b k="y" id="9"/></codes>')
    assert folder.value(expression, DOCUMENT, KEYS) == expected


def test_the_keys_of_xslt_1_are_strings(folder):
    key = '<xsl:key name="k" match="b" use="@id + 1"/>'
    assert folder.value("concat(key('k', 2), key('k', @n))", DOCUMENT, key, "xslt") == "pq"


def test_a_function_overrides_that_of_an_imported_library(folder):
    first = "".join(function(giving("'first'"), name=name) for name in ("u:f", "u:g", "u:h"))
    folder.write("lib/first.xsl", library(first + '<xsl:template name="unused"/>'))
    folder.write("lib/second.xsl", library('<xsl:include href="more.xsl"/>' + function(giving("'second'"))))
    folder.write("lib/more.xsl", library(function(giving("string(doc('word.xml'))"), name="u:g")))
    folder.write("lib/word.xml", "<word>more</word>")
    imports = '<xsl:import href="lib/first.xsl"/><xsl:import href="lib/second.xsl"/>' + function(giving("'own'"))
    assert folder.value("u:f(1), u:g(1), u:h(1)", DOCUMENT, imports, "xslt3") == "own more first"


def test_instructions_compute_a_variable_and_a_part_of_a_message(folder):
    choice = '<xsl:choose><xsl:when test="@n = 3">three</xsl:when><xsl:otherwise>other</xsl:otherwise></xsl:choose>'
    rule = f'<let name="v">{choice}</let>{showing("$v")}<report test="true()">It is {choice}.</report>'
    assert folder.texts(schema(pattern(rule)), DOCUMENT) == ["three", "It is three."]
