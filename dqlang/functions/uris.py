"""Functions on URIs (Functions and Operators 6)."""

import re
import string
from urllib.parse import quote

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.limits import check_characters
from dqlang.xdm.atomic import AnyURI

# RFC 3986, appendix B. `urljoin` will not do: it resolves only against the schemes that it knows.
_PARTS = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*:)?(?P<authority>//[^/?#]*)?(?P<path>[^?#]*)(?P<query>\?[^#]*)?(?P<fragment>#.*)?",
    re.DOTALL,
)
_MALFORMED = re.compile(r"%(?![0-9A-Fa-f]{2})|#.*#|\A(?![A-Za-z][A-Za-z0-9+.-]*:)[^/?#:]*:")
_ALLOWED_IN_URI = "".join(sorted(set(string.punctuation) - set('<>"{}|\\^`')))


def _parts(uri: str) -> dict[str, str]:
    """The parts of a URI, each with its delimiter, so that an empty one differs from an absent one."""
    match = _PARTS.fullmatch(uri)
    if match is None or _MALFORMED.search(uri):
        raise XQueryError("FORG0002", f"{uri!r} is not a valid URI")
    return match.groupdict("")


def _without_dot_segments(path: str) -> str:
    segments = path.split("/")
    kept: list[str] = []
    for segment in segments:
        if segment not in (".", ".."):
            kept.append(segment)
        elif segment == ".." and kept and kept != [""]:
            kept.pop()
    return "/".join([*kept, ""] if segments[-1] in (".", "..") else kept)


def resolve(reference: str, base: str) -> str:
    """Resolves a reference against a base URI (RFC 3986, 5.2.2)."""
    target = _parts(reference)
    if target["scheme"]:
        return reference
    origin = _parts(base)
    if not origin["scheme"] or origin["fragment"] or not (origin["authority"] or origin["path"].startswith("/")):
        raise XQueryError("FORG0002", f"the base {base!r} is not an absolute, hierarchical URI without a fragment")
    target["scheme"] = origin["scheme"]
    if not target["authority"]:
        target["authority"] = origin["authority"]
        if not target["path"]:
            target.update(path=origin["path"], query=target["query"] or origin["query"])
        elif not target["path"].startswith("/"):
            target["path"] = f"{origin['path'].rpartition('/')[0]}/{target['path']}"
    target["path"] = _without_dot_segments(target["path"])
    return "".join(target.values())


@function("fn:resolve-uri", "xs:string?", returns="xs:anyURI?", static=True, depends=Dependency.BASE_URI)
@function("fn:resolve-uri", "xs:string?", "xs:string", returns="xs:anyURI?", static=True)
def resolve_uri(static: StaticContext, reference: str | None, base: str | None = None) -> AnyURI | None:
    if reference is None:
        return None
    if base is None:
        base = static.base_uri
    if base is None and not _parts(reference)["scheme"]:
        raise XQueryError("FONS0005", f"there is no static base URI to resolve {reference!r} against")
    resolved = resolve(reference, base or "")
    check_characters(len(resolved))
    return AnyURI(resolved)


def _escaped(text: str | None, safe: str) -> str:
    escaped = str(quote(text or "", safe))
    check_characters(len(escaped))
    return escaped


@function("fn:encode-for-uri", "xs:string?", returns="xs:string")
def encode_for_uri(text: str | None) -> str:
    return _escaped(text, "")


@function("fn:iri-to-uri", "xs:string?", returns="xs:string")
def iri_to_uri(text: str | None) -> str:
    return _escaped(text, _ALLOWED_IN_URI)


@function("fn:escape-html-uri", "xs:string?", returns="xs:string")
def escape_html_uri(text: str | None) -> str:
    return _escaped(text, string.punctuation + " ")
