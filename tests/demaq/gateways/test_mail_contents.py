"""Nothing of a mail vanishes, and no mail takes more than its share."""

import asyncio
import smtplib
import socket
import ssl
import subprocess
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from lxml import etree

from demaq.gateways.core.ingress import Ingress
from demaq.gateways.smtp import server as smtp
from demaq.gateways.smtp import session as smtp_session
from demaq.tools.broker import free_port, is_listening
from tests.demaq.gateways.running import embedded
from tests.demaq.gateways.test_commands import serving
from tests.demaq.gateways.test_smtp import mail, received, send
from tests.support.requirements import require_program
from tests.support.waiting import eventually

SENDER = "a@partner.example"


@contextmanager
def mail_server(folder):
    port = free_port()
    (folder / "app.dq").write_text(f"""
        declare option qs:max-message-bytes "300000";
        create queue letters kind incoming mode persistent interface "smtp" port {port};
    """)
    with embedded(folder / "app.dq", folder / "data") as running:
        running.mail_port = port
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mail_server(tmp_path_factory.mktemp("mail")) as running:
        yield running


def connect(server):
    return smtplib.SMTP("127.0.0.1", server.mail_port, "localhost")


def send_raw(server, content, to="b@hub.example", sender=SENDER):
    with connect(server) as client:
        client.sendmail(sender, to, content)


def errors(hub, subject):
    found = (etree.fromstring(error.body) for error in hub.settled("errors"))
    return [error for error in found if f'subject "{subject}"' in error.findtext("description")]


def kept(error):
    return b64decode(error.findtext("message"))


def test_each_recipient_gets_a_message_once(server):
    content = b"Message-ID: <1@partner.example>\r\nSubject: many\r\n\r\n<price/>"
    for to in (["north@x"], ["south@x"], ["east@x", "west@x", "East@x"], ["west@x", "north@x"]):
        send_raw(server, content, to)
    assert [letter.properties["to"] for letter in received(server, "many")] == [
        "north@x",
        "south@x",
        "east@x",
        "west@x",
    ]


def test_other_attachments_are_kept_by_name_and_once(hub):
    message, forwarded = mail("others"), mail("Grüße", text="Forwarded words.")
    message["Message-ID"] = "<others@partner.example>"
    message.add_alternative("<p>See the attachment.</p>", "html")
    message.add_attachment(b"<Invoice/>", "application", "xml", filename="1.xml")
    message.add_attachment(b"PK\x03\xff", "application", "zip", filename="übrige.zip")
    message.add_attachment(b"1;2", "text", "plain", filename="lines.txt")
    message.add_attachment(b"\x89PNG", "image", "png", disposition="inline")
    message.add_attachment(forwarded, filename="earlier.eml")
    send(hub, message)
    send(hub, message)
    assert [letter.xml for letter in received(hub, "others")] == ["<Invoice/>"]
    found = {error.findtext("description").partition(" is no message")[0]: error for error in errors(hub, "others")}
    assert len(errors(hub, "others")) == 4
    assert {(error.get("code"), error.get("queue")) for error in found.values()} == {("DQGW0005", "letters")}
    assert b"Forwarded words." in kept(found.pop("the attachment earlier.eml"))
    assert {name.removeprefix("the attachment "): kept(error) for name, error in found.items()} == {
        "übrige.zip": b"PK\x03\xff",
        "lines.txt": b"1;2",
        "unnamed image/png": b"\x89PNG",
    }


def test_a_second_text_is_kept_and_xml_in_a_forwarded_mail_is_a_message(server):
    texts, forwarding, inner = mail("texts", text="<one/>"), mail("forwarding"), mail("inner")
    texts.add_attachment("<two/", disposition="inline")
    inner.add_attachment(b"<order/>", "application", "xml")
    forwarding.add_attachment(inner)
    send(server, texts)
    send(server, forwarding)
    assert [letter.xml for letter in received(server, "texts")] == ["<one/>"]
    assert [kept(error).strip() for error in errors(server, "texts")] == [b"<two/"]
    assert [letter.xml for letter in received(server, "forwarding")] == ["<order/>"]


@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_a_mail_without_a_message_is_told_its_attachments(server, subtype):
    message, names = mail("none"), [f"invoice-{n}.xml.p7m" for n in range(60)]
    message.set_content("See the attachment.", subtype)
    for name in names:
        message.add_attachment(b"0", "application", "pkcs7-mime", filename=name)
    with pytest.raises(smtplib.SMTPDataError) as refusal:
        send(server, message)
    assert refusal.value.smtp_code == 554
    assert [name for name in names if name not in refusal.value.smtp_error.decode()] == []
    assert not errors(server, "none")


def test_an_attachment_that_no_error_can_hold_refuses_the_mail(server):
    message = mail("bulky", text="<a/>")
    message.add_attachment(bytes(1_100_000), "application", "pdf", filename="scan.pdf")
    with pytest.raises(smtplib.SMTPDataError, match=r"552.*scan.pdf.*too large to keep"):
        send(server, message)
    assert not received(server, "bulky")


@pytest.mark.parametrize(("sender", "kind"), [("", "mixed"), ("MAILER-DAEMON@x", "mixed"), (SENDER, "report")])
def test_a_bounce_is_an_error_that_holds_it(hub, sender, kind):
    subject = f"bounce {sender} {kind}"
    bounce = (
        f"Subject: {subject}\r\nContent-Type: multipart/{kind}; boundary=B\r\n\r\n"
        "--B\r\nContent-Type: message/rfc822\r\n\r\nContent-Type: text/xml\r\n\r\n<order/>\r\n--B--\r\n"
    ).encode()
    send_raw(hub, bounce, "letters@hub.example", sender)
    assert [(error.get("code"), kept(error)) for error in errors(hub, subject)] == [("DQGW0006", bounce)]
    assert not received(hub, subject)


def test_a_bounce_is_known_by_its_author_if_a_relay_has_changed_its_sender(server):
    bounce = b"From: Mail System <Mailer-Daemon@partner.example>\r\nSubject: relayed\r\n\r\n<order/>\r\n"
    send_raw(server, bounce)
    assert [(error.get("code"), kept(error)) for error in errors(server, "relayed")] == [("DQGW0006", bounce)]
    assert not received(server, "relayed")


def test_a_wrong_label_is_refused_and_none_is_no_obstacle(server):
    body = '<?xml version="1.0" encoding="UTF-8"?><name>Müller</name>'.encode()
    with pytest.raises(smtplib.SMTPDataError, match=r"554.*iso-8859-1.*UTF-8"):
        send_raw(server, b"Subject: label\r\nContent-Type: text/xml; charset=iso-8859-1\r\n\r\n" + body)
    send_raw(server, b"Subject: label\r\nContent-Type: text/xml; charset=unknown-8bit\r\n\r\n" + body)
    assert [letter.xml for letter in received(server, "label")] == ["<name>Müller</name>"]


@pytest.mark.parametrize("padding", [0, *range(65_508, 65_520)])
def test_dots_and_line_ends_arrive_as_they_were_sent(server, padding):
    body = b"<a>%b.\r\n.\r\n..\r\n.x\r\n</a>\r\n" % (b"y" * padding)
    send_raw(server, b"Subject: dots %d\r\n\r\n%b" % (padding, body))
    assert [letter.body for letter in received(server, f"dots {padding}")] == [body]


MULTIPART = b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n"
EXCESSES = {
    "552.*header Subject": b"Subject:" + b" =?utf-8?q?a?= x\r\n" * 7000 + b"\r\n<a/>",
    "552.*headers have more": b"X: y\r\n" * 200_000 + b"\r\n<a/>",
    "552.*MIME parts": MULTIPART % (0, 0) + b"\r\n--0\r\n" * 3000,
    "554.*nested deeper": b"".join(MULTIPART % (n, n) for n in range(2000)),
    "552.*lines": b"\r\n<a/>" + b"\n" * 1_100_000,
    "552.*the mail has": b"\r\n<a>%b</a>" % (b"x" * 2_000_000),
    "552.*fewer at a time": MULTIPART % (0, 0) + b"Content-Type: text/xml\r\n\r\n<a/>\r\n--0\r\n" * 101,
    "554.*header is malformed": b"Content-Type: text/xml; name*=x; name*0=y\r\n\r\n<a/>",
    "554.*not well-formed": b"",
}


@pytest.mark.parametrize("reply", EXCESSES)
def test_a_mail_beyond_a_limit_is_refused_and_the_next_is_taken(server, reply):
    with connect(server) as client:
        client.helo()
        client.mail(SENDER)
        for number in range(100):
            client.rcpt(f"{number}@hub.example")
        with pytest.raises(smtplib.SMTPDataError, match=reply):
            raise smtplib.SMTPDataError(*client.data(EXCESSES[reply]))
        assert client.sendmail(SENDER, "b@hub.example", b"From: " + b"(" * 5000 + b"\r\n\r\n<a/>") == {}


def begin_mail(server):
    client = connect(server)
    client.helo()
    client.mail(SENDER)
    client.rcpt("b@hub.example")
    return client


def test_mails_that_arrive_at_once_share_a_limit(tmp_path, monkeypatch):
    def is_deferred():
        with begin_mail(server) as client:
            return client.data(b"\r\n<a/>" + b" " * 1_000_000)[0] == 452

    def is_deferred_beside_two_others():
        """If it overtakes one of them, that one loses its room instead, so each try has two new ones."""
        with ExitStack() as stack:
            for _ in range(2):
                client = begin_mail(server)
                stack.callback(client.close)
                client.docmd("DATA")
                client.send(b"x" * 1_900_000)
            time.sleep(0.3)  # Usually enough for the server to have read them.
            return is_deferred()

    monkeypatch.setattr(smtp_session, "MAX_ARRIVING_BYTES", 0)
    with mail_server(tmp_path) as server:
        eventually(is_deferred_beside_two_others)
        eventually(lambda: not is_deferred())


def test_silent_connections_give_way_and_mails_under_way_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(smtp_session, "MAX_CONNECTIONS", 2)
    with mail_server(tmp_path) as server, begin_mail(server) as first:
        silent = connect(server)
        with begin_mail(server) as second:
            assert silent.getreply()[0] == 421
            silent.close()
            with pytest.raises(smtplib.SMTPConnectError, match="421"):
                connect(server)
            assert [client.data(b"\r\n<a/>")[0] for client in (first, second)] == [250, 250]


def test_an_idle_connection_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(smtp_session, "IDLE_SECONDS", 0.2)
    with mail_server(tmp_path) as server, socket.create_connection(("127.0.0.1", server.mail_port), 60) as idle:
        assert idle.makefile("rb").readlines()[-1].startswith(b"421 the connection has timed out")


def test_a_mail_arrives_over_starttls(tmp_path):
    require_program("openssl")
    app, pem, port = tmp_path / "app.dq", tmp_path / "both.pem", free_port()
    app.write_text(f"""
        declare variable $token external;
        create queue letters kind incoming mode persistent interface "smtp" port {port};
    """)
    request = ["-x509", "-nodes", "-subj", "/CN=mail", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", *request, "-newkey", "rsa", "-out", pem, "-keyout", pem], check=True)
    with serving("run", app, "--tls-cert", pem, "--tls-key", pem):
        eventually(lambda: is_listening(port))
        with smtplib.SMTP("127.0.0.1", port, "localhost") as client:
            client.starttls(context=ssl.create_default_context(cafile=pem))
            assert client.sendmail(SENDER, "b@hub.example", b"\r\n<a>%b</a>" % (b"x" * 500_000)) == {}


def test_mails_whose_messages_are_large_together_are_stored_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(smtp, "STORING_BYTES", 10_000)
    admit, under_way, most = Ingress.admit, [], []

    async def admit_slowly(ingress, messages):
        under_way.append(messages)
        most.append(len(under_way))
        await asyncio.sleep(0.05)
        await admit(ingress, messages)
        under_way.pop()

    monkeypatch.setattr(Ingress, "admit", admit_slowly)
    recipients = [f"desk{number}@hub.example" for number in range(10)]
    with mail_server(tmp_path) as server, ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: send_raw(server, f"\r\n<a>{'x' * 900}</a>", recipients), range(4)))
        assert len(server.settled("letters")) == 40
    assert most == [1] * 4
