"""The nodes that the context of a rule matches."""

import pytest

from tests.dqlang.schematron.reading.harness import pattern, schema, showing

DOCUMENT = """<a n="a"><b n="b1" v="1"><c n="c1"/><c n="c2" v="x"/></b><!--note--><?go now?><b n="b2" v="2">text
<d n="d"><c n="c3" v="2"/></d></b><u:b xmlns:u="urn:u" n="ub"/></a>""".replace("\n", "")
LABEL = showing("if (self::*) then @n else if (..) then . else 'root'")
KEY = '<xsl:key name="by-v" match="*" use="@v"/><let name="deep" value="//d/*"/>'


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("/", "root"),
        ("document-node()", "root"),
        ("/a | /b", "a"),
        ("//b | d", "b1 b2 d"),
        ("b/c", "c1 c2"),
        ("/a//c", "c1 c2 c3"),
        ("b[@v = 2]//c", "c3"),
        ("b/descendant::c", "c1 c2 c3"),
        ("a/descendant::c[3]", "c3"),
        ("c[1]", "c1 c3"),
        ("c[last()]", "c2 c3"),
        ("c[@v][1]", "c2 c3"),
        ("*[position() = 2]", "c2 b2"),
        ("*:b", "b1 b2 ub"),
        ("u:*", "ub"),
        ("b/@v", "1 2"),
        ("d//@*", "d c3 2"),
        ("text() | comment() | processing-instruction('go')", "note now text"),
        ("b[2]/node()", "text d"),
        ("(b | d)/c", "c1 c2 c3"),
        ("/a/(b | u:b)[not(@v = 1)]", "b2 ub"),
        ("(/a/b | /a/u:b)[3]", "ub"),
        ("c except d/c", "c1 c2 c3"),
        ("//c except //d/c", "c1 c2"),
        ("c[@v = current()/ancestor::b/@v]", "c3"),
        ("b[@v = current()/@v]//c", "c3"),
        ("(b | d)[@v = current()/@v][1]//c", "c3"),
        ("c[xs:integer(@v) = 2]", "c3"),
        ("*[xs:integer(@v)]", "b1 b2"),
        ("c[xs:integer((@v, 0)[1]) = 0][1]", "c1"),
        ("c[xs:integer((@v, 0)[1]) = 0 and position() < 3]", "c1"),
        ("*[xs:integer(replace(@n, '^b', '')) = 2]//c", "c3"),
        ("(//c)[xs:integer(@v) = 2][1]", "c3"),
        ("key('by-v', '2')", "b2 c3"),
        ("key('by-v', '1')/c", "c1 c2"),
        ("$deep", "c3"),
        (".[. instance of comment()]", "note"),
    ],
)
def test_a_context_matches(folder, context, expected):
    assert folder.texts(schema(KEY + pattern(LABEL, context), "xslt3"), DOCUMENT) == expected.split()


def test_the_position_of_a_rules_node_counts_all_children_or_attributes_of_its_parent(folder):
    content = '<let name="p" value="position()"/>' + showing(
        "$p, last(), (7, 8)[position() = last()], last() ! position()"
    )
    texts = folder.texts(schema(pattern(content, "/ | * | @y")), '<a x="" y=""> <b/><!----><b/></a>')
    assert texts == ["1 1 8 1", "1 1 8 1", "2 2 8 1", "2 4 8 1", "4 4 8 1"]


def test_only_the_first_rule_of_a_pattern_fires_for_a_node(folder):
    rules = """<pattern><rule context="b[@v = 2]"/><rule context="b | d"><report test="true()">first</report></rule>
      <rule context="/a/b | b/d | u:b"><report test="true()">second</report></rule></pattern>"""
    assert folder.texts(schema(rules + pattern(LABEL, "b")), DOCUMENT) == ["first", "first", "second", "b1", "b2"]
