import smtplib
from email.message import EmailMessage

import pytest

from tests.demaq.gateways.running import SECRET
from tests.support.waiting import eventually
from topology.messages.retries import retry_of


def mail(subject, to="letters@hub.example", text="See the attachment."):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "Zoë <zoe@partner.example>", to, subject
    message.set_content(text)
    return message


def send(hub, message):
    with smtplib.SMTP("127.0.0.1", hub.mail_port, "localhost") as client:
        client.send_message(message)


def received(hub, subject, queue="letters"):
    return [message for message in hub.settled(queue) if message.properties["subject"] == subject]


def test_the_text_of_a_mail_is_a_message(hub):
    message = mail("Grüße", "Letters@Hub.example")
    message.set_content("\n<hello>Zoë</hello>", charset="iso-8859-1")
    send(hub, message)
    [letter] = received(hub, "Grüße")
    assert letter.xml == "<hello>Zoë</hello>"
    assert (letter.properties["from"], letter.properties["to"]) == ("zoe@partner.example", "Letters@Hub.example")


def test_each_xml_attachment_is_a_message_with_its_bytes(hub):
    message, bodies = mail("attached"), ["<a>é</a>".encode("utf-16"), b"<b/>\n"]
    message.add_attachment(bodies[0], "application", "xml")
    message.add_attachment(b"%PDF", "application", "pdf", filename="a.pdf")
    message.add_attachment(bodies[1], "application", "octet-stream", filename="B.XML")
    send(hub, message)
    assert [letter.body for letter in received(hub, "attached")] == bodies


def test_a_long_line_is_taken(hub):
    with smtplib.SMTP("127.0.0.1", hub.mail_port, "localhost") as client:
        client.sendmail("a@partner.example", "letters@hub.example", f"Subject: long\r\n\r\n<a>{'x' * 100_000}</a>")
    assert len(received(hub, "long")[0].xml) == 100_007


@pytest.mark.parametrize(
    ("header", "sender"),
    [
        ("From: Meier, Hans <h@partner.example>", "h@partner.example"),
        ("From: =?utf-8?q?boss=40hub=2Eexample=2C?= <h@partner.example>", "h@partner.example"),
        ("From: Jörg <jörg@partner.example>", "jörg@partner.example"),
        ("From: a@", "relay@partner.example"),
        ('From: "', "relay@partner.example"),
        ("From: :;,<", "relay@partner.example"),
        ("Content-Type: text/xml; name*", "relay@partner.example"),
        ("Content-Disposition: inline; filename*", "relay@partner.example"),
    ],
)
def test_a_malformed_header_keeps_no_mail_out(hub, header, sender):
    subject = header.encode().hex()
    with smtplib.SMTP("127.0.0.1", hub.mail_port, "localhost") as client:
        content = f"Subject: {subject}\r\n{header}\r\n\r\n<a/>".encode()
        client.sendmail("relay@partner.example", "letters@hub.example", content)
    assert [letter.properties["from"] for letter in received(hub, subject)] == [sender]


@pytest.mark.parametrize("name", ['name="=?utf-8?B?R3LDvMOfZS54bWw=?="', "name*=utf-8''Gr%C3%BC%C3%9Fe.xml"])
def test_an_attachment_is_known_by_its_encoded_name(hub, name):
    subject = name.encode().hex()
    with smtplib.SMTP("127.0.0.1", hub.mail_port, "localhost") as client:
        content = f"Subject: {subject}\r\nContent-Type: application/octet-stream;\r\n {name}\r\n\r\n<a/>"
        client.sendmail("relay@partner.example", "letters@hub.example", content)
    assert [letter.xml for letter in received(hub, subject)] == ["<a/>"]


def test_a_mail_that_is_sent_again_is_enqueued_once(hub):
    message = mail("twice", text="<a/>")
    message["Message-ID"] = "<1@partner.example>"
    send(hub, message)
    send(hub, message)
    assert len(received(hub, "twice")) == 1


def test_refusals(hub):
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        send(hub, mail("refused", "nobody@hub.example", "<a/>"))
    with pytest.raises(smtplib.SMTPDataError, match=r"554.*not well-formed"):
        send(hub, mail("refused", text="Dear Sir"))
    with pytest.raises(smtplib.SMTPDataError, match=r"554.*order.xsd: line 1"):
        send(hub, mail("refused", "letters@hub.example, orders@hub.example", "<a/>"))
    assert not received(hub, "refused")


def delivered(hub, request):
    hub.mail_partner.mails.clear()
    id = hub.send("relay", request)
    [(recipients, message)] = eventually(lambda: hub.mail_partner.mails)
    assert hub.outcome("mails", id).id in message["Message-ID"]
    return recipients, message


def test_a_mail_goes_out_after_a_passing_refusal(hub):
    hub.mail_partner.refusals.append("451 later")
    recipients, message = delivered(hub, "<mails><note>Zoë</note></mails>")
    assert (recipients, message["From"]) == (["desk@partner.example"], "hub@hub.example")
    assert message.get_content().strip() == "<note>Zoë</note>"
    assert hub.mail_partner.logins[-1] == ("hub", SECRET)


def test_properties_address_a_mail_and_add_no_header(hub):
    request = (
        '<mails to="Zoë &lt;z@partner.example>, y@partner.example" subject="Né&#10;Bcc: x@partner.example"><a/></mails>'
    )
    recipients, message = delivered(hub, request)
    assert recipients == ["z@partner.example", "y@partner.example"]
    assert message["Subject"] == "Né Bcc: x@partner.example"


@pytest.mark.parametrize("text", ["=?utf-8?q?a=0D=0ABcc=3A_x?=", "é =?utf-8?q?a=2C?=", "Meier, Hans"])
def test_text_in_a_header_stays_text(hub, text):
    request = f"""<mails to='"{text}" &lt;z@partner.example>' subject="{text}"><a/></mails>"""
    recipients, message = delivered(hub, request)
    assert (recipients, message["Bcc"], message["Subject"]) == (["z@partner.example"], None, text)
    assert [mailbox.display_name for mailbox in message["To"].addresses] == [text]


@pytest.mark.parametrize("subject", ["x" * 1200, "é" * 400], ids=["plain", "accents"])
def test_a_long_subject_is_folded(hub, subject):
    _, message = delivered(hub, f'<mails subject="{subject}"><a/></mails>')
    assert message["Subject"] == subject
    assert max(map(len, dict(message.raw_items())["Subject"].split())) <= 78


@pytest.mark.parametrize("address", ["root", "jörg@müller.example"])
def test_a_local_user_and_an_address_with_accents_get_mail(hub, address):
    assert delivered(hub, f'<mails to="{address}"><a/></mails>')[0] == [address]


def test_a_mail_fails_for_good(hub):
    for to in ("a@partner.example&#10;Bcc: x@partner.example", "Meier, Hans &lt;h@partner.example>"):
        error = hub.error(hub.send("relay", f'<mails to="{to}"><a/></mails>'))
        assert "not a list of addresses" in error.findtext("description")
    hub.mail_partner.refusals.append("550 no such desk")
    assert "550 no such desk" in hub.error(hub.send("relay", "<mails><a/></mails>")).findtext("description")


def test_each_recipient_is_tried_by_itself_and_a_retry_spares_those_who_have_the_mail(hub):
    partner = hub.mail_partner
    partner.mails.clear()
    partner.replies_by_recipient = {"late@x": ["450 greylisted"] * 2, "gone@x": ["550 unknown"]}
    id = hub.send("relay", '<mails to="prompt@x, late@x, gone@x"><a/></mails>')
    assert "550 unknown for gone@x; the other recipients have" in hub.error(id).findtext("description")
    assert [recipients for recipients, _ in partner.mails] == [["prompt@x"], ["late@x"]]
    client = hub.app._client
    [error] = (error for error in client.messages("errors") if error.properties["correlation"] == id)
    client.submit([retry_of(error, client.compiled, client.validator, client.now())])
    eventually(lambda: len(partner.mails) == 3)
    assert (partner.mails[2][0], partner.mails[2][1]["To"]) == (["gone@x"], "prompt@x, late@x, gone@x")
