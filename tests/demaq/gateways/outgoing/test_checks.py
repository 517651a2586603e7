"""What is judged without a connection: options, `with`, paths, headers and secrets."""

import pytest
from yarl import URL

from demaq.gateways.content.headers import header_properties
from demaq.gateways.core.sink import Rejected
from demaq.gateways.http.steering import Steering
from demaq.gateways.remote.redaction import Redaction
from dqlang.errors import Diagnostics, XQueryError
from tests.demaq.gateways.outgoing.peers import read_options
from topology.formats.messages import Lineage, Message
from topology.interfaces.options.requests import RequestOptions
from topology.model.checking import diagnose, load_application
from workers.kafka.plain_records import to_record

ERP = 'url "https://erp.example/"'
OAUTH = 'oauth-url "https://id.example/" client-id "me" client-secret "sesame"'


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (f'{ERP} method "TRACE"', "the method of o takes GET, "),
        (f"{ERP} concurrency 0", "takes a number from 1 to 256"),
        (f'{ERP} answers "4xx"', "takes statuses from 200 to 599"),
        (f'{ERP} password "sesame"', "needs the option user"),
        (f'{ERP} token-header "X-Key"', "needs the option token"),
        (f'{ERP} token "sesame" token-header "Host"', "does not frame the request"),
        (f'{ERP} user "a:b"', "cannot hold a colon"),
        (f'{ERP} user "me" token "sesame"', "cannot go together with a token"),
        (f'{ERP} user "me" {OAUTH}', "the oauth-url of o cannot go together"),
        (f'{ERP} oauth-url "https://id.example/" client-id "me" client-secret ""', "needs a client-id, and a client-s"),
        (f'{ERP} client-id "me"', "needs the option oauth-url"),
        (f'{ERP} key "me.pem"', "needs the option cert"),
        (f'{ERP} proxy "socks5://me:sesame@proxy.example"', "the proxy of o must be an http://"),
        ('url "http://erp.example/" user "me" password "sesame"', "password to another machine without TLS"),
        (f'url "http://erp.example/" {OAUTH}', "access token to another machine without TLS"),
        (f"{ERP} {OAUTH.replace('https', 'http')}", "credentials to another machine without TLS"),
        ('url "http://localhost/" token "sesame" proxy "proxy.example:3128"', "through a proxy on another machine"),
    ],
)
def test_bad_options_are_refused_without_their_secrets(tmp_path, options, words):
    with pytest.raises(XQueryError, match=words) as refusal:
        read_options(tmp_path, options)
    assert "sesame" not in str(refusal.value)


def overrides(folder, interface, name, target="o"):
    (folder / "app.dq").write_text(f"""
        create queue i kind incoming mode transient;
        create queue o kind outgoing mode persistent interface {interface};
        create queue later kind echo mode persistent response o;
        create rule r for i enqueue message . into {target} with {name} value "sesame";
    """)
    load_application(folder / "app.dq")
    diagnose(folder / "app.dq", diagnostics := Diagnostics())
    assert not any("sesame" in str(error) for error in diagnostics.errors)
    return [(error.code, error.message) for error in diagnostics.errors]


@pytest.mark.parametrize(
    ("interface", "name", "words"),
    [
        (f'"http" {ERP}', "method", "use http.method"),
        (f'"http" {ERP}', "url", "use http.path"),
        (f'"http" {ERP}', "token", "the option token of o"),
        (f'"http" {ERP}', "header.AUTHORIZATION", "no property sets a credential"),
        (f'"soap" {ERP}', "proxy", "the option proxy of o"),
        ('"smtp"', "password", "the option password of o"),
        ('"kafka"', "topic", "the option topic of o"),
    ],
)
def test_check_alone_refuses_a_with_that_names_a_fixed_option(tmp_path, interface, name, words):
    for target in ("o", 'later with delay value "PT1S"'):
        [(code, message)] = overrides(tmp_path, interface, name, target)
        assert (code, words in message) == ("DQST0011", True)


@pytest.mark.parametrize(
    ("interface", "name"),
    [
        ('"kafka"', "key"),
        (f'"http" {ERP}', "format"),
        (f'"soap" {ERP}', "version"),
        (f'"soap" {ERP}', "timestamp"),
        ('"file" folder "out"', "encoding"),
        ('"kafka"', "schema-id"),
        ('"smtp"', "to"),
        ('"smtp"', "filename"),
        (f'"soap" {ERP}', "action"),
        (f'"http" {ERP}', "header.X-Request.Id"),
    ],
)
def test_other_properties_stay(tmp_path, interface, name):
    assert overrides(tmp_path, interface, name) == []


def steered(properties, url="https://erp.example/a%2Fb/v1?sig=x%2By"):
    return Steering("o", RequestOptions(url=URL(url))).request(properties)


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("orders/17", "/orders/17"),
        ("/orders/", "/orders/"),
        ("", ""),
        ("INV%2F2024%2f1", "/INV%2F2024%2f1"),
        ("SALE-20%25face", "/SALE-20%25face"),
        ("100% a;b\\c", "/100%25%20a%3Bb%5Cc"),
        ("Orders('1')/a..b/.well-known", "/Orders('1')/a..b/.well-known"),
        ("@other.example:80", "/@other.example:80"),
    ],
)
def test_a_path_is_added_below_the_url(path, sent):
    url = steered({"http.path": path}).url
    assert (url.host, url.raw_path_qs) == ("erp.example", f"/a%2Fb/v1{sent}?sig=x%2By")


@pytest.mark.parametrize(
    "path",
    [
        *("..", "a/../..", "a/./b", "%2e%2E/a", ".%2e", "%252e%252e%252fa", "a%2F..", "..\\a", "..;x/a", ".. /a"),
        *("\uff0e\uff0e/a", "%c0%ae%c0%ae", "%25e0%2580%25ae", "..%00", "a\r\nb", "%" + "25" * 20 + "2e", "a" * 8001),
        *("//other.example/a", "https://other.example", "\\\\other.example", "orders//lines"),
    ],
    ids=lambda path: ascii(path[:30]),
)
def test_a_path_cannot_leave_the_url(path):
    with pytest.raises(Rejected, match=r"the property http\.path"):
        steered({"http.path": path})


def test_a_header_is_one_line_with_a_legal_name():
    assert steered({"header.X-Name": "\n  Müller\n"}).headers == {"X-Name": "Müller"}
    for properties in ({"header.X-Nämé": "a"}, {"header.": "a"}, {"header.X": "a\nb"}, {"header.X": "a" * 8001}):
        with pytest.raises(Rejected, match=r"the property header\."):
            steered(properties)


def test_an_answers_headers_do_not_become_a_records():
    properties = {"correlation": "c", "header.server": "theirs"}
    answer = Message("id", "o", b"<a/>", properties, {}, "c", 0, Lineage(is_answer=True))
    assert [name for name, _ in to_record(answer, "topic", 0).headers] == ["demaq-id", "demaq-correlation"]


def test_headers_become_bounded_properties_without_credentials():
    secret = [(name, "x") for name in ("Authorization", "Set-Cookie", "X-API-Key", "X-Auth-Token", "X-CSRF-Token")]
    headers = [("Link", "a"), ("LINK", "b"), ("X-Name", "M\udcfcller\x01"), ("X-Huge", "x" * 40_000), *secret]
    assert header_properties(headers) == {"header.link": "a, b", "header.x-name": "Müller\ufffd"}


@pytest.mark.parametrize(
    ("password", "answer", "redacted"),
    [
        ("sesame", b"<a  b='sesame'>open sesame!</a>", b'<a b="***">open ***!</a>'),
        ('ses<a"me', b"<a b='ses&lt;a\"me'/>", b'<a b="***"/>'),
        ("sesame", b"<a>s&#101;same<!--sesame--></a>", b"<a>***<!--***--></a>"),
        ("sesame", "<a>sesame</a>".encode("utf-16"), b"<a>***</a>"),
        ("sesame", b"<a  >key=k3y-in-url</a>", b"<a>key=***</a>"),
        ("sesame", b"<sesame  >invoices</sesame>", None),
        ("sesame", b"invoices;sesame;T0kenInPath", b"invoices;***;***"),
        ("123456", b"<a  >91234567</a>", None),
        ("1", b"<a  >1</a>", None),
    ],
)
def test_an_answer_loses_credentials_and_keeps_its_data(password, answer, redacted):
    redaction = Redaction()
    redaction.add_login("me", password)
    redaction.add_url(URL("https://erp.example/invoices/T0kenInPath?api_key=k3y-in-url"))
    assert redaction.of_document(answer) == (redacted or answer)
