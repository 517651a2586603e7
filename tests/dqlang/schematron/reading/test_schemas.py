"""Includes, abstract patterns and rules, phases, variables and messages."""

import pytest

from tests.dqlang.schematron.reading.harness import XMLNS, pattern, schema, showing


def says(text):
    return f'<report test="true()">{text}</report>'


def test_an_include_is_relative_to_the_file_that_has_it(folder):
    folder.write("sub dir/pattern.sch", f'<pattern {XMLNS}><include href="../parts.sch#second"/></pattern>')
    rules = "".join(f'<rule id="{name}" context="a">{says(name)}</rule>' for name in ("first", "second"))
    folder.write("parts.sch", f"<pattern {XMLNS}>{rules}</pattern>")
    assert folder.texts(schema('<include href="sub%20dir/pattern.sch"/>')) == ["second"]


def test_extends_takes_the_content_of_another_file(folder):
    folder.write("rule.sch", f'<rule {XMLNS} context="other"><let name="v" value="7"/>{says("theirs")}</rule>')
    folder.write("base.sch", schema(pattern(says("base"))))
    own = pattern(f'<extends href="rule.sch"/>{showing("$v")}')
    assert folder.texts(schema(f'<extends href="base.sch"/>{own}')) == ["base", "theirs", "7"]


def test_abstract_rules_extend_each_other_in_place(folder):
    rules = f"""<pattern>
      <rule abstract="true" id="inner">{says("inner")}</rule>
      <rule abstract="true" id="outer">{says("outer")}<extends rule="inner"/></rule>
      <rule context="a">{says("before")}<extends rule="outer"/>{says("after")}</rule></pattern>"""
    assert folder.texts(schema(rules)) == ["before", "outer", "inner", "after"]


def instance(parameters, name="p"):
    listed = "".join(f'<param name="{key}" value="{value}"/>' for key, value in parameters.items())
    return f'<pattern is-a="abstract" id="{name}">{listed}</pattern>'


def abstract(content, context="/*"):
    return pattern(content, context, 'abstract="true" id="abstract"')


@pytest.mark.parametrize(
    ("expression", "parameters", "expected"),
    [
        ("$R-1, $R-1-2, $R-10", {"R-1": "1", "R-10": "10", "R-1-2": "12"}, "1 12 10"),
        ("$sum * 2", {"sum": "1 + 2"}, "5"),
        ("'[$word]'", {"word": r"a\b$1"}, r"[a\b$1]"),
        ("$longer", {"longer": "$x + 1", "x": "4"}, "5"),
        ("$padded + 1", {"padded ": "2"}, "3"),
        ("count($name_part)", {"name": "b"}, "1"),
    ],
)
def test_parameters_are_replaced_as_text(folder, expression, parameters, expected):
    assert folder.texts(schema(abstract(showing(expression)) + instance(parameters)), "<a><b_part/></a>") == [expected]


def test_a_parameter_leaves_a_variable_with_a_longer_name_alone(folder):
    rules = abstract('<let name="total" value="5"/>' + showing("$to + $total")) + instance({"to": "1"})
    assert folder.texts(schema(rules)) == ["6"]


def test_each_instance_has_its_own_contexts_variables_and_messages(folder):
    rules = f"""<pattern abstract="true" id="abstract"><let name="all" value="count(//$item)"/>
      <rule context="$item[1]">{says('<value-of select="$all"/> of $item, for $5.')}</rule></pattern>"""
    rules += instance({"item": "b"}, "one") + instance({"item": "c"}, "two")
    assert folder.texts(schema(rules), "<a><b/><b/><c/></a>") == ["2 of b, for $5.", "1 of c, for $5."]


PHASES = (
    '<phase id="quick"><active pattern="one"/></phase>'
    '<phase id="full"><active pattern="two"/><active pattern="one"/></phase>'
    + "".join(pattern(says(name), attributes=f'id="{name}"') for name in ("one", "two", "three"))
)


@pytest.mark.parametrize(
    ("default", "phase", "expected"),
    [
        ("", None, "one two three"),
        ('defaultPhase="quick"', None, "one"),
        ('defaultPhase="quick"', "#DEFAULT", "one"),
        ('defaultPhase="quick"', "#ALL", "one two three"),
        ('defaultPhase="quick"', "full", "one two"),
        ('defaultPhase="#ALL"', None, "one two three"),
    ],
)
def test_a_phase_selects_patterns(folder, default, phase, expected):
    assert folder.texts(schema(PHASES, attributes=default), phase=phase) == expected.split()


def test_each_phase_has_its_own_variables(folder):
    phases = "".join(
        f'<phase id="p{limit}"><let name="limit" value="{limit}"/><active pattern="one"/></phase>' for limit in (1, 2)
    )
    content = phases + pattern(showing("$limit"), attributes='id="one"')
    rules = schema(content, attributes='defaultPhase="p1"')
    assert [folder.texts(rules, phase=phase) for phase in (None, "p2")] == [["1"], ["2"]]
    assert folder.errors(schema(content)) == ["rules.sch:1: there is no variable $limit in the phase #ALL"]


def test_global_variables_see_the_document_and_each_other_in_any_order(folder):
    rules = f"""<let name="twice" value="2 * $number"/>{pattern(showing("$twice, $root"), "b")}
      <pattern><let name="number" value="count(a/b)"/><let name="root" value="name(current()/*)"/></pattern>"""
    assert folder.texts(schema(rules), "<a><b/></a>") == ["2 a"]


def test_a_rules_variable_hides_a_global_one_from_all_its_assertions(folder):
    rules = '<let name="v" value="1"/>' + pattern(showing("$v") + '<let name="v" value="$v + 1"/>')
    assert folder.texts(schema(rules)) == ["2"]


def test_a_variable_that_is_not_needed_cannot_fail(folder):
    bad = 'value="xs:decimal(/a/@n)"'
    rule = f'<let name="local" {bad}/><let name="unused" {bad}/>' + showing("if (@m) then $local + $global else 'ok'")
    assert folder.texts(schema(f'<let name="global" {bad}/>{pattern(rule)}'), '<a n="x"/>') == ["ok"]


def test_a_variable_takes_content_or_converts_to_its_type(folder):
    lets = """<let name="codes"><code xmlns="" id="{1}">A</code> <u:code>B</u:code></let>
      <let name="n" as="xs:decimal" value="/a/@n"/>"""
    expression = "$codes/code/@id, $codes/u:code, $n + 0.2, $n instance of xs:decimal"
    assert folder.value(expression, '<a n="0.1"/>', lets) == "{1} B 0.3 true"


def test_a_message_has_names_values_and_the_text_of_its_markup(folder):
    message = """ <name/>, in <name path="name(..)"/>: <emph>very</emph>,
      <span class="x">[<value-of select="c"/>]</span>
      <!-- no text -->and <dir value="ltr"><value-of select="c/text()"/></dir>. """
    rules = schema(pattern(says(message), "b"))
    assert folder.texts(rules, "<a><b><c>1</c><c>2</c></b></a>") == ["b, in a: very, [1 2] and 12."]


def test_flag_role_and_subject_come_from_the_rule_unless_the_assertion_has_them(folder):
    rules = """<pattern><rule context="a" flag="warning" role="r" subject="b">
      <assert id="one" test="false()"/><assert id="two" test="false()" flag="fatal" role="s" subject="@n"/>
      <assert id="three" test="false()" severity="info"/>
      <assert test="true()"/><report test="false()"/></rule></pattern>"""
    found = [finding[:4] for finding in folder.findings(schema(rules), '<a n="1"><b/></a>')]
    assert found == [
        ("one", "warning", "r", "/a/b[1]"),
        ("two", "fatal", "s", "/a/@n"),
        ("three", "warning", "info", "/a/b[1]"),
    ]


def test_documentation_diagnostics_and_foreign_elements_change_nothing(folder):
    rule = '<u:note/><p>Why</p><report test="true()" diagnostics="d" properties="p" see="urn:x">text</report>'
    rules = f"""<title>Rules</title>{pattern(rule)}
      <diagnostics><diagnostic id="d">At <name/></diagnostic></diagnostics>
      <properties><property id="p"><xsl:copy-of select="."/></property></properties>"""
    assert folder.texts(schema(rules)) == ["text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_a_rule_set_may_have_any_encoding_crlf_and_entities(folder, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    text = f'{declaration}\r\n<!DOCTYPE schema [<!ENTITY word "Größe">]>\r\n' + schema(pattern(says("&word;\r\nfehlt")))
    assert folder.texts(text.encode(encoding)) == ["Größe fehlt"]
