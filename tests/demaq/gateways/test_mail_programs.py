"""The parts of incoming mails in the shapes that mail programs give them."""

from base64 import encodebytes

import pytest
from lxml import etree

from demaq.gateways.content.archives import Budget
from demaq.gateways.smtp.html import html_text
from demaq.gateways.smtp.mail import Mail
from demaq.gateways.smtp.sorting import PartSorter
from dqlang.errors import InvalidMessage
from topology.interfaces.options.mail import SmtpInOptions
from topology.payloads.xml import XmlPayloads


def part(content_type, body, *headers):
    return "\r\n".join([f"Content-Type: {content_type}", *headers, "", body])


def in_base64(content_type, body):
    lines = encodebytes(body.encode()).decode().replace("\n", "\r\n")
    return part(content_type, lines, "Content-Transfer-Encoding: base64")


def multipart(subtype, *parts):
    boundary = f"b{sum(map(len, parts))}"
    body = "".join(f"--{boundary}\r\n{each}\r\n" for each in parts) + f"--{boundary}--\r\n"
    return part(f"multipart/{subtype}; boundary={boundary}", body)


def sorted_parts(mail, format="xml"):
    """The names and texts of the documents, and those of the attachments."""
    sorter = PartSorter(SmtpInOptions(format=format), XmlPayloads(), 10_000)
    found = sorter.sorted(Mail("zoe@partner.example", mail.encode()), Budget())
    return tuple([(each.filename, each.body.decode()) for each in parts] for parts in found)


LETTER, PAGE = part("text/plain", "Dear Sir"), part("text/html", "<p>Dear Sir</p>")
XML, PDF = in_base64("text/xml; name=1.xml", "<a/>"), in_base64("application/pdf; name=1.pdf", "%PDF")
BOTH = [("1.xml", "<a/>")], [("1.pdf", "%PDF")]
WITH_PDF = multipart("mixed", LETTER, PDF)
DOUBLE = multipart("appledouble", in_base64("application/applefile; name=1.xml", "\0\5\26\7"), XML)
MAILS = {
    "files within the HTML alternative": (
        multipart("alternative", LETTER, multipart("mixed", PAGE, XML, PAGE, PDF, PAGE)),
        BOTH,
    ),
    "a resource fork": (multipart("mixed", LETTER, DOUBLE, PDF), BOTH),
    "a mail in base64": (
        multipart("mixed", LETTER, in_base64("message/rfc822; name=a.eml", multipart("mixed", LETTER, XML, PDF))),
        BOTH,
    ),
    "a mail in base64 without a document": (
        multipart("mixed", LETTER, in_base64("message/rfc822; name=a.eml", WITH_PDF)),
        ([], [("a.eml", WITH_PDF)]),
    ),
    "a text after a file": (
        multipart("mixed", part("text/plain", "\r\n"), PDF, part("text/plain", "<a/>")),
        ([("", "<a/>")], BOTH[1]),
    ),
    "a name in two encoded words": (
        part('application/octet-stream;\r\n name="=?iso-8859-1?Q?=D6l.x?=\r\n =?iso-8859-1?Q?ml?="', "<a/>"),
        ([("\xd6l.xml", "<a/>")], []),
    ),
    "a decomposed name": (
        part("text/xml", "<a/>", "Content-Disposition: inline; filename*=utf-8''O%CC%88l.xml"),
        ([("\xd6l.xml", "<a/>")], []),
    ),
    "flowed text": (
        part("text/plain; format=flowed", "<a>b \r\nc\r\n From\r\n> d \r\n-- \r\n</a>"),
        ([("", "<a>b c\r\nFrom\r\n> d \r\n-- \r\n</a>")], []),
    ),
    "flowed text that is broken within words": (
        part("text/plain; format=Flowed; DelSp=Yes", "<a>DE12 \r\n34  \r\nb</a>"),
        ([("", "<a>DE1234 b</a>")], []),
    ),
}


@pytest.mark.parametrize("shape", MAILS)
def test_documents_and_attachments_are_found(shape):
    mail, expected = MAILS[shape]
    assert sorted_parts(mail) == expected


@pytest.mark.parametrize("text", ["QUJDR", "QQ==\r\nQg=="])
def test_damaged_base64_gives_no_other_bytes(text):
    with pytest.raises(InvalidMessage, match=r"damaged \(1.pdf\)"):
        sorted_parts(part("application/pdf; name=1.pdf", text, "Content-Transfer-Encoding: base64"))


def test_mails_in_base64_count_towards_the_limits():
    deep = LETTER
    for _ in range(21):
        deep = in_base64("message/rfc822", deep)
    with pytest.raises(InvalidMessage, match="nested deeper"):
        sorted_parts(deep)
    with pytest.raises(InvalidMessage, match="MIME parts"):
        sorted_parts(multipart("mixed", *[in_base64("message/rfc822", multipart("mixed", *[LETTER] * 50))] * 50))


def test_html_that_starts_with_text_stays_markup_when_it_is_passed_on():
    [(_, whole)], _ = sorted_parts(part("text/html", "Dear <b>Sir</b>"), "mail")
    assert html_text(etree.fromstring(whole)[0]) == "<html>Dear <b>Sir</b>"
