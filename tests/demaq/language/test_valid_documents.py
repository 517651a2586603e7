"""A queue accepts what XML and XML Schema allow, also where libxml2 alone would not, and nothing else."""

import pytest
import xmlschema

import demaq
from tests.demaq.language.test_dtds_and_schemas import CHECKED, schema

XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xmlns:xs="http://www.w3.org/2001/XMLSchema"'
VALUES = {
    "date": "2024-03-05",
    "time": "10:00:00Z",
    "dateTime": "2024-03-05T10:00:00+01:00",
    "duration": "P1D",
    "gYear": "2024",
    "gYearMonth": "2024-03",
    "gMonth": "--03",
    "gMonthDay": "--03-05",
    "gDay": "---05",
    "float": "INF",
    "double": "NaN",
    "decimal": "1.5",
    "int": "3",
    "boolean": "true",
}
DATES = schema("""
    <xs:simpleType name="recent"><xs:restriction base="xs:date"><xs:minInclusive value="2020-01-01"/></xs:restriction>
    </xs:simpleType>
    <xs:element name="plain" type="xs:date"/>
    <xs:element name="recent" type="recent"/>
    <xs:element name="zoned"><xs:simpleType><xs:restriction base="xs:date"><xs:pattern value=".*Z"/></xs:restriction>
    </xs:simpleType></xs:element>
    <xs:element name="text"><xs:simpleType><xs:restriction base="xs:string"><xs:length value="10"/></xs:restriction>
    </xs:simpleType></xs:element>
    <xs:element name="extended"><xs:complexType><xs:simpleContent><xs:extension base="xs:date">
      <xs:attribute name="at" type="xs:time"/></xs:extension></xs:simpleContent></xs:complexType></xs:element>
    <xs:element name="list"><xs:complexType><xs:sequence><xs:element ref="plain" maxOccurs="unbounded"/></xs:sequence>
    </xs:complexType></xs:element>""")


def accepts(app, xml):
    try:
        app.feed(xml, queue="checked")
    except demaq.InvalidMessage:
        return False
    return True


def test_a_value_of_any_type_may_have_white_space_around_it(start, tmp_path):
    (tmp_path / "s.xsd").write_text(schema("".join(f'<xs:element name="{t}" type="xs:{t}"/>' for t in VALUES)))
    app = start(CHECKED)
    for name, value in VALUES.items():
        assert accepts(app, f"<{name}>\r\n\t {value} \n</{name}>"), name
        assert not accepts(app, f"<{name}>{value} {value}</{name}>"), name
        assert not accepts(app, f"<{name}>\xa0{value}</{name}>"), name


def test_derived_types_agree_with_another_validator(start, tmp_path):
    (tmp_path / "s.xsd").write_text(DATES)
    app, judge = start(CHECKED), xmlschema.XMLSchema(DATES)
    values = ["2024-03-05", " 2024-03-05\n", " 2024-03-05Z ", " 2019-03-05 ", " 2024-02-30 ", " "]
    documents = [f"<{n}>{v}</{n}>" for n in ("plain", "recent", "zoned", "text", "extended") for v in values]
    documents += [f'<extended at="{time}">2024-03-05</extended>' for time in (" 10:00:00 ", " 25:00:00 ")]
    documents += [f'<plain {XSI} xsi:type="{name}">2024-03-05</plain>' for name in ("xs:date", "recent", "xs:string")]
    documents += [f'<plain {XSI} xsi:type="recent"> 2024-03-05 </plain>', f'<plain {XSI} xsi:type="xs:date">x</plain>']
    verdicts = {xml: accepts(app, xml) for xml in documents}
    assert verdicts == {xml: judge.is_valid(xml) for xml in documents}
    assert sum(verdicts.values()) == 17


def test_the_message_keeps_its_white_space_and_a_fault_names_the_declared_type(start, tmp_path):
    (tmp_path / "s.xsd").write_text(DATES)
    app = start(CHECKED + "create rule r for checked enqueue message <r>{xs:date(/plain), /plain}</r> into out;")
    app.feed("<plain> 2024-03-05 </plain>", queue="checked")
    assert app.xml() == ["<r>2024-03-05<plain> 2024-03-05 </plain></r>"]
    with pytest.raises(demaq.InvalidMessage, match=r"line 2: .*'soon' .* atomic type 'xs:date'"):
        app.feed("<list>\n<plain>soon</plain></list>", queue="checked")


def test_a_long_list_is_judged_like_a_short_one(start, tmp_path):
    (tmp_path / "s.xsd").write_text(DATES)
    app, lines = start(CHECKED), "<plain> 2024-03-05 </plain>\n" * 5000
    assert accepts(app, f"<list>{lines}</list>")
    with pytest.raises(demaq.InvalidMessage, match=r"s\.xsd: line 5001: .*'soon'"):
        app.feed(f"<list>{lines}<plain>soon</plain></list>", queue="checked")
    with pytest.raises(demaq.InvalidMessage, match=r"s\.xsd: Element 'plain': 'soon'"):
        app.feed(f"<list>{'<plain>soon</plain>' * 200_000}</list>", queue="checked")


@pytest.mark.parametrize("count", [1, 150])
@pytest.mark.parametrize("namespace", ["http://erp.example/Invoice types.xsd", r"C:\schemas\ä.xsd", "{7A-11}", "%"])
def test_a_namespace_need_not_be_a_uri(namespace, count, start):
    app = start("""
        create rule copy for in enqueue message <r n="{count(qs:queue("in")/a/b)}">{/a/b[1]}</r> into out;
        create rule fail for in enqueue message <r>{ error() }</r> into out;""")
    child = f'<b xmlns:p="{namespace}">1</b>'
    app.feed(f"<a>{child * count}</a>", f'<a>{child}<c xmlns="relative"/></a>')
    assert app.xml() == [f'<r n="{n}">{child}</r>' for n in (count, count + 1)]
    assert [demaq.xquery("serialize(/error/message/a/b[1])", xml) for xml in app.xml("errors")] == [[child]] * 2


def test_such_a_namespace_may_be_used():
    assert demaq.xquery("namespace-uri(/*/*), count(/Q{a b}a)", '<a xmlns="a b"><b/></a>') == ["a b", 1]


@pytest.mark.parametrize("count", [1, 150])
@pytest.mark.parametrize(
    "rest", ["<q:b/>", "<b>", "<b x='1' x='2'/>", "&nothing;", "\1", "<b xmlns='{x}'/>", "<b xmlns:q='}' q:x=''/>"]
)
def test_such_a_namespace_hides_no_other_fault(rest, count, start):
    with pytest.raises(demaq.InvalidMessage, match="not well-formed"):
        start("").feed("<a>" + '<b xmlns:p="a b"/>' * count + rest + "</a>")
