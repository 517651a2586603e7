"""Incoming mail with `attachments`, `unpack` and `format`."""

import gzip
import smtplib
from base64 import b64decode
from contextlib import contextmanager
from email.message import EmailMessage
from pathlib import Path

import pytest
from lxml import etree

from demaq.gateways.smtp import server as smtp
from demaq.tools.broker import free_port, is_listening
from tests.demaq.gateways.packing import zipped
from tests.demaq.gateways.partners import MailPartner
from tests.demaq.gateways.running import embedded, on_kafka
from tests.demaq.gateways.test_renamed_queues import running
from tests.demaq.gateways.test_smtp import received
from tests.support.renames import renamed
from tests.support.waiting import eventually
from topology.messages.retries import retry_of
from topology.payloads.retrying import decoded_again

POST_OFFICE = Path(__file__).parent / "post_office.dq"
PDF = b"%PDF\r\n\x00\xff"


@contextmanager
def post_office(start):
    port = free_port()
    with MailPartner() as relay, start({"port": str(port), "relay": str(relay.port)}) as office:
        eventually(lambda: is_listening(port))
        office.mail_port, office.relay = port, relay
        yield office


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with post_office(lambda variables: embedded(POST_OFFICE, tmp_path_factory.mktemp("post"), variables)) as office:
        yield office


def mail(subject, files, text="Dear Sir,\nsee the attachment."):
    """`files` has the content of each name, perhaps with its type."""
    message = EmailMessage()
    message["From"], message["Subject"] = "zoe@partner.example", subject
    message["Message-ID"] = f"<{subject.encode().hex()}@partner.example>"
    message.set_content(text)
    for name, content in files.items():
        data, media_type = content if isinstance(content, tuple) else (content, "application/octet-stream")
        message.add_attachment(data, *media_type.split("/"), filename=name)
    return message


def send(port, message, *to):
    with smtplib.SMTP("127.0.0.1", port, "localhost") as client:
        client.send_message(message, to_addrs=[name if "@" in name else f"{name}@hub.example" for name in to])


def attached(element):
    return element.get("name"), element.get("type"), b64decode(element.text or "")


def papers(office, subject):
    return [attached(etree.fromstring(paper.body)) for paper in received(office, subject, "papers")]


def test_a_repeated_mail_gives_each_recipient_its_parts_once_under_one_correlation(office):
    files = {"a.xml": b"<invoice/>", "Prüfung.pdf": (PDF, "application/pdf"), "b.xml": b"<credit/>"}
    message = mail("several", files)
    for to in (["invoices@north"], ["invoices@south", "invoices@north"], ["invoices@south"]):
        send(office.mail_port, message, *to)
    assert papers(office, "several") == [("Prüfung.pdf", "application/pdf", PDF)] * 2
    found = received(office, "several", "invoices") + received(office, "several", "papers")
    for to in ("invoices@north", "invoices@south"):
        own = [each for each in found if each.properties["to"] == to]
        assert [each.properties["filename"] for each in own] == ["a.xml", "b.xml", "Prüfung.pdf"]
        assert {each.properties["correlation"] for each in own} == {own[0].id}
    assert not office.settled("errors")


@pytest.mark.parametrize("text", ["Dear Sir", "<scan.pdf>\nSent from my phone", "<https://partner.example>", ""])
def test_a_cover_letter_with_attachments_needs_no_document(office, text):
    for _ in range(2):
        send(office.mail_port, mail(f"cover {text!r}", {"../../1.pdf": PDF, "C:\\scans\\2.pdf": PDF}, text), "invoices")
    found = received(office, f"cover {text!r}", "papers")
    assert [paper.properties["filename"] for paper in found] == ["1.pdf", "2.pdf"]
    assert found[0].properties["correlation"] == found[1].properties["correlation"]
    assert not received(office, f"cover {text!r}", "invoices")


def test_a_text_that_is_a_document_stays_one_beside_attachments(office):
    send(office.mail_port, mail("inline", {"1.pdf": PDF}, "\n<invoice>7</invoice>"), "invoices")
    assert [invoice.xml for invoice in received(office, "inline", "invoices")] == ["<invoice>7</invoice>"]
    assert len(papers(office, "inline")) == 1


def test_members_are_sorted_like_parts(office):
    inner = zipped({"2.XML": b"<two/>", "view.xsl": b"<stylesheet/>"})
    files = {
        "all.zip": zipped({"../a/1.xml": b"<one/>", "a/1.pdf": PDF, "b.zip": inner}),
        "3.gz": gzip.compress(b"<c/>"),
    }
    send(office.mail_port, mail("packed", files), "invoices")
    invoices = received(office, "packed", "invoices")
    assert [invoice.xml for invoice in invoices] == ["<one/>", "<two/>", "<c/>"]
    labels = [invoices[0].properties[name] for name in ("filename", "archive", "archive.path")]
    assert labels == ["1.xml", "all.zip", "a/1.xml"]
    assert [paper[::2] for paper in papers(office, "packed")] == [("1.pdf", PDF), ("view.xsl", b"<stylesheet/>")]
    assert papers(office, "packed")[0][1] == "application/pdf"


REFUSALS = {
    "554.*not well-formed": ("invoices", {"1.pdf": PDF}, "<invoice>7"),
    "554.*no valid key.*keyless.pdf": ("invoices", {"a.xml": b"<a/>", "1.pdf": PDF, "keyless.pdf": PDF}),
    "552.*the limit is 300,000.*big.pdf": ("invoices", {"a.xml": b"<a/>", "big.pdf": bytes(230_000)}),
    "554.*damaged.*cut.zip": ("invoices", {"a.xml": b"<a/>", "cut.zip": zipped({"1.pdf": PDF})[:-30]}),
    "552.*bomb: the member has more": ("invoices", {"bomb.zip": zipped({"bomb": bytes(2_000_000)})}),
    "552.*unpacks to more": ("invoices", {f"{n}.gz": gzip.compress(bytes(200_000)) for n in range(25)}),
    "554.*not valid JSON: line 2.*bad.json": ("json", {"good.json": b"1", "bad.json": b"{\n,}"}),
    "554.*neither a json attachment.*1.pdf": ("json", {"1.pdf": PDF}, "[EXTERNAL] Dear Sir"),
    "554.*neither a csv attachment.*1.xls": ("csv", {"1.xls": (b"\xd0\xcf\x11\xe0", "application/vnd.ms-excel")}),
}


@pytest.fixture(scope="module")
def strict_office(tmp_path_factory):
    """Its limit on what one mail gives is that of two of its largest mails, under 4 MiB."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(smtp, "MAX_OUTPUT_BYTES", 0)
        with post_office(lambda variables: embedded(POST_OFFICE, tmp_path_factory.mktemp("post"), variables)) as office:
            patch.undo()
            yield office


@pytest.mark.parametrize("reply", REFUSALS)
def test_one_bad_part_refuses_the_whole_mail(strict_office, reply):
    to, *content = REFUSALS[reply]
    with pytest.raises(smtplib.SMTPDataError, match=reply):
        send(strict_office.mail_port, mail("refused", *content), to)
    assert not any(map(strict_office.settled, ("invoices", "papers", "orders", "prices", "errors")))


CSV = '<csv><row><cell name="item">Öl</cell><cell name="price">1,50</cell></row></csv>'
JSON = '<array xmlns="http://www.w3.org/2005/xpath-functions"><number>1.10</number></array>'
SHEET = "item;price\r\nÖl;1,50\r\n"


@pytest.mark.parametrize(
    ("to", "queue", "content", "expected"),
    [
        ("json", "orders", [{"a.JSON": b"[1.10]", "b": (b"[1.10]", "application/json")}], [JSON, JSON]),
        ("json", "orders", [{}, "[1.10]"], [JSON]),
        ("csv", "prices", [{"p": (SHEET.encode("utf-16"), "application/vnd.ms-excel")}], [CSV]),
        ("csv", "prices", [{"p.csv.gz": gzip.compress(SHEET.encode("utf-8-sig"))}], [CSV]),
        ("csv", "prices", [{}, SHEET], [CSV]),
        ("text", "notes", [{}, "a <\nü"], ["<text>a &lt;\nü\n</text>"]),
        ("text", "notes", [{"n.txt": b"attached"}], ["<text>attached</text>"]),
        ("binary", "scans", [{"1.pdf": b"1", "2.xml": b"2"}], ["<binary>MQ==</binary>", "<binary>Mg==</binary>"]),
    ],
)
def test_the_format_picks_the_documents(office, request, to, queue, content, expected):
    subject = request.node.callspec.id
    send(office.mail_port, mail(subject, *content), to)
    assert [message.xml for message in received(office, subject, queue)] == expected


def test_each_queue_sorts_a_mail_by_its_own_format(office):
    send(office.mail_port, mail("both", {"a.xml": b"<a/>", "b.json": b"[1.10]"}), "invoices", "binary")
    assert [paper[0] for paper in papers(office, "both")] == ["b.json"]
    assert [scan.properties["filename"] for scan in received(office, "both", "scans")] == ["a.xml", "b.json"]


def whole_mail():
    message = mail("Grüße", {}, "Liebe Zoë,\n1 < 2")
    message["Cc"], message["Reply-To"] = "A <a@partner.example>, b@partner.example", "desk@partner.example"
    message.add_alternative('<p>Zoë <img src="cid:logo@x"></p>', "html")
    message.get_body(["html"]).add_related(b"\x89PNG", "image", "png", cid="<logo@x>")
    message.add_attachment(b"<invoice/>", "application", "xml", filename="1.xml")
    message.add_attachment("Öl", subtype="csv", charset="iso-8859-1", filename="p.csv")
    return message


def test_a_whole_mail_is_one_message_and_can_be_passed_on(office):
    sent = whole_mail()
    send(office.mail_port, sent, "mail")
    [letter] = received(office, "Grüße", "letters")
    text, html, logo, invoice, table = etree.fromstring(letter.body)
    assert (text.tag, text.text) == ("text", "Liebe Zoë,\n1 < 2\n")
    assert (html.tag, html.text) == ("html", '<p>Zoë <img src="cid:logo@x"></p>\n')
    assert (logo.get("cid"), table.get("charset")) == ("logo@x", "iso-8859-1")
    assert attached(invoice) == ("1.xml", "application/xml", b"<invoice/>")
    headers = [letter.properties[name] for name in ("cc", "reply-to", "message-id")]
    assert headers == ["a@partner.example, b@partner.example", "desk@partner.example", sent["Message-ID"]]
    [(recipients, passed_on)] = eventually(
        lambda: [each for each in office.relay.mails if each[1]["Subject"] == "Grüße"]
    )
    assert (recipients, passed_on["In-Reply-To"]) == (["clerk@hub.example"], sent["Message-ID"])
    assert [part.get_content_type() for part in passed_on.walk()] == [part.get_content_type() for part in sent.walk()]
    assert [part.get_content() for part in passed_on.iter_attachments()] == [b"<invoice/>", "Öl\r\n"]


def test_a_letter_that_does_not_fit_its_charset_is_kept_as_an_attachment(office):
    content = b"Subject: mislabelled\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nZo\xeb\r\n"
    with smtplib.SMTP("127.0.0.1", office.mail_port, "localhost") as client:
        client.sendmail("zoe@partner.example", "mail@hub.example", content)
    [letter] = received(office, "mislabelled", "letters")
    assert [*map(attached, etree.fromstring(letter.body))] == [("", "text/plain", b"Zo\xeb\r\n")]


def test_an_attachment_that_is_passed_on_goes_where_the_queue_says(office):
    send(office.mail_port, mail("fax", {"1.pdf": (PDF, "application/pdf")}), "fax@elsewhere.example")
    [(recipients, passed_on)] = eventually(lambda: [each for each in office.relay.mails if each[1]["Subject"] == "fax"])
    assert (recipients, passed_on["From"]) == (["archive@hub.example"], "hub@hub.example")
    assert [(part.get_filename(), part.get_content()) for part in passed_on.iter_attachments()] == [("1.pdf", PDF)]


def check_erasure(office):
    """Attachments, and what stems from them, go with any document of their mail."""
    for subject, customers in (("shared", ["ann", "bob"]), ("other", ["cyd"])):
        files = {f"{name}.xml": f'<invoice customer="{name}"/>'.encode() for name in customers}
        for _ in range(2):
            send(office.mail_port, mail(subject, files | {f"{subject}.pdf": PDF}), "invoices")

    def names(queue):
        found = (etree.fromstring(message.body) for message in office.settled(queue))
        return sorted(each.get("name") or each.get("customer") for each in found)

    assert [names("papers"), names("stamps")] == [["other.pdf", "shared.pdf"]] * 2
    office.app.erase("byCustomer", "bob", derived=True)
    assert [names("invoices"), names("papers"), names("stamps")] == [["ann", "cyd"], ["other.pdf"], ["other.pdf"]]


def test_an_erasure_reaches_attachments(tmp_path):
    with post_office(lambda variables: embedded(POST_OFFICE, tmp_path, variables)) as office:
        check_erasure(office)
        office.app.erase("byCustomer", "cyd")
        assert len(office.settled("papers")) == 1


def test_on_kafka(tmp_path, bootstrap):
    source = POST_OFFICE.read_text()
    with post_office(lambda variables: on_kafka(source, tmp_path, bootstrap, variables, hosts=2)) as office:
        check_erasure(office)
        send(office.mail_port, whole_mail(), "mail")
        [(_, passed_on)] = eventually(lambda: office.relay.mails)
        assert [part.get_filename() for part in passed_on.iter_attachments()] == ["1.xml", "p.csv"]


def test_kept_attachments_are_retried_into_the_queue_and_renames_keep_their_ids(tmp_path):
    port = free_port()
    plain = f'create queue inbox kind incoming mode persistent interface "smtp" format "json" port {port}'
    source = f"{plain} attachments papers; create queue papers kind basic mode persistent;"
    with running(tmp_path, f"{plain};") as app:
        send(port, mail("early", {"a.json": b"1", "1.pdf": PDF}), "inbox")
        assert len(app.settled("errors")) == 1
    with running(tmp_path, source) as app:
        [error] = [decoded_again(error, app.client.compiled) for error in app.client.messages("errors")]
        for _ in range(2):
            app.client.submit([retry_of(error, app.client.compiled, app.client.validator, app.client.now())])
        assert papers(app, "early") == [("1.pdf", "application/pdf", PDF)]
        send(port, mail("late", {"2.pdf": PDF}), "inbox")
    with running(tmp_path, renamed(source, {"inbox": "desk", "papers": "files"})) as app:
        send(port, mail("late", {"2.pdf": PDF}), "inbox")
        assert [paper.properties["filename"] for paper in app.settled("files")] == ["1.pdf", "2.pdf"]
