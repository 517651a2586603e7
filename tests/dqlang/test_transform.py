"""`fn:transform`: its options, its results and its errors, with both processors."""

import logging
from decimal import Decimal

import pytest

import demaq
from dqlang.errors import XQueryError
from dqlang.xslt import running
from tests.support.stylesheets import stylesheet, transformed

both = pytest.mark.parametrize("version", ["1.0", "3.0"])
pytestmark = pytest.mark.usefixtures("in_folder")


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failure(*arguments, **options):
    with pytest.raises(XQueryError) as caught:
        transformed(*arguments, **options)
    return caught.value


@both
@pytest.mark.parametrize(
    ("body", "top", "expected"),
    [
        ('<r n="{count(//l)}"><xsl:copy-of select="/o/l[1]"/></r>', "", '<r n="2"><l n="1">é &lt;&#xD;</l></r>'),
        ("<html><br/></html>", '<xsl:output method="html" indent="yes" doctype-system="d"/>', "<html><br/></html>"),
        ("<r>é</r>", '<xsl:output encoding="ISO-8859-1"/>', "<r>é</r>"),
        ("a &amp; b", '<xsl:output method="text"/>', "a &amp; b"),
        ("a<xsl:comment>c</xsl:comment><b/>c<d/>", "", "a<!--c--><b/>c<d/>"),
        ("", "", ""),
        ('<xsl:value-of select="count(/o/text())"/>', '<xsl:strip-space elements="*"/>', "0"),
    ],
)
def test_the_result_is_a_document_whatever_the_output_method(version, body, top, expected):
    assert transformed(stylesheet(version, body, top), result="serialize(?output treat as document-node())") == [
        expected
    ]


ODD_MESSAGES = {
    "namespace": '<a xmlns:x="not a uri"><b xml:id="1"/><b xml:id="1"/>😀\x85</a>',
    "depth": "<a>" * 250 + "</a>" * 250,
    "escapes": f"<a>{'&amp;' * 100_001}</a>",
    "attributes": f"<{'n' * 1500} {' '.join(f'a{n}={chr(34) * 2}' for n in range(300))}/>",
}


@both
@pytest.mark.parametrize("name", ODD_MESSAGES)
def test_every_message_that_a_queue_takes_can_be_transformed(version, name):
    query = """every $source in (., document { * }) satisfies
        deep-equal(., transform(map { "stylesheet-text": $t, "source-node": $source })?output)"""
    assert demaq.xquery(query, ODD_MESSAGES[name], {"t": stylesheet(version, '<xsl:copy-of select="."/>')}) == [True]


def test_what_xslt_1_cannot_take_or_give_as_a_tree():
    for source in ("document { <a/>, <b/> }", "document { 't', <a/> }", "//@n[. = 1]"):
        assert failure(stylesheet("1.0", ""), source=source).code == "FOXT0002"
    error = failure(stylesheet("1.0", '<xsl:text disable-output-escaping="yes">&lt;b></xsl:text>'))
    assert (error.code, "serialized" in error.description) == ("FOXT0003", True)


@both
def test_serialized_results(version):
    def serialized(top, parameters=""):
        options = f'"delivery-format": "serialized", "serialization-params": map {{ {parameters} }}'
        return transformed(stylesheet(version, "<r><a>é&amp;€</a></r>", top), options, "?output")[0].strip()

    assert serialized('<xsl:output method="text"/>') == "é&€"
    assert serialized('<xsl:output method="text" encoding="ISO-8859-15"/>') == "é&€"
    assert serialized('<xsl:output method="xml"/>', '"method": "text"') == "é&€"
    assert serialized("").startswith("<?xml")
    bare = '"omit-xml-declaration": true(), '
    assert serialized("", bare + '"cdata-section-elements": QName("", "a")') == "<r><a><![CDATA[é&€]]></a></r>"
    assert serialized("", bare + '"indent": true()').startswith("<r>\n")


@both
@pytest.mark.parametrize(
    ("value", "expression", "expected"),
    [
        ("""'a"b''c é'""", "$p", "a\"b'c é"),
        ("1.5", "$p * 2", "3"),
        ("1e21", "$p > 1000000", "true"),
        ("false()", "not($p)", "true"),
        ("()", "count($p)", "0"),
        ("xs:date('2030-01-02')", "$p", "2030-01-02"),
        ("/o/l", "sum($p/@n)", "3"),
        ("/o/l[2]/@n", "concat($p, name($p/../..))", "2o"),
        ("<a xmlns='urn:a'><b>x</b></a>", "$p/*", "x"),
        ("attribute xml:lang {'de'}", "concat(name($p), $p)", "xml:langde"),
        ("document {'t', <a/>}", "count($p/node())", "2"),
    ],
)
def test_parameters(version, value, expression, expected):
    text = stylesheet(version, f'<xsl:value-of select="{expression}"/>', '<xsl:param name="p" select="7"/>')
    assert transformed(text, f'"stylesheet-params": map {{ QName("", "p"): {value} }}') == [expected]


@both
@pytest.mark.parametrize("node", ["c", "c/@é", "text()[3]", "comment()", "processing-instruction()", "*:d/@*"])
def test_a_parameter_is_the_same_node_after_white_space_is_stripped(version, node):
    text = stylesheet(version, '<xsl:value-of select="$p"/>', '<xsl:strip-space elements="*"/><xsl:param name="p"/>')
    query = f"""string(transform(map {{
        "stylesheet-text": $t, "source-node": ., "stylesheet-params": map {{ QName("", "p"): /a/{node} }} }})?output)"""
    message = '<a> <b>no</b> <c é="it">it</c>it<!--it--> <?p it?> <d xmlns:q="urn:&quot;" q:e="it"/></a>'
    assert demaq.xquery(query, message, {"t": text}) == ["it"]


@both
def test_a_call_leaves_no_parameter_behind(version):
    text = stylesheet(version, '<xsl:value-of select="$n:p"/>', '<xsl:param name="n:p" select="7"/>')
    text = text.replace(" version", ' xmlns:n="urn:n" version')
    assert transformed(text, '"stylesheet-params": map { QName("urn:n", "p"): 1 }') + transformed(text) == ["1", "7"]


@both
def test_initial_template_and_mode(version):
    top = """<xsl:template name="n:t" xmlns:n="urn:n">t</xsl:template>
             <xsl:template match="/" mode="m">m<xsl:apply-templates select="."/></xsl:template>"""
    text = stylesheet(version, "root", top)
    assert transformed(text, '"initial-mode": QName("", "m")') == ["mroot"]
    assert transformed(text, '"initial-template": QName("urn:n", "t")') == ["t"]
    assert transformed(text, '"initial-template": QName("urn:n", "t")', source=None) == ["t"]
    assert failure(text, '"initial-template": QName("", "none")').code in ("FOXT0003", "XTDE0040")


def test_an_element_as_the_source():
    top = '<xsl:template match="l">in <xsl:value-of select="name(..)"/></xsl:template>'
    assert transformed(stylesheet("3.0", "root", top), source="/o/l[2]") == ["in o"]
    assert transformed(stylesheet("1.0", '<xsl:value-of select="*/@n"/>'), source="/o/l[2]") == ["2"]


def test_raw_values_go_in_and_out_whole():
    value = """(1, 1.50, 1e0, "é", xs:untypedAtomic("u"), QName("urn:q", "q:n"), xs:date("2030-01-02+01:00"), true(),
        xs:dayTimeDuration("PT1S"), 123456789012345678901234567890.1, map { "k": (1, 2), 2: map {} },
        [(), [<a b="1"/>]], /o/l[1]/@n, /o/l[1]/text(), comment { "c" }, <?p d?>, document { <d/> })"""
    text = stylesheet("3.0", '<xsl:sequence select="$p"/>', '<xsl:param name="p"/>')
    options = f'"delivery-format": "raw", "stylesheet-params": map {{ QName("", "p"): {value} }}'
    shown = "serialize({}, map {{ 'method': 'adaptive' }})"
    assert transformed(text, options, shown.format("?output")) == transformed(
        text, "", f"let $o := $source return $o/{shown.format(value)}"
    )


def test_the_options_of_xslt_3():
    top = """<xsl:param name="s" static="yes" required="yes"/>
      <xsl:template name="xsl:initial-template"><xsl:param name="t" select="0"/>
        <xsl:value-of select="$s, $t"/></xsl:template>
      <xsl:template match=".[. instance of xs:integer]"><xsl:sequence select=". * $s"/></xsl:template>
      <xsl:function name="Q{urn:f}f" visibility="public"><xsl:param name="a"/>
        <xsl:sequence select="$a + $s"/></xsl:function>"""
    text = stylesheet("3.0", "", top)

    def run(static, options):
        options += f', "static-params": map {{ QName("", "s"): {static} }}'
        return transformed(text, options, "data(?output)", source=None)

    assert run(2, '"template-params": map { QName("", "t"): 5 }') == ["2 5"]
    assert run(3, '"initial-match-selection": (1, 2), "delivery-format": "raw"') == [3, 6]
    call = '"initial-function": QName("urn:f", "f"), "function-params": [0.5], "delivery-format": "raw"'
    assert run(3, call) == [Decimal("3.5")]
    assert run(3, call + ', "post-process": function($key, $result) { $key, $result * 2 }') == ["output", 7]


def test_the_version_chooses_the_processor():
    text = stylesheet("1.0", """<xsl:value-of select="system-property('xsl:vendor')"/>""")
    assert transformed(text) + transformed(text, '"xslt-version": 3.0') == ["libxslt", "Saxonica"]
    assert failure(text, '"xslt-version": 4.0').code == "FOXT0001"


def test_without_saxon_check_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(running, "_has_saxon", lambda: False)
    error = failure(stylesheet("2.0", ""), result="()")
    assert (error.code, "demaq[xslt]" in error.description) == ("FOXT0001", True)
    assert transformed(stylesheet("1.0", "x")) == ["x"]


@pytest.mark.parametrize(("form", "expected"), [("document", "<r>2</r>"), ("raw", "<r>2</r>"), ("serialized", "2")])
@pytest.mark.parametrize("has_base", [False, True])
def test_secondary_results_are_in_the_map_and_in_no_file(tmp_path, form, expected, has_base):
    body = """<xsl:for-each select="//l">
      <xsl:result-document href="out/{@n}.txt" method="text"><r><xsl:value-of select="@n"/></r></xsl:result-document>
    </xsl:for-each>main"""
    base = f"{tmp_path.as_uri()}/" * has_base
    options = f'"delivery-format": "{form}"' + f', "base-output-uri": "{base}main"' * has_base
    found = transformed(stylesheet("2.0", body), options, f'(sort(map:keys(.)), serialize(?("{base}out/2.txt")))')
    assert sorted(found) == sorted(
        [expected, f"{base}out/1.txt", f"{base}out/2.txt", f"{base}main" if base else "output"]
    )
    assert [file.name for file in tmp_path.iterdir()] == ["main.xsl"]


@both
def test_a_stylesheet_as_text_or_as_a_node(version):
    text = stylesheet(version, '<xsl:value-of select="name(*)"/>')
    for option in ('"stylesheet-text": $t', '"stylesheet-node": parse-xml($t)', '"stylesheet-node": parse-xml($t)/*'):
        query = f'string(transform(map {{ {option}, "source-node": . }})?output)'
        assert demaq.xquery(query, "<é/>", {"t": text}) == ["é"]


@both
def test_a_simplified_stylesheet(version):
    text = f'<r xsl:version="{version}" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" n="{{count(//l)}}"/>'
    assert transformed(text, result="serialize(?output)") == ['<r n="2"/>']


@both
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_includes_imports_and_documents_are_read_at_load_time(tmp_path, version, encoding):
    (parts := tmp_path / "my parts ü").mkdir()
    named = """<xsl:template name="code"><xsl:value-of select="document('../codes/a b.xml')/*/@é"/>
      <xsl:value-of select="document('')/*/*/@name"/></xsl:template>"""
    (parts / "a.xsl").write_text(stylesheet(version, "", '<xsl:include href="b.xsl"/>'), encoding, newline="\r\n")
    (parts / "b.xsl").write_text(stylesheet(version, None, named), encoding)
    (tmp_path / "codes").mkdir()
    (tmp_path / "codes/a b.xml").write_text('<codes é="ü"/>', encoding)
    body = """<xsl:call-template name="code"/><xsl:value-of select="count(document('')/*/*)"/>"""
    assert transformed(stylesheet(version, body, '<xsl:import href="my parts ü/a.xsl"/>')) == ["ücode2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_files_are_read_at_load_time(tmp_path, encoding):
    (tmp_path / "my style.css").write_text("a>é\nb", encoding)
    (tmp_path / "codes.json").write_text('{"c": "ü"}', encoding)
    body = """<r xsl:expand-text="yes" a="{json-doc('codes.json')?c}">{
        (: It's read. :) unparsed-text('my style.css'), unparsed-text-available('gone.css') }</r>"""
    assert transformed(stylesheet("3.0", body), result="?output/r/(@a || .)") == ["üa>é\nb false"]


@both
def test_a_computed_name_reaches_a_file_that_a_literal_names(tmp_path, version):
    (tmp_path / "en.xml").write_text("<t>text</t>")
    (tmp_path / "theirs.xsl").write_text(
        stylesheet(version, """<xsl:value-of select="document(concat('e', 'n.xml'))"/>""")
    )
    top = """<xsl:import href="theirs.xsl"/><xsl:variable name="en" select="document('en.xml')"/>"""
    assert transformed(stylesheet(version, None, top)) == ["text"]


def test_a_text_file_in_another_encoding(tmp_path):
    (tmp_path / "a.txt").write_text("é!", "latin-1")
    read = """<xsl:value-of select="unparsed-text('a.txt'{})"/>"""
    assert transformed(stylesheet("2.0", read.format(", 'ISO-8859-1'"))) == ["é!"]
    assert failure(stylesheet("2.0", read.format(""))).code in ("FOUT1190", "FOUT1200")


def test_text_that_looks_like_a_call_names_no_file():
    top = """<xsl:function name="f:doc" xmlns:f="urn:f"><xsl:param name="a"/>
      <xsl:sequence select="$a"/></xsl:function>"""
    body = """<r a="doc('a b') {{doc('c d')}}">{doc('e f')} <xsl:value-of xmlns:f="urn:f"
      select="f:doc('g h'), 'doc(&quot;i j&quot;)' (: doc('k') :)"/></r>"""
    assert transformed(stylesheet("3.0", body, top), result="?output/r/(@a || .)") == [
        """doc('a b') {doc('c d')}{doc('e f')} g h doc("i j")"""
    ]


@both
@pytest.mark.parametrize(
    ("instruction", "codes", "words"),
    [
        ('\n<xsl:value-of select="1 +"/>', ("FOXT0003", "XPST0003"), ""),
        ("""\n<xsl:copy-of select="document('gone.xml')"/>""", ("DQST0005",), "gone.xml"),
        ('</xsl:template>\n<xsl:include href="gone.xsl"/><xsl:template name="u">', ("XTSE0165",), "gone.xsl"),
        ('</xsl:template>\n<xsl:include href="main.xsl"/><xsl:template name="u">', ("XTSE0180",), "itself"),
    ],
)
def test_a_static_error_points_into_its_file(tmp_path, version, instruction, codes, words):
    part = stylesheet(version, None, f'<xsl:template name="t">{instruction}</xsl:template>')
    (tmp_path / "part.xsl").write_text("<!-- a\n b -->\n" + part.replace(" version", "\n version"))
    error = failure(stylesheet(version, "", '<xsl:include href="part.xsl"/>'), result="()")
    assert (error.position.short, error.code in codes, words in error.description) == ("part.xsl:5:1", True, True)


@both
def test_messages_are_logged_and_one_may_terminate(tmp_path, version, caplog):
    stop = '<xsl:template name="t">\n<xsl:message terminate="yes">no <xsl:value-of select="name(*)"/></xsl:message>'
    (tmp_path / "part.xsl").write_text("\n" + stylesheet(version, None, f"{stop}</xsl:template>"))
    error = failure(stylesheet(version, '<xsl:call-template name="t"/>', '<xsl:include href="part.xsl"/>'))
    assert (error.code, error.description, error.position.file) == ("XTMM9000", "part.xsl:3: no o", "query")
    with caplog.at_level(logging.WARNING):
        assert transformed(stylesheet(version, "<xsl:message>hello</xsl:message>x")) == ["x"]
    assert caplog.messages == ["xsl:message: 'hello'"]


@pytest.mark.parametrize(
    ("version", "expression", "code", "words"),
    [
        ("1.0", "nothing(1)", "FOXT0003", "function"),
        ("3.0", "xs:integer(name(*))", "FORG0001", "integer"),
        ("3.0", "error(QName('urn:e', 'e:mine'), name(*) || ' is bad')", "mine", "o is bad"),
    ],
)
def test_a_dynamic_error_keeps_its_code_and_names_its_line(version, expression, code, words):
    error = failure(stylesheet(version, f'\n\n<xsl:value-of select="{expression}"/>'))
    assert (error.code, error.description[:12], words in error.description) == (code, "main.xsl:3: ", True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('"stylesheet-param": map {}', "did you mean stylesheet-params"),
        ('"no-" || "option": map {}', "no-option"),
        ('"delivery-format": "saved"', "document, serialized or raw"),
        ('"stylesheet-text": "<a/>"', "exclude each other"),
        ('"stylesheet-params": map { "p": 1 }', 'QName("", "p")'),
        ('"stylesheet-params": map { QName("", "p"): true#0 }', "cannot be passed"),
        ('"stylesheet-params": map { QName("", "p"): (1, 2) }', "in XSLT 1.0"),
        ('"serialization-params": map { "indnt": true() }', "did you mean indent"),
    ],
)
def test_no_option_is_ignored(options, words):
    error = failure(stylesheet("1.0", ""), options)
    assert (error.code, words in error.description) == ("FOXT0002", True)


def test_the_standards_other_options():
    assert transformed(stylesheet("1.0", "x"), '"vendor-options": map { QName("urn:v", "o"): 1 }') == ["x"]
    assert failure(stylesheet("1.0", "x"), '"tunnel-params": map {}').code == "FOXT0001"


@both
def test_text_about_memory_is_no_lack_of_it(version):
    body = '<xsl:message terminate="yes">malloc failed, java.lang.OutOfMemoryError</xsl:message>'
    assert failure(stylesheet(version, body)).code == "XTMM9000"
