"""Builds the requests of the SOAP tests, and reads their answers."""

from html import escape

from lxml import etree

from tests.demaq.gateways.test_soap import S11, S12, TYPES, envelope

PASSWORD = "c0rrect&horse<battery"
WSA, WSA_2004 = "http://www.w3.org/2005/08/addressing", "http://schemas.xmlsoap.org/ws/2004/08/addressing"
OASIS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
WSSE, WSU = f"{OASIS}-wssecurity-secext-1.0.xsd", f"{OASIS}-wssecurity-utility-1.0.xsd"


def ask(desk, path, body, header="", version=S11, **headers):
    return desk.post(path, envelope(version, body, header), {"Content-Type": TYPES[version], **headers})


def stored(desk, queue, response):
    assert response.status in (200, 202), response.body
    return desk.outcome(queue, response.headers["Demaq-Id"])


def relay(desk, queue, message, header="", answers=((202, b""),)):
    """Has a rule send the message, and gives its correlation."""
    if answers:
        desk.partner.plays(*answers)
    header = header and f' header="{escape(header)}"'
    return desk.send("relay", f'<relay to="{queue}"{header}>{escape(message)}</relay>')


def forward(desk, path):
    """Lets the partner pass each request on to the application's own endpoint."""

    def answer(request):
        response = desk.post(path, request.body, dict(request.headers))
        return response.status, response.body, {"Content-Type": response.headers.get("Content-Type", "text/xml")}

    desk.partner.plays((202, b""))
    desk.partner.answer = answer


def answer(body, header="", status=200):
    return status, envelope(S11, body, header).encode()


def addressed(namespace=WSA, **blocks):
    return "".join(
        f'<a:{name} xmlns:a="{namespace}" e:mustUnderstand="1">{text}</a:{name}>' for name, text in blocks.items()
    )


def token(name="ann", password=PASSWORD, kind="PasswordText", rest=""):
    return (
        f'<o:UsernameToken xmlns:o="{WSSE}"><o:Username>{name}</o:Username>'
        f'<o:Password Type="{OASIS}-username-token-profile-1.0#{kind}">{escape(password)}</o:Password>'
        f"{rest}</o:UsernameToken>"
    )


def secured(*children, attributes='e:mustUnderstand="1"'):
    return f'<o:Security xmlns:o="{WSSE}" {attributes}>{"".join(children)}</o:Security>'


def timestamp(created, expires):
    return f'<Timestamp xmlns="{WSU}"><Created>{created}</Created><Expires>{expires}</Expires></Timestamp>'


def blocks(root, local):
    return [block.text for block in root.iterfind(f"{{*}}Header/{{*}}{local}")]


def fault_codes(response):
    """The code and the subcodes, with their prefixes resolved."""
    codes = [*response.root.iter("faultcode", f"{{{S12}}}Value")]
    return [etree.QName(code.nsmap[code.text.partition(":")[0]], code.text.partition(":")[2]).text for code in codes]
