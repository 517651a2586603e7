"""A rule set that cannot be run whole is refused, with the file and the line of each fault."""

import pytest

import demaq
from dqlang.schematron.reading import size_limit
from tests.dqlang.schematron.reading.harness import XMLNS, library, pattern, schema, showing
from tests.support.commands import run

GOOD = pattern('<assert test="true()"/>', attributes='id="good"')


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a or ]", "expected an expression, but found `]` (in `a or ]`)"),
        ("cbc:ID", "the prefix cbc is not declared; declare it with an `ns` element"),
        ("for $total in 1 return $totl", "there is no variable $totl; did you mean $total?"),
        ("cuont(a)", "there is no function cuont; did you mean count?"),
        ("system-property('xsl:version')", "there is no function system-property"),
        ("count(a, b)", "the number of arguments of count must be 1, not 2"),
        ("a cast as xs:number", "there is no atomic type xs:number"),
        ("qs:message()", "the function qs:message is not available in a rule set"),
        ("function-lookup(xs:QName('qs:message'), 0)", "the function function-lookup is not available"),
        ("unparsed-text('a.txt')", "the function unparsed-text is not available"),
        ("doc#1", "the function doc can be called, but not named"),
        ("<a/>", "a rule set is written in XPath"),
        ("enqueue message . into q", "a rule set is written in XPath"),
        ("namespace::*", "there is no axis namespace"),
        ("key('k', 1)", "there is no xsl:key k"),
        ("key(@k, 1)", "key() needs a string literal that names the key"),
        ("document(@href)", "document() needs a string literal that names the file"),
        ("document('missing.xml')", "missing.xml: No such file"),
        ("document('urn:codes')", "cannot load urn:codes"),
        pytest.param("(" * 1001 + "1" + ")" * 1001, "nested deeper than 1000 levels", id="deep"),
    ],
)
def test_an_expression_is_refused(folder, expression, expected):
    (error,) = folder.errors(schema(pattern("\n" + showing(expression))))
    assert error.startswith("rules.sch:2: ")
    assert expected in error


def in_function(body):
    return f'<xsl:function name="u:f">{body}</xsl:function>'


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<pattern documents="@href"/>', "the attribute documents of `pattern` is not supported"),
        ('<pattern><rule context="a" visit-each="b"/></pattern>', "the attribute visit-each"),
        ("<group/>", "`group` is not supported in `schema`"),
        (pattern('<asert test="a"/>'), "`asert` is not supported in `rule`; did you mean assert?"),
        (pattern('<assert xmlns="" test="a"/>'), "`assert` must be in the namespace"),
        (pattern("<assert/>"), "`assert` needs the attribute test"),
        (pattern('<xsl:variable name="v"/>'), "xsl:variable is not supported in `rule`"),
        ("<pattern><rule/></pattern>", "`rule` needs the attribute context"),
        (pattern("", "a/.."), "the axis parent only in a predicate"),
        (pattern("", "a = 1"), "anything but a path only in a predicate"),
        (pattern('<extends rule="r"/>'), "there is no abstract rule r"),
        (pattern('<let name="v" value="1"/>' * 2), "the variable $v is declared twice in this rule"),
        ('<let name="v" value="1"/>' * 2, "the variable $v is declared twice"),
        ('<let name="v" value="$v"/>', "the variable $v is defined by itself"),
        ('<let name="v" value="1" as="xs:text"/>', "there is no atomic type xs:text"),
        ('<pattern is-a="good"/>', "there is no abstract pattern good"),
        ('<phase id="p"/>' * 2, "the phase p is declared twice"),
        ('<ns prefix="u" uri="urn:other"/>', "the prefix u is declared twice"),
        ('<include href="missing.sch"/>', "missing.sch: No such file"),
        ('<include href="#nothing"/>', "rules.sch has no element with the id nothing"),
        ('<extends href="#good"/>', "`extends` in `schema` must name another `schema`"),
        ('<extends href="rules.sch"/>', "`extends` leads in a circle back to rules.sch"),
        ('<pattern><include href="#good"/></pattern>', "#good holds `pattern`; `extends` takes its content"),
        ('<xsl:template match="a"/>', "xsl:template is not supported in a rule set"),
        ('<xsl:include href="rules.sch"/>', "rules.sch is not a stylesheet"),
        ('<xsl:function name="f"/>', "the function f needs a prefix"),
        ('<xsl:param name="p" required="yes"/>', "the required parameter $p"),
        ('<xsl:key name="k" match="a" use="." composite="yes"/>', "the attribute composite of xsl:key"),
        ('<xsl:decimal-format digit="0"/>', "one character has two roles"),
        pytest.param(
            in_function("".join(f'<xsl:variable name="v{n}"/>' for n in range(301))),
            "more than 300 variables",
            id="long",
        ),
        pytest.param(in_function('<xsl:if test="1">' * 600 + "</xsl:if>" * 600), "nested deeper than 1000", id="deep"),
        (in_function("") * 2, "xsl:function u:f is declared twice"),
        (in_function('<xsl:call-template name="t"/>'), "xsl:call-template is not supported here"),
        (in_function('<xsl:for-each select="1"><xsl:sort/></xsl:for-each>'), "xsl:sort is not supported here"),
        (in_function('<xsl:if test="1" expand-text="yes">{1}</xsl:if>'), "the attribute expand-text of xsl:if"),
        (in_function("<xsl:choose><xsl:otherwise/></xsl:choose>"), "xsl:choose must hold one or more xsl:when"),
    ],
)
def test_an_element_is_refused(folder, content, expected):
    (error,) = folder.errors(schema(f"{GOOD}\n{content}"))
    assert error.startswith("rules.sch:2: ")
    assert expected in error


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (schema(GOOD, "stx"), "the query binding stx is not supported"),
        (schema(GOOD, attributes='defaultPhase="p"'), "there is no phase p"),
        (schema(""), "the rule set has no pattern"),
        ('<schema xmlns="http://www.ascc.net/xml/schematron"/>', "Schematron 1.5 is not supported"),
        (f"<pattern {XMLNS}/>", "the root of a rule set must be `schema`"),
    ],
)
def test_a_schema_is_refused(folder, rules, expected):
    (error,) = folder.errors(rules)
    assert expected in error


def test_a_faulty_phase_is_refused_where_it_is_used(folder):
    content = f'{GOOD}\n<phase id="p"><active pattern="god"/></phase>'
    problem = "there is no pattern god; did you mean good?"
    assert folder.errors(schema(content, attributes='defaultPhase="p"')) == [f"rules.sch:2: {problem}"]
    assert folder.findings(schema(content)) == []
    rule = 'create rule r for q enqueue message <r>{qs:schematron(., "rules.sch", "p")}</r> into done;'
    queues = "create queue q kind incoming mode persistent; create queue done kind outgoing mode persistent;"
    with (
        pytest.raises(demaq.XQueryError, match=f"rules.sch:2:1: DQST0009: {problem}"),
        demaq.open(folder.write("app.dq", queues + rule)),
    ):
        pass


def test_check_lists_the_faults_of_all_files(folder):
    folder.write("bound.sch", f'<pattern {XMLNS} is-a="model">\n<param name="R-1" value="nothing()"/></pattern>')
    folder.write("lib.xsl", library("\n\n" + in_function("<xsl:number/>")))
    rule = '\n<assert test="$R-1"/><!-- one\ntwo -->\n<assert\n  test="$R-2 and $R-3"\n  id="x"/>'
    content = pattern(rule, attributes='abstract="true" id="model"')
    folder.write("rules.sch", schema(f'<xsl:include href="lib.xsl"/>{content}<include href="bound.sch"/>'))
    application = folder.write("app.dq", 'create queue q kind incoming mode persistent schematron "rules.sch";')
    result = run("demaq", "check", application, status=1)
    places = [line.rpartition("/")[2].partition(":1: ")[0] for line in result.stderr.splitlines() if "DQST0009" in line]
    assert places == ["bound.sch:2", "lib.xsl:3", "rules.sch:4", "rules.sch:4"]


def test_circles_are_refused(folder):
    folder.write("one.xsl", library('<xsl:import href="two.xsl"/>'))
    folder.write("two.xsl", library('<xsl:include href="one.xsl"/>'))
    rules = '<rule abstract="true" id="r"><extends rule="r"/></rule><rule context="a"><extends rule="r"/></rule>'
    assert folder.errors(schema(f'<xsl:include href="one.xsl"/><pattern>{rules}</pattern>')) == [
        "rules.sch:1: `extends` leads in a circle back to r",
        "two.xsl:1: xsl:include leads in a circle back to one.xsl",
    ]


def chain(length, width, reference):
    rules = (f'<rule abstract="true" id="r{n}">{reference.format(n + 1) * width}</rule>' for n in range(length))
    last = f'<rule abstract="true" id="r{length}"/>'
    return schema(f'<pattern><rule context="a">{reference.format(0)}</rule>{"".join(rules)}{last}</pattern>')


@pytest.mark.parametrize("reference", ['<extends rule="r{}"/>', '<extends href="#r{}"/>'])
def test_references_cannot_multiply_or_nest_without_bound(folder, monkeypatch, reference):
    monkeypatch.setattr(size_limit, "MAX_ELEMENTS", 5000)
    assert "more than 5,000 elements" in folder.errors(chain(40, 2, reference))[0]
    assert "nested deeper than 50 levels" in folder.errors(chain(60, 1, reference))[0]


def test_parameters_cannot_multiply_without_bound(folder):
    parameters = "".join(f'<param name="{"p" * n}" value="${"p" * (n - 1)} ${"p" * (n - 1)}"/>' for n in range(2, 60))
    (error,) = folder.errors(schema(f'<pattern abstract="true" id="m"/><pattern is-a="m">{parameters}</pattern>'))
    assert "more than 20,000,000 characters" in error
