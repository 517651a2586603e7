"""Finding nodes by ID (Functions and Operators 3.1, 14.5). `xml:id` and the internal DTD subset say what one is."""

from collections.abc import Iterator, Sequence

from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.xdm import markup, nodes
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.characters import is_ncname
from dqlang.xdm.nodes import Attribute, Document, Node


def _attributes_of_type(node: Node, *types: str) -> Iterator[Attribute]:
    """The attributes of these DTD types in the document that holds the node, in document order."""
    document = nodes.root(node)
    if not isinstance(document, Document):
        raise XQueryError("FODC0001", "IDs are only found in a tree whose root is a document")
    dtd = document.root.getroottree().docinfo.internalDTD
    declared = {
        (attribute.elemname, f"{attribute.prefix}:{attribute.name}" if attribute.prefix else attribute.name)
        for element in (dtd.iterelements() if dtd else ())
        for attribute in element.iterattributes()
        if attribute.type in types
    }
    for element in document.root.iter("*"):
        for attribute in nodes.attributes(element):
            name = str(attribute.name)
            if (name == "xml:id" and "id" in types) or (markup.tag_name(element), name) in declared:
                yield attribute


def _tokens(text: str) -> list[str]:
    return collapse_whitespace(text).split(" ")


@function("fn:id", "xs:string*", "node()", returns="element()*", context="item")
@function("fn:element-with-id", "xs:string*", "node()", returns="element()*", context="item")
def elements_with_id(references: Sequence[str], node: Node) -> list[Node]:
    wanted = {token for text in references for token in _tokens(text) if is_ncname(token)}
    found: dict[str, Node] = {}
    for attribute in _attributes_of_type(node, "id"):
        identifier = collapse_whitespace(attribute.value)
        if identifier in wanted and attribute.owner is not None:
            found.setdefault(identifier, attribute.owner)
    return list(dict.fromkeys(found.values()))


@function("fn:idref", "xs:string*", "node()", returns="node()*", context="item")
def references_to(identifiers: Sequence[str], node: Node) -> list[Attribute]:
    wanted = set(filter(is_ncname, map(collapse_whitespace, identifiers)))
    candidates = _attributes_of_type(node, "idref", "idrefs")
    return [attribute for attribute in candidates if not wanted.isdisjoint(_tokens(attribute.value))]
