"""Values and nodes as XML text, and such text as a new tree.

Every constructed tree is written as text and then parsed. lxml's own copying drops or merges namespace bindings,
which breaks a prefix used only in a value (`xsi:type="p:x"`); text keeps them all. A tree that is only serialized
is never parsed at all.
"""

import re
import threading
from collections.abc import Iterable, Mapping

from lxml import etree

from dqlang.errors import XQueryError
from dqlang.limits import MAX_CHARACTERS, check_characters
from dqlang.xdm import trees
from dqlang.xdm.characters import NOT_XML, NOT_XML_CHARACTER
from dqlang.xdm.nodes import UNDECLARED, Element

MAX_DEPTH = 2048
"""How deep elements may nest: the limit of libxml2's parser."""
MAX_NAMESPACES = 4096
"""In scope at an element that is copied out of its parent. lxml takes quadratic time to declare them on the copy."""

WHITESPACE = " \t\r\n"
_special_in_text = re.compile(f"[&<>\r{NOT_XML}]").search
_special_in_attribute = re.compile(f'[&<>"\t\n\r{NOT_XML}]').search


def check_text(text: str) -> str:
    """Refuses characters that XML cannot hold, which a property or an external variable may bring."""
    if found := NOT_XML_CHARACTER.search(text):
        raise XQueryError("FOCH0001", f"the character U+{ord(found[0]):04X} is not allowed in XML")
    return text


def escape_text(text: str) -> str:
    if _special_in_text(text) is None:
        return text
    return check_text(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#xD;")


def escape_attribute(text: str) -> str:
    """Escapes a value that will stand between double quotes."""
    if _special_in_attribute(text) is None:
        return text
    return escape_text(text).replace('"', "&quot;").replace("\t", "&#x9;").replace("\n", "&#xA;")


def declaration(prefix: str, uri: str) -> str:
    """A namespace declaration attribute, with its leading space."""
    return f' xmlns{":" if prefix else ""}{prefix}="{escape_attribute(uri)}"'


def tag_name(element: Element) -> str:
    local = str(element.tag).rpartition("}")[2]
    return f"{element.prefix}:{local}" if element.prefix else local


def node_markup(node: Element) -> str:
    """An element with all its in-scope namespaces, a comment or a processing instruction."""
    return etree.tostring(copyable(node), encoding="unicode", with_tail=False)


def copyable(node: Element) -> Element:
    if len(node.nsmap) > MAX_NAMESPACES and node.getparent() is not None:
        raise XQueryError("DQLM0003", f"an element with over {MAX_NAMESPACES:,} namespaces in scope cannot be copied")
    return node


def copy_markup(node: Element, default_namespace: str = "") -> str:
    """The node as the content of an element that has this default namespace."""
    if default_namespace and type(node) is Element and next(node.iter("{}*"), None) is not None:
        return isolated_markup(node, {"": default_namespace})
    return node_markup(node)


def isolated_markup(element: Element, scope: Mapping[str, str]) -> str:
    """The element as content that inherits none of the bindings in `scope`."""
    text, own = node_markup(element), element.nsmap
    end = 1 + len(tag_name(element))
    hidden = (declaration(prefix, UNDECLARED if prefix else "") for prefix in scope if (prefix or None) not in own)
    return f"{text[:end]}{''.join(hidden)}{text[end:]}"


def copies_markup(nodes: Iterable[Element], default_namespace: str) -> list[str]:
    return _limited(copy_markup(node, default_namespace) for node in nodes)


def joined(pieces: Iterable[str]) -> str:
    return "".join(_limited(pieces))


def _limited(pieces: Iterable[str]) -> list[str]:
    """Stops at the size limit before the text is put together, since one large node may be copied many times."""
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        if size > MAX_CHARACTERS:
            check_characters(size)
        kept.append(piece)
    return kept


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.strict = etree.XMLParser(huge_tree=True, collect_ids=False, ns_clean=True)
        self.lenient = etree.XMLParser(huge_tree=True, collect_ids=False, ns_clean=True, recover=True)


_parsers = _Parsers()
_HARMLESS = frozenset({"WAR_NS_URI", "DTD_XMLID_VALUE"})


def parse_markup(text: str, shape: trees.Shape = trees.PARENTLESS, base_uri: str | None = None) -> Element:
    """The new tree for text made with this module."""
    source = text.encode()
    try:
        root = etree.fromstring(source, _parsers.strict)
    except etree.XMLSyntaxError:
        root = _parse_leniently(source)
    trees.label(root, shape, base_uri)
    return root


def _parse_leniently(source: bytes) -> Element:
    """XQuery takes any string for a namespace, where libxml2 wants a URI."""
    root = etree.fromstring(source, _parsers.lenient)
    for error in _parsers.lenient.error_log.filter_from_errors():
        if "depth" in error.message:
            raise XQueryError("DQLM0002", f"the constructed elements nest deeper than {MAX_DEPTH}")
        if error.type_name not in _HARMLESS:
            raise XQueryError("DQLM0003", f"the constructed node is more than the XML parser takes: {error.message}")
    return root
