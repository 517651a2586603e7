"""WS-Security's UsernameToken and Timestamp. Signatures, encryption and other tokens are left to the rules."""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from lxml import etree

from demaq.gateways.soap.faults import HeaderFault
from dqlang.xdm.markup import escape_text
from topology.messages import soap

BAD_SECURITY = "DQGW0008"
CLOCK_SKEW = timedelta(minutes=5)
"""How far a sender's clock may be ahead."""
LIFETIME = timedelta(minutes=5)
"""The time after which a Timestamp that the gateway writes expires."""

_OASIS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
WSSE, WSU = f"{_OASIS}-wssecurity-secext-1.0.xsd", f"{_OASIS}-wssecurity-utility-1.0.xsd"
_PROFILE = f"{_OASIS}-username-token-profile-1.0"
_BASE64 = f"{_OASIS}-soap-message-security-1.0#Base64Binary"
_NAMESPACES = (
    WSSE,
    *(f"http://schemas.xmlsoap.org/ws/{draft}/secext" for draft in ("2002/04", "2002/07", "2002/12", "2003/06")),
)
_SECURITY, _TOKEN = ([f"{{{uri}}}{local}" for uri in _NAMESPACES] for local in ("Security", "UsernameToken"))
_QUOTED_PASSWORD = re.compile(
    r"(Password\b(?:(?!&gt;)[^<>]){0,300}(?:>|&gt;))(?:(?!&lt;)[^<]){1,1000}+(?=(?:<|&lt;)/[\w.:-]*Password)"
)
_QUOTES: Callable[[etree._Element], Any] = etree.XPath("descendant::node()[not(self::*)][contains(., 'UsernameToken')]")
_FAMILY = "secext"
"""A part of each of the namespaces. A mistyped one mostly has it too, and its password is just as secret."""
FAILED_AUTHENTICATION = etree.QName(WSSE, "FailedAuthentication")


class SecurityFault(HeaderFault):
    """A Security block is invalid or has expired, or its token is not accepted."""

    def __init__(self, status: int, subcode: str, problem: str) -> None:
        super().__init__(status, problem, BAD_SECURITY)
        self.subcodes = [etree.QName(WSSE, subcode)]


class UsernameToken(NamedTuple):
    """A UsernameToken of a request."""

    name: str
    password: str
    is_plain: bool

    def __repr__(self) -> str:
        return "UsernameToken(***)"


class Security:
    """The Security blocks of an envelope, as far as the gateway understands them.

    Reading takes every UsernameToken out of the Header, and every block of which nothing else is left to process.
    """

    def __init__(self, opened: soap.Opened) -> None:
        blocks = list(filter(is_security, opened.own_blocks()))
        self.tokens = [_token(token) for block in blocks for token in block.iterchildren(*_TOKEN)]
        self._timestamps = [
            (stamp.findtext("{*}Created"), stamp.findtext("{*}Expires"))
            for block in blocks
            for stamp in block.iterchildren("{*}Timestamp")
        ]
        if opened.header is not None:
            remove_tokens(opened.header)
            for block in blocks:
                if all(etree.QName(child).localname == "Timestamp" for child in block.iterchildren("*")):
                    opened.header.remove(block)

    @property
    def has_timestamp(self) -> bool:
        return bool(self._timestamps)

    def login(self) -> tuple[str, str] | None:
        """The name and the password to verify. Raises `SecurityFault`."""
        if len(self.tokens) > 1:
            raise SecurityFault(401, "InvalidSecurity", "there is more than one UsernameToken")
        for token in self.tokens:
            if not token.is_plain:
                problem = (
                    "a PasswordDigest cannot be checked, since only hashes of passwords are kept; send PasswordText"
                )
                raise SecurityFault(401, "UnsupportedSecurityToken", problem)
            return token.name, token.password
        return None

    def check_timestamps(self, now: datetime) -> None:
        """Raises `SecurityFault`."""
        for created, expires in self._timestamps:
            if created is not None and _time(created, "Created") > now + CLOCK_SKEW:
                problem = f"the Timestamp was created in the future; the time here is {_written(now)}"
                raise SecurityFault(400, "InvalidSecurity", problem)
            if expires is not None and _time(expires, "Expires") < now:
                raise SecurityFault(
                    400, "MessageExpired", f"the Timestamp has expired; the time here is {_written(now)}"
                )


def is_security(block: etree._Element) -> bool:
    return block.tag in _SECURITY


def mentions_token(document: bytes) -> bool:
    """For bytes that cannot be parsed, in UTF-16 too."""
    narrow = document.replace(b"\0", b"")
    return b"UsernameToken" in narrow or _FAMILY.encode() in narrow


def require_no_password(body: etree._Element) -> None:
    """Raises `SecurityFault`. To take a token out of a Body would change the message without anyone's knowing."""
    for password in filter(_is_of_family, body.iter("{*}Password")):
        problem = f"the Body has a WS-Security Password in line {password.sourceline}; send the token in the Header"
        raise SecurityFault(400, "InvalidSecurity", problem)


def remove_tokens(element: etree._Element) -> None:
    """Removes tokens and stray passwords, and masks the passwords of tokens that text or comments quote."""
    for found in [*filter(_is_of_family, element.iter("{*}UsernameToken", "{*}Password"))]:
        found.tag = _TOKEN[0]  # Only `strip_elements` keeps the text that follows, and it goes by the tag.
    etree.strip_elements(element, _TOKEN[0], with_tail=False)
    for quote in _QUOTES(element):
        if etree.iselement(quote):
            quote.text = without_passwords(quote.text or "")
        else:
            setattr(quote.getparent(), "tail" if quote.is_tail else "text", without_passwords(quote))


def without_passwords(text: str) -> str:
    """Masks the content of Password elements in text that quotes an envelope, as it is or escaped."""
    return _QUOTED_PASSWORD.sub(r"\1***", text)


def username_token(user: str, password: str, now: datetime, *, is_digest: bool) -> str:
    """The token for `with_security`. A digest has a new nonce each time, since receivers refuse one that they know."""
    rest = ""
    if is_digest:
        nonce, created = os.urandom(16), _written(now)
        password = b64encode(hashlib.sha1(nonce + (created + password).encode()).digest()).decode()
        rest = f'<wsse:Nonce EncodingType="{_BASE64}">{b64encode(nonce).decode()}</wsse:Nonce>'
        rest += f'<wsu:Created xmlns:wsu="{WSU}">{created}</wsu:Created>'
    return (
        f'<wsse:UsernameToken xmlns:wsse="{WSSE}"><wsse:Username>{escape_text(user)}</wsse:Username>'
        f'<wsse:Password Type="{_PROFILE}#Password{"Digest" if is_digest else "Text"}">{escape_text(password)}'
        f"</wsse:Password>{rest}</wsse:UsernameToken>"
    )


def timestamp(now: datetime) -> str:
    times = f"<wsu:Created>{_written(now)}</wsu:Created><wsu:Expires>{_written(now + LIFETIME)}</wsu:Expires>"
    return f'<wsu:Timestamp xmlns:wsu="{WSU}">{times}</wsu:Timestamp>'


def with_security(
    blocks: Sequence[etree._Element],
    version: soap.SoapVersion,
    stamp: str = "",
    token: str = "",
    *,
    is_mandatory: bool = False,
) -> list[bytes]:
    """A rule's blocks as markup, with a timestamp and a token in the one Security block that a receiver may get.

    The token replaces a rule's own. A rule's own Timestamp stays, since it may be signed.
    """
    own = next((block for block in blocks if is_security(block) and soap.is_own(block, version)), None)
    if not (stamp or token):
        return [soap.markup(block) for block in blocks]
    if own is None:
        mandatory = ' soap:mustUnderstand="1"' if is_mandatory else ""
        security = f'<wsse:Security xmlns:wsse="{WSSE}"{mandatory}>{stamp}{token}</wsse:Security>'
        return [security.encode(), *map(soap.markup, blocks)]
    if token:
        remove_tokens(own)
    own.text = own.text or ""  # So that it has an end tag.
    start, _, rest = soap.markup(own).partition(b">")
    added = (stamp if own.find("{*}Timestamp") is None else "") + token
    return [b"%b>%b%b" % (start, added.encode(), rest) if block is own else soap.markup(block) for block in blocks]


def _is_of_family(element: etree._Element) -> bool:
    """Whether it, its token or its block has a namespace of WS-Security. Requests written by hand lack prefixes."""
    return any(_FAMILY in str(each.tag).partition("}")[0] for each in (element, *islice(element.iterancestors(), 2)))


def _token(element: etree._Element) -> UsernameToken:
    password = element.find("{*}Password")
    kind = "" if password is None else next((value for key, value in password.items() if key.endswith("Type")), "")
    text = "" if password is None else "".join(password.itertext())
    return UsernameToken(
        element.findtext("{*}Username", "").strip(), text, not kind or kind.strip().endswith("PasswordText")
    )


def _time(text: str, name: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise SecurityFault(400, "InvalidSecurity", f"the {name} of the Timestamp is no date and time") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _written(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
