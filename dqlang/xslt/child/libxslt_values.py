"""Converts values to the four types of XPath 1.0, and a result tree to markup."""

import re
from typing import Any

from lxml import etree

from dqlang.xslt.child.processor import StylesheetError
from dqlang.xslt.protocol import BAD_OPTION, AtomicValue, Failure, Invocation, NodeAddress, Values

_ARGUMENT_URI = "demaq:/argument/"
"""With its number, the URI of one of the invocation's trees."""
_NUMERIC_TYPE = re.compile("decimal|double|float|.*(integer|int|long|short|byte)", re.IGNORECASE)
_SPECIAL_NUMBERS = {"INF": "1 div 0", "-INF": "-1 div 0", "NaN": "0 div 0"}
_RESERVED_NAMES = ("_input", "profile_run")
"""lxml takes parameters as keyword arguments, beside these."""


def source_document(invocation: Invocation, parser: etree.XMLParser) -> etree._ElementTree:
    """XSLT 1.0 starts at a root node, so an element becomes a document of its own."""
    if invocation.selection is None:
        return etree.fromstring(b"<none/>", parser).getroottree()
    (source,) = invocation.selection
    assert isinstance(source, NodeAddress)
    tree = invocation.trees[source.tree]
    if not (source.steps or tree.is_fragment):
        return etree.fromstring(tree.markup.encode(), parser).getroottree()
    found: Any = etree.fromstring(f"<holder>{tree.markup}</holder>".encode(), parser).xpath(f".{_path(source)}")[0]
    if not isinstance(getattr(found, "tag", None), str):
        raise _refused("the source-node must be a document or an element")
    if source.steps:
        return etree.fromstring(etree.tostring(found, encoding="utf-8", with_tail=False), parser).getroottree()
    if not found.xpath("count(*) = 1 and not(text()[normalize-space()])"):
        raise _refused("the source-node must have one element, and no text beside it")
    return etree.fromstring(tree.markup.encode(), parser).getroottree()


def argument_documents(invocation: Invocation) -> dict[str, bytes]:
    """The trees that the expressions of `parameter` read, by URI."""
    markups = (f"<holder>{tree.markup}</holder>" if tree.is_fragment else tree.markup for tree in invocation.trees)
    return {f"{_ARGUMENT_URI}{number}": markup.encode() for number, markup in enumerate(markups)}


def parameter(name: str, values: Values, invocation: Invocation) -> Any:
    """The value as an XPath expression, or as a string that lxml takes literally."""
    if name in _RESERVED_NAMES:
        raise _refused(f"no parameter can be named {name}")
    match values:
        case []:
            return "/.."
        case [AtomicValue("boolean", text)]:
            return f"{text}()"
        case [AtomicValue(type, text)] if _NUMERIC_TYPE.fullmatch(type):
            return _SPECIAL_NUMBERS.get(text, text)
        case [AtomicValue(type, text)]:
            return etree.XSLT.strparam(text.rpartition("}")[2] if type == "QName" else text)
    nodes = [value for value in values if isinstance(value, NodeAddress)]
    if len(nodes) < len(values):
        raise _refused(f"the parameter {name} must be one atomic value, or nodes")
    return _union([_node(node, invocation) for node in nodes])


def result_markup(result: Any) -> str:
    """A tree without an element is out of the reach of XPath, but the wrapper has it serialized as plain XML."""
    if result.getroot() is None:
        return str(result)
    return "".join(map(_markup, result.xpath("/node()")))


def _markup(node: Any) -> str:
    if isinstance(node, str):
        return node.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#xD;")
    return etree.tostring(node, encoding="unicode", with_tail=False)


def _node(node: NodeAddress, invocation: Invocation) -> str:
    """A fragment comes inside a holder, which then stands for its document node."""
    holder = "/*" if invocation.trees[node.tree].is_fragment else ""
    return f"document('{_ARGUMENT_URI}{node.tree}'){holder}{_path(node)}"


def _path(node: NodeAddress) -> str:
    return "".join(f"/{test}[{position}]" for test, position in node.steps)


def _union(paths: list[str]) -> str:
    """The expression is balanced, since libxml2 limits its depth."""
    middle = len(paths) // 2
    return f"({_union(paths[:middle])} | {_union(paths[middle:])})" if middle else paths[0]


def _refused(problem: str) -> StylesheetError:
    return StylesheetError(Failure(BAD_OPTION, f"in XSLT 1.0, {problem}"))
