"""The options `tls` and `ca` of outgoing mail. A server on loopback stands in for another machine."""

import asyncio
import ssl
from contextlib import contextmanager

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from demaq.gateways.core.sink import Rejected, RetriableError
from demaq.gateways.smtp import relay
from demaq.tools.broker import free_port
from tests.demaq.gateways.running import embedded
from tests.support.waiting import eventually
from topology.interfaces.options.mail import SmtpOutOptions


class TlsServer:
    def __init__(self):
        self.port, self.seen = free_port(), []
        """Each login and each mail, with whether it came over TLS."""

    def log_in(self, server, *_):
        self.seen.append(("login", server.transport.get_extra_info("ssl_object") is not None))
        return AuthResult(success=True)

    async def handle_DATA(self, server, *_):
        self.seen.append(("mail", server.transport.get_extra_info("ssl_object") is not None))
        return "250 OK"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@contextmanager
def listening(authority, kind, name="127.0.0.1"):
    server, context = TlsServer(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    tls = {"starttls": {"tls_context": context}, "implicit": {"ssl_context": context}, "plain": {}}[kind]
    controller = Controller(
        server, "127.0.0.1", server.port, authenticator=server.log_in, auth_require_tls=False, ready_timeout=60, **tls
    )
    controller.start()
    try:
        yield server
    finally:
        controller.stop()


ENCRYPTED, CLEAR = [("login", True), ("mail", True)], [("login", False), ("mail", False)]
UNTRUSTED = RetriableError, "TLS failed: unable to get local issuer.*as `ca`"


@pytest.mark.parametrize(
    ("tls", "place", "kind", "certificate", "expected"),
    [
        ("auto", "local", "starttls", "untrusted", ENCRYPTED),
        ("auto", "local", "implicit", "untrusted", ENCRYPTED),
        ("auto", "local", "plain", "untrusted", CLEAR),
        ("auto", "remote", "starttls", "trusted", ENCRYPTED),
        ("auto", "remote", "starttls", "untrusted", UNTRUSTED),
        ("auto", "remote", "implicit", "untrusted", UNTRUSTED),
        ("auto", "remote", "starttls", "misnamed", (RetriableError, "mismatch.*as `host`")),
        ("auto", "remote", "plain", "trusted", (Rejected, 'no STARTTLS, but a password.*tls "off"')),
        ("required", "local", "starttls", "untrusted", UNTRUSTED),
        ("required", "local", "implicit", "trusted", ENCRYPTED),
        ("required", "local", "plain", "trusted", (Rejected, 'no STARTTLS, but `tls "required"`')),
        ("off", "remote", "starttls", "untrusted", CLEAR),
    ],
)
def test_a_password_and_a_mail_travel_as_the_option_says(
    authority, monkeypatch, tls, place, kind, certificate, expected
):
    verifying = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificate != "untrusted":
        authority.configure_trust(verifying)
    with listening(authority, kind, "other.example" if certificate == "misnamed" else "127.0.0.1") as server:
        if place == "remote":
            monkeypatch.setattr(relay, "is_loopback", lambda _: False)
        if kind == "implicit":
            monkeypatch.setattr(relay, "IMPLICIT_TLS_PORT", server.port)
        options = SmtpOutOptions(host="127.0.0.1", port=server.port, user="hub", password="sesame", tls=tls)
        sending = relay.Relay(options, verifying).send("a@hub.example", ["b@partner.example"], b"\r\nHello")
        if isinstance(expected, list):
            assert (asyncio.run(sending), server.seen) == ({}, expected)
        else:
            with pytest.raises(expected[0], match=expected[1]):
                asyncio.run(sending)
            assert not server.seen


def test_a_busy_server_is_not_taken_for_one_without_tls(authority, monkeypatch):
    async def busy(self, server, session, envelope, hostname, responses):
        return ["451 try again"]

    monkeypatch.setattr(TlsServer, "handle_EHLO", busy, raising=False)
    with listening(authority, "starttls") as server:
        options = SmtpOutOptions(host="127.0.0.1", port=server.port)
        with pytest.raises(RetriableError, match="451"):
            asyncio.run(relay.Relay(options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).send("a@x", ["b@x"], b"\r\nHi"))
        assert not server.seen


def test_ca_names_a_file_and_no_property_turns_tls_off(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with listening(authority, "starttls") as server:
        (tmp_path / "app.dq").write_text(f"""
            create queue in kind incoming mode transient;
            create queue out kind outgoing mode transient
              interface "smtp" host "127.0.0.1" port {server.port} to "b@partner.example" tls "required" ca "ca.pem";
            create rule pass for in enqueue message . into out with tls value "off" with user value "eve";
        """)
        with embedded(tmp_path / "app.dq", tmp_path / "data") as running:
            running.send("in", "<a/>")
            assert eventually(lambda: server.seen) == [("mail", True)]
