"""Outgoing mail in the format "mail" and in the other formats, as a receiving server gets it."""

import asyncio
import random
import ssl
from base64 import b64encode
from email import message_from_bytes, policy
from xml.sax.saxutils import escape, quoteattr

import pytest
from lxml import etree

from demaq.gateways.core.sink import Delivery, Rejected
from demaq.gateways.smtp.relay import Relay
from demaq.gateways.smtp.sink import SmtpSink
from tests.demaq.gateways.partners import MailPartner
from topology.messages.validator import from_outside
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

QUEUES = {
    "mail": 'format "mail"',
    "xml": "",
    "named": 'filename "invoice.xml"',
    "shaped": 'encoding "ISO-8859-1" doctype "cXML.dtd"',
    **{name: f'format "{name}"' for name in ("text", "json", "csv", "binary")},
}
PDF = b"%PDF\r\n\n\x00\xff" * 100
BASE64 = b64encode(PDF).decode()
TABLE = '<csv><row><cell name="item">=Öl</cell></row></csv>'
ARRAY = '<array xmlns="http://www.w3.org/2005/xpath-functions"><number>1.10</number></array>'


class RawPartner(MailPartner):
    async def handle_DATA(self, _, __, envelope):
        self.mails.append((envelope.rcpt_tos, envelope.content))
        return "250 OK"


@pytest.fixture(scope="module")
def deliver(tmp_path_factory):
    """Gives the mail as a client reads it, with its `recipients` and its `raw` bytes."""

    def deliver(name, xml, **properties):
        queue = compiled.application.queues[name]
        options = compiled.options(queue)
        sink = SmtpSink(queue, options, Relay(options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)), compiled)
        properties = {key.replace("_", "-"): value for key, value in properties.items()}
        asyncio.run(sink.attempt(Delivery(from_outside(name, xml.encode(), 0, {"to": "a@x.example"} | properties))))
        recipients, raw = partner.mails.pop()
        mail = message_from_bytes(raw, policy=policy.default)
        mail.recipients, mail.raw = recipients, raw
        assert not [defect for part in mail.walk() for defect in part.defects]
        return mail

    with RawPartner() as partner:
        file, shared = tmp_path_factory.mktemp("bodies") / "app.dq", 'kind outgoing mode transient interface "smtp"'
        file.write_text("".join(f"create queue {q} {shared} port {partner.port} {own};" for q, own in QUEUES.items()))
        compiled = CompiledApplication(load_application(file))
        yield deliver


def types(mail):
    return [part.get_content_type() for part in mail.walk()]


def files(mail):
    parts = mail.iter_attachments()
    return [(part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in parts]


def text_of(mail, kind):
    return mail.get_body([kind]).get_content().replace("\r\n", "\n").removesuffix("\n")


def test_text_html_and_attachments_are_nested_as_clients_expect(deliver):
    text = f"Liebe Zoë,\n.\nFrom here {'ü x ' * 1000}€"
    mail = deliver(
        "mail",
        f"""<mail>
          <attachment name="Mahnung für März.pdf" type="application/pdf">{BASE64[:8]}\n  {BASE64[8:]}</attachment>
          <text>{text}</text> <html>{escape('<p>Zoë <img src="cid:logo"></p>')}</html>
          <attachment name="logo.png" cid="logo">iVBORw==</attachment>
        </mail>""",
        subject="Mahnung €",
    )
    assert types(mail) == [
        *("multipart/mixed", "multipart/alternative", "text/plain", "multipart/related", "text/html", "image/png"),
        "application/pdf",
    ]
    assert (text_of(mail, "plain"), text_of(mail, "html")) == (text, '<p>Zoë <img src="cid:logo"></p>')
    assert files(mail) == [("Mahnung für März.pdf", "application/pdf", PDF)]
    assert [part["Content-ID"] for part in mail.walk() if part["Content-ID"]] == ["<logo>"]
    assert (mail["Subject"], mail.get_all("MIME-Version")) == ("Mahnung €", ["1.0"])
    assert mail.raw.isascii() and max(map(len, mail.raw.split(b"\r\n"))) <= 78


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", ["text/plain"]),
        ("<text>a</text>", ["text/plain"]),
        ("<html>a</html>", ["text/html"]),
        ("<html>a</html><text>a</text>", ["multipart/alternative", "text/plain", "text/html"]),
        ("<html>a</html><attachment name='a.pdf'/>", ["multipart/mixed", "text/html", "application/pdf"]),
        ("<attachment type='message/rfc822'/>", ["multipart/mixed", "text/plain", "application/octet-stream"]),
    ],
)
def test_a_mail_has_only_the_parts_that_it_needs(deliver, content, expected):
    assert types(deliver("mail", f'<mail xmlns="urn:default">{content}</mail>')) == expected


@pytest.mark.parametrize(
    "wrapper", ["<html>{}</html>", '<html> <html xmlns="http://www.w3.org/1999/xhtml">{}</html> </html>']
)
def test_elements_become_html_and_their_text_stays_text(deliver, wrapper):
    content = '<style>a > b {}</style><p title="&quot;">&lt;b&gt;Zoë &amp; Co<br/></p><div/>'
    html = text_of(deliver("mail", f"<mail>{wrapper.format(content)}</mail>"), "html").replace("'\"'", '"&quot;"')
    expected = '<style>a > b {}</style><p title="&quot;">&lt;b&gt;Zoë &amp; Co<br></p><div></div>'
    assert html == f"<!DOCTYPE html>\n<html>{expected}</html>"


def test_a_text_that_starts_with_no_tag_is_no_markup(deliver):
    html = text_of(deliver("mail", "<mail><html>Dear &lt;img src=x></html></mail>"), "html")
    assert html == "<!DOCTYPE html>\n<html>Dear &lt;img src=x&gt;</html>"


def test_binary_and_attachment_elements_stand_for_their_bytes(deliver):
    mail = deliver("mail", f"<mail><attachment name='1.pdf'><binary>{BASE64}</binary></attachment></mail>")
    passed_on = deliver("binary", f"<attachment type='application/pdf'>{BASE64}</attachment>", filename="1.pdf")
    assert files(mail) == files(passed_on) == [("1.pdf", "application/pdf", PDF)]


def test_an_attachment_may_hold_an_element(deliver):
    mail = deliver(
        "mail",
        f"""<mail xmlns:t="urn:types">
          <attachment name="7.xml" type="application/xml"> <invoice type="t:final">Zoë</invoice> </attachment>
          <attachment name="open.csv">{TABLE}</attachment> <attachment>{ARRAY}</attachment>
          <attachment name="n.txt" type="text/plain"><text>Zoë</text></attachment>
        </mail>""",
    )
    (*label, invoice), table, array, _ = files(mail)
    assert label == ["7.xml", "application/xml"]
    assert invoice.startswith(b'<?xml version="1.0" encoding="UTF-8"?>')
    assert (etree.fromstring(invoice).nsmap, etree.fromstring(invoice).text) == ({"t": "urn:types"}, "Zoë")
    assert table == ("open.csv", "text/csv", "item\r\n'=Öl\r\n".encode())
    assert array == ("attachment-3.json", "application/json", b"[1.10]")
    assert [*mail.iter_attachments()][3].get_content() == "Zoë"


def with_names(names):
    return f"<mail>{''.join(f'<attachment name={quoteattr(name)}/>' for name in names)}</mail>"


def test_a_file_name_is_neither_a_header_nor_a_path(deliver):
    names = {
        "a\r\nBcc: x@x.example": "a__Bcc: x@x.example",
        "=?utf-8?q?a=0D=0AX=3A_y?=": "=_utf-8?q?a=0D=0AX=3A_y?=",
        "../..\\etc/passwd": "etc_passwd",
        "..": "attachment",
        "cod\u202efdp.exe": "cod_fdp.exe",
        "請" * 400 + ".pdf": "請" * 251 + ".pdf",
    }
    assert [name for name, *_ in files(deliver("mail", with_names(names)))] == list(names.values())


def test_any_other_file_name_arrives_as_it_is(deliver):
    choose = random.Random(1)
    names = [
        f"a{''.join(choose.choices('ab ;=(%*,é€' + chr(34) + chr(39), k=length))}.x" for length in range(0, 240, 10)
    ]
    assert [name for name, *_ in files(deliver("mail", with_names(names)))] == names


def test_copies_go_to_all_and_blind_ones_stand_in_no_header(deliver):
    mail = deliver("mail", "<mail/>", cc="Zoë <z@x.example>, a@x.example", bcc="b@x.example", reply_to="r@x.example")
    assert mail.recipients == ["a@x.example", "z@x.example", "b@x.example"]
    assert (mail["Cc"], mail["Reply-To"]) == ("Zoë <z@x.example>, a@x.example", "r@x.example")
    assert b"b@x.example" not in mail.raw
    assert deliver("mail", "<mail/>", to="", bcc="jörg@x.example").recipients == ["jörg@x.example"]


def test_plain_xml_gives_the_newer_properties_no_meaning(deliver):
    mail = deliver("xml", "<a>é</a>", cc="no address", bcc="b@x.example", reply_to="r@x.example", filename="a.xml")
    assert (mail.recipients, mail["Reply-To"], types(mail)) == (["a@x.example"], None, ["text/xml"])
    assert mail.get_content().strip() == "<a>é</a>"


SHAPED = '<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE a SYSTEM "cXML.dtd">\n<a>é</a>'.encode("latin-1")


@pytest.mark.parametrize(
    ("queue", "xml", "media_type", "data"),
    [
        ("text", "<text>Zoë\n</text>", "text/plain", "Zoë\n".encode()),
        ("json", ARRAY, "application/json", b"[1.10]"),
        ("csv", TABLE, "text/csv", "item\r\n'=Öl\r\n".encode()),
        ("binary", f"<binary>{BASE64}</binary>", "application/octet-stream", PDF),
        ("shaped", "<a>é</a>", "application/xml", SHAPED),
    ],
    ids=lambda value: str(value)[:10],
)
def test_another_format_is_the_body_or_with_a_filename_an_attachment(deliver, queue, xml, media_type, data):
    body = deliver(queue, xml)
    assert (types(body), body.get_payload(decode=True).split()) == ([media_type], data.split())
    assert files(deliver(queue, xml, filename="ü.dat")) == [("ü.dat", media_type, data)]


def test_the_option_filename_attaches_xml_and_the_property_overrides_it(deliver):
    assert files(deliver("named", "<a/>\n")) == [("invoice.xml", "application/xml", b"<a/>\n")]
    assert files(deliver("named", "<a/>", filename="7.xml"))[0][0] == "7.xml"


@pytest.mark.parametrize(
    ("xml", "properties", "cause"),
    [
        ("<order/>", {}, "is <order>, but"),
        ("<mail>Hello</mail>", {}, "text outside <text>"),
        ("<mail><subject/></mail>", {}, "holds <subject>.*are properties"),
        ("<mail><text/><text/></mail>", {}, "a second <text>"),
        ("<mail><text><b/></text></mail>", {}, "<text> has child elements"),
        ("<mail><html><style>&lt;/style></style></html></mail>", {}, "<style>.*cannot escape"),
        ("<mail><attachment name='a'>Hello!</attachment></mail>", {}, "attachment 'a' is not base64"),
        ("<mail><attachment><a/><b/></attachment></mail>", {}, "attachment 1 must hold either"),
        ("<mail><attachment><csv>a</csv></attachment></mail>", {}, 'format "csv"'),
        ("<mail><attachment type='a/b&#10;X: y'/></mail>", {}, "must be a media type"),
        ("<mail><attachment charset='a&#10;X: y'/></mail>", {}, "must be a media type"),
        ("<mail bcc='eve@x.example'/>", {}, "with bcc value"),
        ("<mail/>", {"cc": "a@x.example\nX: y"}, "`cc` is not a list"),
        ("<mail/>", {"to": "eve@x.example <a@x.example>"}, "`to` is not a list"),
        ("<mail/>", {"to": '"a,b" <eve@x.example> <a@x.example>'}, "`to` is not a list"),
        ("<mail/>", {"to": "(" * 3000}, "`to` is not a list"),
        ("<mail/>", {"in_reply_to": "<a>\nX: y"}, "not a Message-ID"),
        ("<mail/>", {"to": ""}, "has no `to`"),
    ],
)
def test_another_shape_fails_for_good_and_names_the_cause(deliver, xml, properties, cause):
    with pytest.raises(Rejected, match=cause):
        deliver("mail", xml, **properties)
