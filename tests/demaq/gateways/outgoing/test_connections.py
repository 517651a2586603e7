"""Client certificates, authorities and proxies, against a real TLS server and tinyproxy."""

import os
import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from yarl import URL

from demaq.gateways.core.sink import RetriableError
from demaq.gateways.remote.proxies import proxy_from_environment
from demaq.tools.broker import free_port
from dqlang.errors import Error
from tests.demaq.gateways.outgoing.peers import Caller, Provider, tinyproxy
from tests.demaq.gateways.partners import Partner

AUTHORITY = trustme.CA()
CLIENT = AUTHORITY.issue_cert("demaq.example")
CA, CERT, KEY = (
    pem.bytes().decode() for pem in (AUTHORITY.cert_pem, CLIENT.cert_chain_pems[0], CLIENT.private_key_pem)
)
MUTUAL = "ca $ca cert $cert key $key"
PEMS = {"ca": CA, "cert": CERT, "key": KEY}


def server_tls():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=CA)
    context.verify_mode = ssl.CERT_REQUIRED
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def partners():
    with Partner() as plain, Partner(tls=server_tls()) as secure:
        yield {"http": plain, "https": secure}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with tinyproxy(tmp_path_factory.mktemp("proxy")) as address_and_log:
        yield address_and_log


def send(folder, options, **variables):
    with Caller(folder, options, **(PEMS | variables)) as caller:
        return caller.send()


@pytest.mark.parametrize("charset", ["ascii", "utf-8-sig", "utf-16", None], ids=str)
def test_the_partner_sees_the_certificate_of_a_file_or_a_text(tmp_path, partners, charset):
    options = MUTUAL
    if charset:
        options = 'ca "ca" cert "cert" key "key"'
        for name, text in PEMS.items():
            (tmp_path / name).write_text(f"Bag Attributes\n{text}", charset, newline="\r\n")
    assert send(tmp_path, f'url "{partners["https"].url}" {options}').status == 204
    assert partners["https"].requests[-1].certificate["subjectAltName"] == (("DNS", "demaq.example"),)


def test_a_partner_that_no_authority_vouches_for_gets_nothing(tmp_path, partners):
    (secure := partners["https"]).requests.clear()
    stranger = trustme.CA().cert_pem.bytes().decode()
    for options in ("cert $cert key $key", MUTUAL):
        failure = send(tmp_path, f'url "{secure.url}" {options}', ca=stranger)
        assert (str(failure).startswith("TLS failed"), failure.is_outage) == (True, True)
    assert "mismatch" in str(send(tmp_path, f'url "https://localhost:{secure.port}" {MUTUAL}'))
    assert isinstance(send(tmp_path, f'url "{secure.url}" ca $ca'), RetriableError)
    assert secure.requests == []


def test_the_certificate_can_be_the_oauth_clients_only_credential(tmp_path, partners):
    with Provider("body", secret=None, tls=server_tls()) as provider:
        options = f'url "{partners["https"].url}" oauth-url "{provider.url}" client-id "demaq" {MUTUAL}'
        assert send(tmp_path, options).status == 204
    assert provider.accepts(partners["https"].requests[-1])


def encrypted(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"pw"))
    return serialization.load_pem_private_key(key.encode(), None).private_bytes(*form).decode()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"key": encrypted(KEY)}, "the key of o is encrypted"),
        ({"key": AUTHORITY.private_key_pem.bytes().decode()}, "the key of o is not the private key"),
        ({"key": KEY[:100]}, "the key of o is not the private key"),
        ({"key": "missing.pem"}, "the key of o names a file that cannot be read"),
        ({"cert": CERT[:100]}, "the cert of o holds no certificate"),
        ({"ca": CA[:100]}, "the ca of o holds no certificate"),
    ],
)
def test_a_bad_key_or_certificate_is_an_error_at_the_start(tmp_path, variables, words):
    with pytest.raises(Error, match=words) as refusal:
        Caller(tmp_path, f'url "https://127.0.0.1/" {MUTUAL}', **(PEMS | variables))
    assert KEY[40:80] not in str(refusal.value)


@pytest.mark.parametrize(("scheme", "line"), [("http", "POST http://127.0.0.1:{}"), ("https", "CONNECT 127.0.0.1:{}")])
@pytest.mark.parametrize("source", ["option", "lower case", "upper case"])
def test_requests_pass_through_the_proxy(tmp_path, monkeypatch, partners, proxy, scheme, line, source):
    (address, log), partner = proxy, partners[scheme]
    options, login = f'url "{partner.url}" token "sesame" {MUTUAL}', f"agent:pr0xy-pass@{address}"
    if source == "option":
        options += f' proxy "http://{login}"'
        monkeypatch.setenv("NO_PROXY", "*")
    else:
        monkeypatch.setenv(f"{scheme}_proxy" if source == "lower case" else f"{scheme.upper()}_PROXY", login)
    before = log.read_text().count(line := line.format(partner.port))
    assert (send(tmp_path, options).status, log.read_text().count(line)) == (204, before + 1)
    headers = partner.requests[-1].headers
    assert (headers["Authorization"], headers["Proxy-Authorization"]) == ("Bearer sesame", None)


def test_a_proxy_sees_no_credential_of_a_tunnel(tmp_path):
    with Partner() as proxy:
        proxy._server.RequestHandlerClass.do_CONNECT = proxy._server.RequestHandlerClass.do_POST
        send(tmp_path, f'url "https://127.0.0.1:{free_port()}" token "sesame" proxy "{proxy.url}"')
    assert [(request.method, "sesame" in str(request.headers)) for request in proxy.requests] == [("CONNECT", False)]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxys_own_failures_are_outages(tmp_path, partners, proxy, scheme):
    address, url = proxy[0], partners[scheme].url
    for through, to in (
        (address, url),
        (f"agent:wrong-pass@{address}", url),
        (f"agent:pr0xy-pass@{address}", f"{scheme}://127.0.0.1:{free_port()}"),
        (f"agent:pr0xy-pass@{address}", url.replace("127.0.0.1", "localhost")),
        (f"agent:pr0xy-pass@127.0.0.1:{free_port()}", url),
    ):
        failure = send(tmp_path, f'url "{to}" proxy "{through}" {MUTUAL}')
        assert (str(failure).startswith("the proxy "), failure.is_outage, "pass" in str(failure)) == (True, True, False)


def test_the_partners_refusal_passes_through_the_proxy(tmp_path, proxy):
    with Partner(lambda _: (403, b"")) as partner:
        assert send(tmp_path, f'url "{partner.url}" proxy "agent:pr0xy-pass@{proxy[0]}"').status == 403


def test_proxy_off_ignores_the_environment_and_no_queue_reads_netrc(tmp_path, monkeypatch, partners):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{free_port()}")
    assert send(tmp_path, f'url "{partners["http"].url}" proxy "off"').status == 204
    assert "Authorization" not in partners["http"].requests[-1].headers


@pytest.mark.parametrize(
    ("url", "exempt", "is_direct"),
    [
        ("http://erp.example", "", False),
        ("https://erp.example", "", True),
        ("http://erp.example", "other.example, .EXAMPLE", True),
        ("http://erp.example", "localhost,*.example", True),
        ("http://erp.example", "rp.example", False),
        ("http://erp.example", "*", True),
        ("http://erp.example:81", "erp.example:81", True),
        ("http://erp.example", "erp.example:81", False),
        ("http://192.0.2.7", "localhost,192.0.2.0/24", True),
        ("http://[2001:db8::1]", "2001:db8::1", True),
        ("http://localhost", "", True),
    ],
)
def test_the_environment_exempts_hosts(monkeypatch, url, exempt, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", exempt)
    assert proxy_from_environment(URL(url)) == (None if is_direct else URL("http://proxy.example:3128"))


def test_a_bad_proxy_variable_is_named_and_not_quoted(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://me:sesame@proxy.example")
    with pytest.raises(Error, match=r"^HTTPS_PROXY must be an http:// or https:// address$"):
        proxy_from_environment(URL("https://erp.example"))
