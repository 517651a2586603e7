"""The message that a Body becomes, and the Body that a message becomes."""

import pytest
from lxml import etree

from dqlang.errors import InvalidMessage
from tests.demaq.gateways.soap.calling import answer, ask, fault_codes, forward, relay, stored
from tests.demaq.gateways.test_soap import S11, S12, XSI, both_versions, envelope
from topology.messages import soap

MULTI_REF = '<get><id href="#a"/></get><multiRef id="a">7</multiRef>'
DSIG = "http://www.w3.org/2000/09/xmldsig#"
DOCUMENTS = [
    '<Invoice xmlns="urn:i"><ID>1</ID></Invoice>',
    "<a>\r\n<!-- e:x <b> --><?p e:y?>&#13;<b c='&#9;&gt;'/></a>",
    f'<i:a xmlns:i="urn:i" xmlns:unused="urn:u" xmlns:e="{S11}" xmlns:soap="{S11}"><b/></i:a>',
    f'<a><b xmlns:t="urn:t" xmlns:xsi="{XSI}" xsi:type="t:price"/><t:c xmlns:t="urn:other"/></a>',
    '<a id="urn:cen.eu:en16931" b=" xmlns:t=" c="d">see e:mail at 12:30, cat:dog</a>',
    f'<?xml-stylesheet href="a.xsl"?><!--c--><a><Signature xmlns="{DSIG}"/></a><!--d-->',
    f'<a id="urn:x">see t:note<b><Signature xmlns="{DSIG}"><Reference URI=""/></Signature></b></a>',
]
NAMESPACES = f'xmlns:t="urn:t" xmlns:urn="urn:soapui" xmlns:xsi="{XSI}"'


def canonical(document):
    return etree.tostring(etree.fromstring(document).getroottree(), method="c14n")


@pytest.mark.parametrize("document", DOCUMENTS)
def test_a_request_and_its_reply_keep_the_canonical_form(desk, document):
    response = desk.post("/open", envelope(S11, f"\n{document}\n", namespaces=NAMESPACES))
    assert canonical(stored(desk, "open", response).body) == canonical(document)
    in_place = response.root.find("{*}Body/*")
    assert canonical(etree.tostring(in_place)) == canonical(etree.tostring(etree.fromstring(document)))


@pytest.mark.parametrize("document", DOCUMENTS)
def test_a_call_to_another_gateway_and_its_answer_keep_the_canonical_form(desk, document):
    forward(desk, "/open")
    assert canonical(desk.outcome("answers", relay(desk, "plain", document, answers=())).body) == canonical(document)


@pytest.mark.parametrize(
    ("payload", "kept"),
    [
        ('<p:a xmlns:p="urn:p" xsi:type="t:price"/>', {"xsi", "t"}),
        ('<p:a xmlns:p="urn:p" xsi:type="price"/>', {"xsi", None}),
        ('<p:a xmlns:p="urn:p"><p:b xmlns:t="urn:o"/>/child::t:a[1]</p:a>', {"t"}),
        ('<p:a xmlns:p="urn:p"><p:b xmlns=""><c/></p:b><p:c> e:Client </p:c></p:a>', {"e"}),
        ('<p:a xmlns:p="urn:p"><b/><p:InclusiveNamespaces PrefixList="e"/></p:a>', {None, "e"}),
        (f'<p:a xmlns:p="urn:p" xsi:type="t:price">urn:x<Signature xmlns="{DSIG}"/></p:a>', {"xsi", "t"}),
    ],
)
def test_a_payload_keeps_the_envelopes_namespaces_that_it_uses(payload, kept):
    opened = soap.open_envelope(envelope(S11, payload, namespaces=f'{NAMESPACES} xmlns="urn:d"').encode())
    assert etree.fromstring(opened.message()).nsmap.keys() == {"p", *kept}


def test_an_instruction_around_an_unsigned_message_is_not_sent():
    assert soap.body_for(soap.SOAP_11, etree.fromstring("<?p?><a/>")) == b'<Body><a xmlns=""/></Body>'


def test_an_envelope_has_a_limit_on_namespaces():
    many = " ".join(f'xmlns:p{number}="urn:p"' for number in range(soap.MAX_NAMESPACES))
    with pytest.raises(InvalidMessage, match="more than 1,000 namespaces"):
        soap.open_envelope(envelope(S11, "<a/>", namespaces=many).encode())


@both_versions
@pytest.mark.parametrize(("body", "tags"), [("", []), (MULTI_REF, ["get", "multiRef"])])
def test_a_body_without_exactly_one_child_is_the_message(desk, version, body, tags):
    response = ask(desk, "/open", body, version=version)
    for root in (etree.fromstring(stored(desk, "open", response).body), response.root[0]):
        assert (root.tag, [child.tag for child in root]) == (f"{{{version}}}Body", tags)


@pytest.mark.parametrize(("body", "tags"), [("", []), (MULTI_REF, ["get", "multiRef"])])
def test_a_rule_sends_a_body_of_either_version_and_gets_one_back(desk, body, tags):
    message = f'<s:Body xmlns:s="{S12}" s:encodingStyle="urn:e">{body}</s:Body>'
    got = desk.outcome("answers", relay(desk, "plain", message, answers=[answer(body)]))
    sent = desk.partner.requests[0].root[0]
    for root in (sent, etree.fromstring(got.body)):
        assert (root.tag, [child.tag for child in root]) == (f"{{{S11}}}Body", tags)
    assert sent.get(f"{{{S11}}}encodingStyle") == "urn:e"


def test_a_fault_with_siblings_is_still_a_fault(desk):
    body = "<e:Fault><faultcode>e:Client</faultcode><faultstring>no</faultstring></e:Fault><multiRef/>"
    passed_on = ask(desk, "/open", body)
    assert (passed_on.status, fault_codes(passed_on), len(passed_on.root[0])) == (500, [f"{{{S11}}}Client"], 2)
    desk.partner.plays(answer(body, status=500))
    assert ask(desk, "/through", "<a/>").root.find(".//error").get("code") == "DQGW0011"


@pytest.mark.parametrize(
    ("code", "subcodes"), [("t:NoStock", ["{urn:t}NoStock"]), ("t:no stock", []), ("undeclared:a", []), ("Server", [])]
)
def test_a_translated_fault_keeps_its_own_code_and_its_detail(desk, code, subcodes):
    fault = f'<s:Fault xmlns:s="{S11}" {NAMESPACES}><faultcode>{code}</faultcode><detail>a &lt; b</detail></s:Fault>'
    response = ask(desk, "/open", fault, version=S12)
    assert fault_codes(response) == [f"{{{S12}}}Receiver", *subcodes]
    assert response.root.findtext(".//{*}Detail") == "a < b"


@pytest.mark.parametrize(
    ("parts", "status"),
    [
        ("<e:Body><a/></e:Body><e:Body><b/></e:Body>", 400),
        ("<e:Header><a/></e:Header><e:Header><b/></e:Header><e:Body/>", 400),
        ('<e:Header/><e:Header><b e:mustUnderstand="1"/></e:Header><e:Body/>', 500),
    ],
)
def test_a_second_body_or_header_is_not_ignored(desk, parts, status):
    assert desk.post("/drops", f'<e:Envelope xmlns:e="{S11}">{parts}</e:Envelope>').status == status


def test_a_schema_takes_such_a_body_only_if_it_declares_it(desk):
    good, bad = "<count>1</count><count>2</count>", "<count>1</count><count>x</count>"
    statuses = [ask(desk, path, body).status for path in ("/checked", "/batches") for body in ("", good, bad)]
    assert statuses == [400, 400, 400, 202, 202, 400]
