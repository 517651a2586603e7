"""Functions that make QNames and take them apart (Functions and Operators 10)."""

from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.xdm import casting, nodes
from dqlang.xdm.atomic import ATOMIC_TYPES, AnyURI, Atomic, QName, excerpt

_to_ncname = casting.caster(ATOMIC_TYPES["NCName"])


def _split(text: str) -> tuple[str, str]:
    parts = casting.split_qname(text)
    if parts is None:
        raise XQueryError("FOCA0002", f'"{excerpt(text)}" is not a valid QName')
    return parts


@function("fn:QName", "xs:string?", "xs:string", returns="xs:QName")
def qname(uri: str | None, text: str) -> QName:
    prefix, local = _split(text)
    if prefix and not uri:
        raise XQueryError("FOCA0002", f'"{excerpt(text)}" has a prefix, so it needs a namespace')
    return QName(str(uri or ""), local, prefix)


@function("fn:resolve-QName", "xs:string?", "element()", returns="xs:QName?")
def resolve_qname(text: str | None, element: nodes.Element) -> QName | None:
    return None if text is None else casting.resolve_qname(*_split(text), nodes.in_scope_namespaces(element))


@function("fn:prefix-from-QName", "xs:QName?", returns="xs:NCName?")
def prefix_from_qname(name: QName | None) -> Atomic | None:
    return _to_ncname(name.prefix) if name and name.prefix else None


@function("fn:local-name-from-QName", "xs:QName?", returns="xs:NCName?")
def local_name_from_qname(name: QName | None) -> Atomic | None:
    return None if name is None else _to_ncname(name.local)


@function("fn:namespace-uri-from-QName", "xs:QName?", returns="xs:anyURI?")
def namespace_uri_from_qname(name: QName | None) -> AnyURI | None:
    return None if name is None else AnyURI(name.uri)
