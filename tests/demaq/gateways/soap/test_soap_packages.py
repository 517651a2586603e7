"""MTOM, and SOAP with Attachments."""

import random
from base64 import b64decode, b64encode

import pytest
from lxml import etree
from requests_toolbelt.multipart.decoder import MultipartDecoder
from zeep.wsdl.attachments import MessagePack
from zeep.wsdl.messages.xop import process_xop

from demaq.gateways.soap import transport
from dqlang.errors import InvalidMessage
from tests.demaq.gateways.soap.calling import relay, stored
from tests.demaq.gateways.test_soap import S11, S12, envelope, fault_code
from tests.support.waiting import eventually
from topology.messages import soap

TYPE = 'multipart/related; type="application/xop+xml"; boundary="=_B"; start="<root>"'
LONG = b64encode(bytes(range(256)) * 4).decode()


def include(id="a@b"):
    return f'<Include xmlns="http://www.w3.org/2004/08/xop/include" href="cid:{id}"/>'


def package(document, *parts, end=b"\r\n", head=b""):
    """The root comes last."""
    named = [(head + b"Content-ID: <a@b>", part) for part in parts] + [(b"Content-ID: <root>", document.encode())]
    return b"".join(end.join([b"--=_B", headers, b"", content, b""]) for headers, content in named) + b"--=_B--"


def inlined(body, content_type=TYPE, limit=2**24):
    received = transport.receive(body, content_type)
    received.inline_attachments(limit)
    return received.opened.root


def test_parts_are_inlined_in_the_header_and_the_body(desk):
    document = envelope(S12, f"<a><b>\n {include()} </b><c>{include('a%40b')}</c></a>", f"<h>{include()}</h>")
    content_type = TYPE + r'; start-info="application/soap+xml; action=\"urn:scan\""'
    message = stored(desk, "drops", desk.post("/drops", package(document, b"\0\xff"), {"Content-Type": content_type}))
    assert (message.xml, message.properties["action"]) == ("<a><b>AP8=</b><c>AP8=</c></a>", "urn:scan")
    assert "<h>AP8=</h>" in message.properties["soap-header"]
    assert fault_code(desk.post("/drops", b"nothing", {"Content-Type": content_type}), S12) == "Sender"


@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
@pytest.mark.parametrize(
    "part",
    [
        b"",
        b"\r\n",
        b"\n\r\x85\x0b\r",
        b"x\r\n--=_B2\r\n--=_\r\n",
        b"\n" * 2_000_000,
        random.Random(1).randbytes(99_999),
    ],
    ids=lambda part: str(len(part)),
)
def test_a_part_keeps_its_bytes(part, end):
    root = inlined(b"preamble" + end + package(envelope(S11, f"<a>{include()}</a>"), part, end=end))
    assert b64decode(root.findtext(".//a")) == part


@pytest.mark.parametrize(("encoding", "part"), [(b"Base64", b"AP\r\n8=\r\n"), (b"quoted-printable", b"=00=\r\n=FF")])
def test_a_transfer_encoding_is_undone(encoding, part):
    head = b"Content-Transfer-Encoding: %b\r\n" % encoding
    assert inlined(package(envelope(S11, f"<a>{include()}</a>"), part, head=head)).findtext(".//a") == "AP8="


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (package(envelope(S11, '<a href="cid:a@b"/>'), b"x"), "does not include"),
        (package(envelope(S11, f"<a>{include()}</a>"), b"x", b"y"), "does not include"),
        (package(envelope(S11, f"<a>{include('gone')}</a>"), b"x"), "names no part"),
        (package(envelope(S11, f"<a>{include('root')}</a>")), "names no part"),
        (package(envelope(S11, f"<a>text{include()}</a>"), b"x"), "not alone"),
        (package(envelope(S11, f"<a>{include()}{include()}</a>"), b"x"), "not alone"),
        (package(envelope(S11, "<a/>"))[:-8], "cut short"),
        (package(envelope(S11, "<a/>"), *[b""] * 2000), "more than 2,000 MIME parts"),
        (package(envelope(S11, "<a/>"), b"!", head=b"Content-Transfer-Encoding: base64\r\n"), "not in base64"),
        (package(envelope(S11, f"<a>{include()}</a>" * 200), bytes(90_000)), "24,000,000 bytes in base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_package_that_cannot_be_read_whole_is_refused(body, words):
    with pytest.raises(InvalidMessage, match=words):
        inlined(body)


def test_zeep_rebuilds_the_document_that_was_sent(desk):
    wrapped, uncanonical = f"{LONG[:76]}\n{LONG[76:]}", LONG[:-3] + "x=="
    message = (
        f'<a xmlns:m="urn:m" m:b="{LONG}"><moved m:contentType="image/png">{LONG}</moved>'
        f"<b>{wrapped}</b><b>{uncanonical}</b>"
        f"<b>{LONG[1:]}</b><b><c/>{LONG}</b><b>{LONG}<c/></b><!--<b>{LONG}</b>--><b>AP8=</b></a>"
    )
    relay(desk, "packing", message)
    [request] = eventually(lambda: desk.partner.requests)
    root, part = MultipartDecoder(request.body, request.headers["Content-Type"]).parts
    document = etree.fromstring(root.content)
    assert process_xop(document, MessagePack([part]))
    assert etree.tostring(document[0][0], method="c14n") == etree.tostring(etree.fromstring(message), method="c14n")
    assert (request.headers.get_param("action"), part.headers[b"Content-Type"]) == ("urn:file", b"image/png")
    assert request.headers.get_param("start-info") == 'application/soap+xml; action="urn:file"'


@pytest.mark.parametrize("content", [f"<b>{include()}</b><b>{LONG}</b>", f"<b>{LONG}</b>" * 2100], ids=["own", "many"])
def test_what_is_sent_is_received(content):
    sent = soap.wrap(soap.SOAP_11, soap.body_for(soap.SOAP_11, etree.fromstring(f"<a>{content}</a>")))
    root = inlined(*transport.encode(soap.SOAP_11, sent, is_mtom=True))
    assert etree.tostring(root) == etree.tostring(etree.fromstring(sent))
