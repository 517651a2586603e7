"""Mandatory header blocks, and WS-Security."""

import logging
from base64 import b64decode, b64encode
from hashlib import sha1
from html import escape

import pytest
from lxml import etree

from dqlang.errors import XQueryError
from tests.demaq.gateways.soap.calling import (
    PASSWORD,
    WSSE,
    answer,
    ask,
    fault_codes,
    relay,
    secured,
    stored,
    timestamp,
    token,
)
from tests.demaq.gateways.test_soap import S11, S12, envelope
from tests.support.waiting import eventually
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

BASIC = "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode()
SIGNATURE = '<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"/>'


def sent(desk, queue, header=""):
    relay(desk, queue, "<a/>", header)
    return eventually(lambda: desk.partner.requests)[0]


@pytest.mark.parametrize(
    ("namespace", "name", "status"),
    [
        ("urn:any", "Session", 202),
        ("", "Session", 202),
        ("urn:a,b", "One", 202),
        ("urn:c", "Two", 202),
        ("", "Two", 500),
    ],
)
def test_understands_names_the_mandatory_blocks_that_pass(desk, namespace, name, status):
    assert ask(desk, "/locked", "<a/>", f'<{name} xmlns="{namespace}" e:mustUnderstand="1"/>').status == status


@pytest.mark.parametrize(
    ("options", "words"),
    [('understands "p:Lock"', "prefix p"), ('understands "a/b"', "takes names"), ('login "token"', "needs the option")],
)
def test_bad_options_are_reported(tmp_path, options, words):
    file = tmp_path / "a.dq"
    file.write_text(f'create queue q kind outgoing mode persistent interface "soap" url "https://a.example" {options};')
    with pytest.raises(XQueryError, match=words):
        compiled = CompiledApplication(load_application(file))
        compiled.options(compiled.application.queues["q"])


def test_an_answers_mandatory_blocks_count_only_with_understands(desk):
    lock, session = (answer("<ok/>", f'<{name} e:mustUnderstand="1"/>') for name in ("Lock", "Session"))
    assert desk.outcome("answers", relay(desk, "plain", "<a/>", answers=[lock])).xml == "<ok/>"
    assert desk.outcome("answers", relay(desk, "addressed", "<a/>", answers=[session])).xml == "<ok/>"
    error = desk.error(relay(desk, "addressed", "<a/>", answers=[lock]))
    assert "Lock must be understood" in error.findtext("description")


@pytest.mark.parametrize(
    ("header", "status", "subcode"),
    [
        (secured(token("bob")), 401, "FailedAuthentication"),
        (secured(token(password="")), 401, "FailedAuthentication"),
        (secured(token(), token("bob")), 401, "InvalidSecurity"),
        (secured(token(), timestamp("2001-01-01T00:00:00Z", "2001-01-01T00:05:00.1234567Z")), 400, "MessageExpired"),
        (secured(token(), timestamp("2999-01-01T00:00:00", "9999-12-31T23:59:59-14:00")), 400, "InvalidSecurity"),
        (secured(token(), timestamp("today", "tomorrow")), 400, "InvalidSecurity"),
    ],
)
def test_a_bad_security_block_gets_the_standards_fault(desk, header, status, subcode):
    response = ask(desk, "/named", "<a/>", header, S12)
    assert (response.status, fault_codes(response)) == (status, [f"{{{S12}}}Sender", f"{{{WSSE}}}{subcode}"])


def test_a_body_without_a_token_is_challenged_whatever_it_is(desk):
    responses = [desk.post("/named", body) for body in ("", "<a/>", envelope(S11, "<a>", secured(token())))]
    assert [response.status for response in responses] == [401, 401, 400]
    assert "Basic" in responses[0].headers["WWW-Authenticate"]


def test_a_token_for_another_actor_names_nobody(desk):
    assert ask(desk, "/named", "<a/>", secured(token(), attributes='e:actor="urn:proxy"')).status == 401


def test_a_token_beside_basic_must_name_the_same_caller(desk):
    statuses = [
        ask(desk, "/named", "<a/>", secured(token(name)), Authorization=BASIC).status for name in ("ann", "bob")
    ]
    assert statuses == [200, 401]


def test_a_signature_is_understood_only_if_the_rules_say_so(desk):
    header = secured(token(), SIGNATURE)
    assert fault_codes(ask(desk, "/named", "<a/>", header)) == [f"{{{S11}}}MustUnderstand"]
    kept = stored(desk, "locked", ask(desk, "/locked", "<a/>", header)).properties["soap-header"]
    assert ("Signature" in kept, "UsernameToken" in kept) == (True, False)


def test_an_unverified_name_still_tells_repeats_apart(desk):
    tokens = [token(name, rest=f"<o:Nonce>{nonce}</o:Nonce>") for nonce, name in enumerate(["ann", "ann", "bob"])]
    responses = [ask(desk, "/open", "<mine/>", secured(each), **{"Idempotency-Key": "users"}) for each in tokens]
    assert [response.status for response in responses] == [200, 200, 422]


def test_no_token_is_stored_logged_or_repeated(desk, caplog):
    caplog.set_level(logging.DEBUG, "demaq")
    secret = token(password="tr0ubad0ur")
    responses = [
        ask(desk, "/open", "<a/>", secured(secret), **{"Idempotency-Key": "secret"}),
        ask(desk, "/open", "<a/>", secured(secret, attributes='e:actor="urn:proxy"')),
        ask(desk, "/open", "<a/>", secured(secret).replace(WSSE, "http://schemas.xmlsoap.org/ws/2002/07/secext")),
        ask(desk, "/named", "<a/>", secured(secret)),
        ask(desk, "/checked", "<a/>", secured(secret)),
        ask(desk, "/open", "<a/>", secured(secret.replace("tr0ubad0ur", "a&amp;&tr0ubad0ur;"))),
        ask(desk, "/open", "<a/>", secured(secret.replace("tr0ubad0ur", "a<tr0ubad0ur>"))),
    ]
    assert [response.status for response in responses] == [200, 200, 200, 401, 400, 400, 400]
    assert b"line 1" in responses[-1].body
    messages = [message for queue in ("open", "replies", "errors") for message in desk.settled(queue)]
    seen = [
        caplog.text,
        *(str(each.body) for each in responses),
        *(f"{each.xml}{each.properties}" for each in messages),
    ]
    assert "tr0ubad0ur" not in "".join(seen)


_MISLAID = token(password="m1slaid")


@pytest.mark.parametrize(
    ("body", "header", "status"),
    [
        ("<a/>", secured(_MISLAID, attributes="").replace("http://docs", "https://docs"), 200),
        ("<a/>", secured(_MISLAID.replace("o:", ""), attributes=""), 200),
        ("<a/>", secured(_MISLAID.replace("UsernameToken", "UserNameToken"), attributes=""), 200),
        ("<a/>", secured("<o:Password>m1slaid</o:Password>", attributes=""), 200),
        ("<a/>", f"<!--{_MISLAID}-->", 200),
        ("<a/>", escape(secured(_MISLAID)) + "<trace/>", 200),
        ("<a/>", secured("<o:Password>a<m1slaid></o:Password>"), 400),
        (secured(_MISLAID) + "<a/>", "", 400),
        (envelope(S11, "<a/>", secured(_MISLAID)), "", 400),
    ],
    ids=["namespace", "unqualified", "name", "no token", "comment", "escaped", "malformed", "Body", "inner envelope"],
)
def test_the_password_of_a_mistaken_token_is_not_stored(desk, body, header, status):
    response = ask(desk, "/open", body, header)
    assert (response.status, b"m1slaid" in response.body) == (status, False)
    if status == 200:
        assert "m1slaid" not in str(stored(desk, "open", response).properties)


def test_an_applications_own_password_is_data(desk):
    own = '<Security xmlns="urn:app"><UsernameToken><Password>mine</Password></UsernameToken></Security>'
    message = stored(desk, "open", ask(desk, "/open", own, own))
    assert (message.xml, own in message.properties["soap-header"]) == (own, True)


def test_a_login_goes_as_basic_and_as_a_token_unless_one_is_chosen(desk):
    both, basic = sent(desk, "both"), sent(desk, "basic")
    assert (both.headers["Authorization"], both.root.findtext(".//{*}Password")) == (BASIC, PASSWORD)
    assert not both.root.find(".//{*}Security").attrib
    assert (basic.headers["Authorization"], basic.root.find(".//{*}Security")) == (BASIC, None)


def test_a_digest_goes_without_the_password(desk):
    request = sent(desk, "digest")
    nonce, created, digest = (request.root.findtext(f".//{{*}}{name}") for name in ("Nonce", "Created", "Password"))
    assert b64decode(digest) == sha1(b64decode(nonce) + (created + PASSWORD).encode()).digest()
    assert request.headers["Authorization"] is None


@pytest.mark.parametrize(("own", "rest"), [("", []), (token("bob") + SIGNATURE, ["Signature"])])
def test_the_token_joins_a_rules_security_block(desk, own, rest):
    header = sent(desk, "both", "<trace/>" + secured(own, attributes="")).root[0]
    assert [etree.QName(child).localname for child in header] == ["trace", "Security"]
    assert [etree.QName(child).localname for child in header[1]] == ["UsernameToken", *rest]
    assert header.findtext(".//{*}Username") == "ann"


def test_a_token_that_a_partner_repeats_is_not_stored(desk):
    echo = secured(token(password="d1gest="), attributes="")
    answers = [answer(f"<got>{echo}<text>{escape(echo)}</text><is>{escape(PASSWORD)}</is></got>", echo)]
    message = desk.outcome("answers", relay(desk, "both", "<a/>", answers=answers))
    errors = [
        desk.error(relay(desk, "digest", "<a/>", answers=[(400, text.encode())])).findtext("description")
        for text in (echo[echo.index("<o:Password") :], escape(echo[echo.index("<o:Password") :]))
    ]
    assert all("***" in text for text in (message.xml, *errors))
    assert not [word for word in ("d1gest", "horse") if word in f"{message.xml}{message.properties}{errors}"]
