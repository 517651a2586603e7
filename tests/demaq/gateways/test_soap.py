import pytest
import requests
import zeep
from lxml import etree

from tests.demaq.gateways.running import SECRET, embedded
from tests.support.requirements import ROOT

S11, S12 = "http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"
TYPES = {S11: "text/xml", S12: "application/soap+xml"}
BOOKSHOP = ROOT / "examples" / "bookshop-soap" / "bookshop-soap.dq"
XSI = "http://www.w3.org/2001/XMLSchema-instance"
FAULTS = {
    S11: "<e:Fault><faultcode>e:{}</faultcode><faultstring>no</faultstring><detail><why/></detail></e:Fault>",
    S12: '<e:Fault><e:Code><e:Value>e:{}</e:Value></e:Code><e:Reason><e:Text xml:lang="en">no</e:Text></e:Reason>'
    "<e:Detail><why/></e:Detail></e:Fault>",
}

both_versions = pytest.mark.parametrize("version", [S11, S12], ids=["1.1", "1.2"])


def envelope(version, body, header="", namespaces=""):
    header = header and f"<e:Header>{header}</e:Header>"
    return f'<e:Envelope xmlns:e="{version}" {namespaces}>{header}<e:Body>{body}</e:Body></e:Envelope>'


def call(hub, version, body, path="/calls", **headers):
    return hub.post(path, body, {"Content-Type": TYPES[version], **headers})


def fault_code(response, version):
    """The local name, once the prefix has been seen to stand for the version's namespace."""
    fault = response.root.find(f"{{{version}}}Body/{{{version}}}Fault")
    code = fault.find("faultcode" if version == S11 else f"{{{S12}}}Code/{{{S12}}}Value")
    prefix, _, local = code.text.partition(":")
    assert code.nsmap[prefix] == version
    assert response.headers.get_content_type() == TYPES[version]
    return local


def zeep_client(url, **headers):
    session = requests.Session()
    session.headers.update(headers)
    transport = zeep.Transport(session=session)
    session.trust_env = False
    return zeep.Client(url, transport=transport)


def test_zeep_uses_the_bookshop(tmp_path):
    with embedded(BOOKSHOP, tmp_path) as running:
        shop = zeep_client(f"http://127.0.0.1:{running.port}/bookshop?wsdl").service
        created = shop.newCustomer(
            ref="1",
            customer="heron",
            name="Héron Books",
            email="a@heron.example",
            address={"street": "1 Quay", "country": "IE"},
            payment={"method": "card", "number": "4111111111111111"},
        )
        assert created.customer == "heron"
        assert shop.orderStatus(ref="2", customer="heron").name == "Héron Books"
        with pytest.raises(zeep.exceptions.Fault, match="unknown customer"):
            shop.orderStatus(ref="3", customer="nobody")


def test_zeep_follows_imports_and_calls_one_way(hub):
    client = zeep_client(f"http://127.0.0.1:{hub.port}/orders?wsdl", Authorization=f"Bearer {SECRET}")
    assert client.service.place(amount="41.5") is None
    [order] = [message for message in hub.settled("orders") if "41.5" in message.xml]
    assert order.properties["action"] == "urn:place"


@pytest.mark.parametrize(
    ("location", "path"),
    [("http://[server]:[port]/other?v=1", "/other"), ("${address}", "/own"), ("https://a.example/gone", "/own")],
)
def test_any_address_in_a_wsdl_leads_back_to_the_gateway(tmp_path, location, path):
    (tmp_path / "a.wsdl").write_text(
        f"""<definitions xmlns="http://schemas.xmlsoap.org/wsdl/"><service><port>
          <address xmlns="http://schemas.xmlsoap.org/wsdl/soap/" location="{location}"/>
        </port></service></definitions>""",
        encoding="utf-16",
    )
    (tmp_path / "app.dq").write_text("""
        create queue own kind incoming mode transient interface "soap" path "/own" wsdl "a.wsdl";
        create queue other kind incoming mode transient interface "soap" path "/other";
    """)
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running:
        served = running.post("/own?wsdl", None, method="GET").root
    assert served.xpath("//@location") == [f"http://127.0.0.1:{running.port}{path}"]


def test_only_the_wsdl_and_its_imports_are_served(hub):
    assert hub.post("/orders?wsdl=hub.dq", None, method="GET").status == 404


@both_versions
def test_the_reply_comes_in_the_callers_version(hub, version):
    header = '<t:trace xmlns:t="urn:t">7</t:trace>'
    response = call(hub, version, envelope(version, "<echo><pong/></echo>", header), SOAPAction='"urn:ping"')
    assert (response.status, response.headers.get_content_type()) == (200, TYPES[version])
    assert [child.tag for child in response.root.find(f"{{{version}}}Body")] == ["pong"]
    assert response.root.findtext(f"{{{version}}}Header/{{urn:t}}trace") == "7"
    assert hub.outcome("calls", response.headers["Demaq-Id"]).properties["action"] == "urn:ping"


@both_versions
@pytest.mark.parametrize(("written", "code"), [(S11, "Client"), (S11, "Server"), (S12, "Sender"), (S12, "Receiver")])
def test_a_fault_gets_the_callers_form_and_status(hub, version, written, code):
    response = call(hub, version, envelope(version, f'<echo xmlns:e="{written}">{FAULTS[written].format(code)}</echo>'))
    by_sender = code in ("Client", "Sender")
    assert response.status == (400 if by_sender and version == S12 else 500)
    assert fault_code(response, version) == {S11: ("Server", "Client"), S12: ("Receiver", "Sender")}[version][by_sender]
    assert response.root.find(".//why") is not None


@both_versions
def test_refusals_are_faults(hub, version):
    sender, receiver = ("Client", "Server") if version == S11 else ("Sender", "Receiver")
    for response, status, code in [
        (call(hub, version, "<broken"), 400, sender),
        (call(hub, version, "<bare/>"), 400, sender),
        (call(hub, version, f'<e:Envelope xmlns:e="{version}"/>'), 400, sender),
        (call(hub, version, envelope(version, "<a/>"), "/orders"), 401, sender),
        (call(hub, version, "", **{"Content-Length": str(10**9)}), 413, sender),
        (call(hub, version, "<a/>", **{"Content-Encoding": "compress"}), 415, sender),
        (call(hub, version, envelope("urn:other", "<a/>")), 500, "VersionMismatch"),
        (call(hub, version, envelope(version, '<fail zero="0"/>')), 500, receiver),
    ]:
        assert (response.status, fault_code(response, version)) == (status, code)


@both_versions
def test_a_mandatory_header_is_refused_unless_it_is_for_another_node(hub, version):
    block = '<t:lock xmlns:t="urn:t" e:mustUnderstand="{}" {}/>'
    refused = call(hub, version, envelope(version, "<locked/>", block.format(1, "")))
    assert (refused.status, fault_code(refused, version)) == (500, "MustUnderstand")
    elsewhere = 'e:actor="urn:proxy"' if version == S11 else 'e:role="urn:proxy"'
    for header in (block.format(0, ""), block.format(1, elsewhere)):
        assert call(hub, version, envelope(version, "<a/>", header)).status == 200


def test_prefixes_that_only_values_use_survive(hub):
    order = '<o:order xmlns:o="urn:orders"><amount xsi:type="t:whole">3</amount></o:order>'
    body = envelope(S11, order, namespaces=f'xmlns:t="urn:types" xmlns:xsi="{XSI}"')
    assert call(hub, S11, body, "/orders", Authorization=f"Bearer {SECRET}").status == 202
    copied = call(hub, S11, body).root.find(".//reply//amount")
    assert (copied.get(f"{{{XSI}}}type"), copied.nsmap["t"]) == ("t:whole", "urn:types")


def test_a_schema_error_names_the_line_of_the_envelope(hub):
    body = envelope(S11, '\n\n\n<o:order xmlns:o="urn:orders">\n<amount>x</amount></o:order>')
    response = call(hub, S11, body, "/orders", Authorization=f"Bearer {SECRET}")
    assert response.status == 400
    assert "line 5" in response.root.findtext(".//faultstring")


def test_the_sample_envelopes(hub, shared):
    for file in sorted((shared / "samples" / "soap").glob("*.xml")):
        root = etree.fromstring(file.read_bytes())
        response = call(hub, etree.QName(root).namespace, file.read_bytes())
        assert response.root.tag == root.tag
        assert response.root.find(".//reply")[0].tag == root.find("{*}Body")[0].tag


def test_a_call_to_a_partner_in_version_1_1(hub):
    hub.partner.plays((200, envelope(S11, "<sold/>", "<seen/>").encode("utf-16")))
    answer = hub.outcome("answers", hub.send("relay", '<soap11 header="&lt;who>hub&lt;/who>"><buy/></soap11>'))
    [request] = hub.partner.requests
    assert (request.headers.get_content_type(), request.headers["SOAPAction"]) == ("text/xml", '"urn:default"')
    assert request.root.findtext(f"{{{S11}}}Header/who") == "hub"
    assert request.root.find(f"{{{S11}}}Body/buy") is not None
    assert (etree.fromstring(answer.body).tag, answer.properties["status"]) == ("sold", "200")
    assert "<seen/>" in answer.properties["soap-header"]


def test_a_fault_is_an_answer_and_any_other_500_is_retried(hub):
    hub.partner.plays((500, b"<html/>"), (500, envelope(S12, FAULTS[S12].format("Receiver")).encode()))
    answer = hub.outcome("answers", hub.send("relay", '<soap12 action="urn:buy"><buy/></soap12>'))
    assert (etree.fromstring(answer.body).tag, answer.properties["status"]) == (f"{{{S12}}}Fault", "500")
    assert [request.headers.get_param("action") for request in hub.partner.requests] == ["urn:buy"] * 2


def test_a_fault_with_nowhere_to_go_is_an_error(hub):
    hub.partner.plays((500, envelope(S11, FAULTS[S11].format("Client")).encode()))
    assert "SOAP fault: no" in hub.error(hub.send("relay", "<oneWay><buy/></oneWay>")).findtext("description")
