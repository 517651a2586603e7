"""Text, binary, the shaping of XML, and the options that choose among the formats."""

import pytest
from lxml import etree

from dqlang.errors import XQueryError
from tests.support.payloads import encoded, refusal
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.payloads.choice import formats_of
from topology.payloads.opaque import BinaryPayloads, TextPayloads

TEXT, BINARY = TextPayloads(), BinaryPayloads()
DTD = "http://xml.cxml.org/schemas/cXML/1.2.014/cXML.dtd"


def test_text_keeps_its_characters_and_its_type():
    data, content_type = "UNB+ü<&\r\n'".encode("latin-1"), "application/edifact; charset=iso-8859-1"
    body, properties = TEXT.decode(data, content_type)
    assert (etree.fromstring(body).text, properties) == ("UNB+ü<&\r\n'", {"content-type": content_type})
    assert encoded(TEXT, body, content_type=content_type) == (data, content_type)


@pytest.mark.parametrize(
    ("text", "given", "sent"),
    [
        ("a", "", "text/plain; charset=utf-8"),
        ("a", "text/html", "text/html"),
        ("ü", "text/html", "text/html; charset=utf-8"),
    ],
)
def test_text_beyond_ascii_names_its_charset(text, given, sent):
    assert encoded(TEXT, f"<text>{text}</text>", content_type=given) == (text.encode(), sent)


def test_text_that_xml_cannot_hold_is_refused():
    assert 'line 2 has the character U+000C, which XML cannot hold; format "binary"' in refusal(TEXT.decode, b"a\n\fb")


def test_binary_keeps_each_byte():
    body, properties = BINARY.decode(bytes(range(256)), "application/pdf")
    assert properties == {"content-type": "application/pdf"}
    assert encoded(BINARY, body) == (bytes(range(256)), "application/octet-stream")
    assert encoded(BINARY, "<binary>\n AA\n E=\n</binary>", content_type="image/png") == (b"\0\1", "image/png")
    assert "not base64" in refusal(encoded, BINARY, "<binary>no!</binary>")


@pytest.mark.parametrize("content_type", ["text/plain\r\nX-Admin: 1", "text/plain; a=b\n", "plain", "text/plain; a=ü"])
def test_a_content_type_never_becomes_a_header_line(content_type):
    assert "must be a media type" in refusal(encoded, TEXT, "<text/>", content_type=content_type)
    assert "must be a media type" in refusal(encoded, BINARY, "<binary/>", content_type=content_type)


def test_plain_xml_keeps_its_bytes(format_with):
    plain, body = format_with(""), b"<?xml version='1.0'?><a  b='c'/>"
    assert plain.is_identity and encoded(plain, body, content_type="a/b") == (body, "application/xml; charset=utf-8")
    assert not format_with('declaration "yes"').is_identity


@pytest.mark.parametrize("doctype", [DTD, f'SYSTEM "{DTD}"', f'cXML SYSTEM "{DTD}"', f'<!DOCTYPE cXML SYSTEM "{DTD}">'])
@pytest.mark.parametrize("prolog", ["", '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE cXML SYSTEM "old.dtd">'])
def test_xml_gets_one_declaration_and_one_doctype(format_with, doctype, prolog):
    sent = encoded(format_with(f"declaration 'yes' doctype '{doctype}'"), f"{prolog}<cXML>ü</cXML>").data
    assert sent.decode() == f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE cXML SYSTEM "{DTD}">\n<cXML>ü</cXML>'


@pytest.mark.parametrize("encoding", ["latin1", "cp1252", "ascii", "utf-16", "utf-16-be", "utf-8-sig", "Shift_JIS"])
def test_xml_in_another_encoding_reads_the_same(format_with, encoding):
    root = etree.fromstring(encoded(format_with(f'encoding "{encoding}"'), '<a b="€">ü日</a>').data)
    assert (root.get("b"), root.text) == ("€", "ü日")


@pytest.mark.parametrize("body", ["<größe/>", "<a größe=''/>", "<!--ö--><a/>"])
def test_a_name_or_comment_that_the_encoding_lacks_is_refused(format_with, body):
    assert "US-ASCII has no 'ö'" in refusal(encoded, format_with('encoding "ascii"'), body)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ('format "yaml"', "the format of q takes"),
        ('format "json" separator ";"', "the separator of q applies only to the format csv"),
        ('header "no"', "the header of q applies only"),
        ('format "csv" doctype "a.dtd"', "the doctype of q applies only"),
        ('format "binary" encoding "utf-8"', "the encoding of q applies only"),
        ('format "csv" separator ";;"', "one character"),
        ('encoding "zlib"', "the name of a charset"),
        ('encoding "latin1" declaration "no"', "must declare that"),
        ("doctype '<!DOCTYPE a [<!ENTITY b \"c\">]>'", "without an internal subset"),
    ],
)
def test_an_option_that_does_not_fit_is_an_error(format_with, options, problem):
    with pytest.raises(XQueryError, match=problem):
        format_with(options)


def test_the_formats_of_a_queue_need_none_of_its_secrets(tmp_path):
    (tmp_path / "app.dq").write_text("""
        declare variable $secret external;
        create queue erp kind outgoing mode persistent
          interface "http" url $secret token $secret format "json" response-format "csv" separator ";";
        create queue service kind outgoing mode persistent interface "soap" url $secret;
        create queue plain kind incoming mode persistent;""")
    compiled = CompiledApplication(load_application(tmp_path / "app.dq"))
    names = {
        name: [each.name for each in formats_of(compiled, queue)] for name, queue in compiled.application.queues.items()
    }
    assert names == {"erp": ["json", "csv"], **{name: ["xml", "xml"] for name in ("service", "plain", "errors")}}
