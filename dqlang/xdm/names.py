"""The names that computed constructors take from an expression (XQuery 3.1, 3.9.3)."""

import re
from collections.abc import Iterable, Mapping

from dqlang.errors import XQueryError
from dqlang.xdm.atomic import STRING_CLASSES, QName, Untyped, excerpt
from dqlang.xdm.casting import collapse_whitespace, split_qname
from dqlang.xdm.characters import is_ncname
from dqlang.xdm.items import Item, atomize
from dqlang.xdm.markup import WHITESPACE
from dqlang.xdm.nodes import XML

_URI_QUALIFIED = re.compile(r"Q\{([^{}]*)\}(.*)", re.DOTALL)


def _text(items: Iterable[Item], what: str) -> str:
    values = atomize(items)
    if len(values) != 1 or not (type(values[0]) in STRING_CLASSES or type(values[0]) is Untyped):
        raise XQueryError("XPTY0004", f"{what} must be one string")
    return str(values[0]).strip(WHITESPACE)


def _qualified_name(items: Iterable[Item], namespaces: Mapping[str, str], default_namespace: str) -> QName:
    values = atomize(items)
    if len(values) == 1 and isinstance(values[0], QName):
        return values[0]
    text = _text(values, "a computed name that is no QName")
    if (match := _URI_QUALIFIED.fullmatch(text)) and is_ncname(match[2]):
        return QName(collapse_whitespace(match[1]), match[2])
    parts = split_qname(text)
    if parts is None:
        raise XQueryError("XQDY0074", f'"{excerpt(text)}" is not a valid name')
    prefix, local = parts
    if not prefix:
        return QName(default_namespace, local)
    uri = XML if prefix == "xml" else namespaces.get(prefix)
    if not uri:
        raise XQueryError("XQDY0074", f'the prefix of "{text}" is not declared')
    return QName(uri, local, prefix)


def element_name(items: Iterable[Item], namespaces: Mapping[str, str]) -> QName:
    """`namespaces` has the default element namespace under the empty prefix."""
    return _qualified_name(items, namespaces, namespaces.get("", ""))


def attribute_name(items: Iterable[Item], namespaces: Mapping[str, str]) -> QName:
    return _qualified_name(items, namespaces, "")


def instruction_target(items: Iterable[Item]) -> str:
    target = _text(items, "the target of a processing instruction")
    if not is_ncname(target):
        raise XQueryError("XQDY0041", f'"{target}" is not a valid target for a processing instruction')
    return target


def namespace_prefix(items: Iterable[Item]) -> str:
    values = atomize(items)
    prefix = _text(values, "the prefix of a namespace node") if values else ""
    if prefix and not is_ncname(prefix):
        raise XQueryError("XQDY0074", f'"{prefix}" is not a valid prefix')
    return prefix
